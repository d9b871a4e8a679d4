"""The name that each saved thing has in a file.

A tag never changes, whatever becomes of its class. An object is saved as its tag and its fields by
name, so a new field needs a default, and a field that is renamed or changed needs a migration.
"""

from enum import StrEnum
from typing import Any

from .. import drift, families, losses, methods
from ..data import Rows
from ..decision import Reader, Rule
from ..decision.features import Feature
from ..dependence import Level, Markov
from ..dependence.conjugate import Conjugates
from ..dependence.forecast import Forecaster, Scale, Seasonal, Trail
from ..dependence.residuals import Mixture
from ..drift.bets import Design
from ..drift.cusum import Cusum
from ..drift.frames import LineFrame, SpaceFrame
from ..drift.strain import Run, Strain
from ..families.elliptical import EllipticalTranslation
from ..fitting import Fits
from ..inference import Opening
from ..memory.contest import Candidate
from ..memory.in_order import Grain
from ..memory.levels import Levels
from ..memory.memory import Memory
from ..memory.regimes import Regimes
from ..memory.tally import Tally
from ..memory.window import Test
from ..methods.k_means import KMeansEM
from ..model import Model, Shard
from ..model.cases import Cases
from ..regression import Baseline, Histories, Regression
from ..regression.likelihood import Frame
from ..regression.terms import Term
from ..regression.units import Layer, Units
from ..regret import Ledger
from ..schedule import Schedule, Stage
from ..step import Step
from ..summary import Correction, Sample
from ..summary.cells import Cells
from ..summary.rivals import Rivals


class Format(StrEnum):
    """Of a whole file."""

    LEARNER = "ebayes learner"
    KEYED = "ebayes keyed learner"
    ESTIMATOR = "ebayes estimator"
    DISCOVERIES = "ebayes discoveries"
    BUDGET = "ebayes budget"


class Estimator(StrEnum):
    CLASSIFIER = "MixtureClassifier"
    CLUSTERER = "MixtureClusterer"
    ANOMALY_DETECTOR = "MixtureAnomalyDetector"
    TRANSFORMER = "MixtureTransformer"


KINDS: frozendict[str, Any] = frozendict(
    Binomial=families.Binomial,
    Cauchy=families.Cauchy,
    EllipticalTranslation=EllipticalTranslation,
    Exponential=families.Exponential,
    Finite=families.Finite,
    Gamma=families.Gamma,
    MultivariateNormal=families.MultivariateNormal,
    NegativeBinomial=families.NegativeBinomial,
    Normal=families.Normal,
    NormalMeans=families.NormalMeans,
    Poisson=families.Poisson,
    Product=families.Product,
    Translation=families.Translation,
    Union=families.Union,
    AbsoluteError=losses.AbsoluteError,
    CostMatrix=losses.CostMatrix,
    Custom=losses.Custom,
    NextObservation=losses.NextObservation,
    Quantile=losses.Quantile,
    SquaredError=losses.SquaredError,
    Threshold=losses.Threshold,
    ZeroOne=losses.ZeroOne,
    AsPrinted=methods.AsPrinted,
    Boes=methods.Boes,
    DeelyKruse=methods.DeelyKruse,
    EM=methods.EM,
    Hathaway=methods.Hathaway,
    Level=Level,
    Markov=Markov,
    MaximumLikelihood=methods.MaximumLikelihood,
    MinimumDistance=methods.MinimumDistance,
    NPMLE=methods.NPMLE,
    Rich=KMeansEM,
    Schedule=Schedule,
    TwoSample=drift.TwoSample,
    # What has been learnt
    cells=Cells,
    change=drift.Change,
    candidate=Candidate,
    conjugates=Conjugates,
    forecaster=Forecaster,
    grain=Grain,
    levels=Levels,
    memory=Memory,
    mixture=Mixture,
    regimes=Regimes,
    stage=Stage,
    baseline=Baseline,
    cases=Cases,
    feature=Feature,
    frame=Frame,
    histories=Histories,
    layer=Layer,
    regression=Regression,
    term=Term,
    units=Units,
    strain=Strain,
    run=Run,
    scale=Scale,
    seasonal=Seasonal,
    tally=Tally,
    test=Test,
    trail=Trail,
    correction=Correction,
    cusum=Cusum,
    design=Design,
    fits=Fits,
    line=LineFrame,
    space=SpaceFrame,
    ledger=Ledger,
    model=Model,
    monitor=drift.Monitor,
    opening=Opening,
    reader=Reader,
    rivals=Rivals,
    rows=Rows,
    rule=Rule,
    sample=Sample,
    shard=Shard,
    step=Step,
)
TAGS = frozendict({kind: tag for tag, kind in KINDS.items()})
