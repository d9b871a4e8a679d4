"""An online empirical Bayes learner: rows in, Bayes actions out, regret tracked."""

from . import dependence, drift, families, losses, methods
from .chain import Chain
from .decision import Posterior, Rule
from .drift import Change
from .learner import ChangeWarning, Learner, MisfitWarning
from .limits import Budget, Discoveries
from .model import Fit, fit
from .prior import Prior
from .regret import Regret
from .schedule import Schedule
from .state import StateError
from .step import Step
lazy from . import distances, report, spark
lazy from .estimators import (
    MixtureAnomalyDetector,
    MixtureClassifier,
    MixtureClusterer,
    MixtureTransformer,
)
lazy from .keyed import Keyed

__all__ = [
    "Budget",
    "Chain",
    "Change",
    "ChangeWarning",
    "Discoveries",
    "Fit",
    "Learner",
    "MisfitWarning",
    "Posterior",
    "Prior",
    "Regret",
    "Rule",
    "Schedule",
    "StateError",
    "Step",
    "dependence",
    "drift",
    "families",
    "fit",
    "losses",
    "methods",
]


def __dir__() -> list[str]:
    """Without the modules that need an extra, which `help` would import."""
    return [name for name in globals() if name not in ("report", "spark")]
