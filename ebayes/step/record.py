"""Running one step, and the record that it leaves."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..dependence import Dependence
from ..fitting import Fits
from ..inference import Opening
from ..prior import Prior
from ..regression import Regression
from .certified import certify
from .method import Choice, Method, StageData
from .naming import Lineage

FEW_ROWS = 50
EARLY = 24  # stages


@dataclass(frozen=True)
class Step:
    j: int
    n: float
    delta: float
    distance: float  # of Q(Gₙ) from the empirical cdf, less `slack`
    slack: float  # how unsure the summary is of that cdf
    accepted: bool  # distance ≤ δ/2
    guarantee: str
    c: float | None
    best: Prior = field(repr=False)  # the single best member
    prior: Prior = field(repr=False)  # Gₙ
    resolution: float = 0.0  # if set, the rule takes each row as an interval this wide
    opening: Opening | None = field(default=None, repr=False)  # the room left beside Gₙ
    dependence: Dependence | None = None  # in force from this step on
    regression: Regression | None = field(default=None, repr=False)  # likewise

    @property
    def order(self) -> int:
        return len(self.best)

    @property
    def misfit(self) -> bool:
        """Not accepted, and not merely for want of rows, or since stage j allows only j atoms."""
        return not self.accepted and self.n >= FEW_ROWS and (self.order < self.j or self.j > EARLY)


def run(
    method: Method, data: StageData, n: float, guarantee: str, lineage: Lineage
) -> tuple[Step, Fits | None]:
    """The step's record, and the starts for the next one."""
    data = replace(data, most_spikes=method.most_spikes)
    choice, guarantee = chosen(method, data, guarantee)
    return recorded(choice, data, n, guarantee, lineage), choice.fits


def chosen(method: Method, data: StageData, guarantee: str) -> tuple[Choice, str]:
    """With the guarantee that it has."""
    if guarantee == "certified":
        return certify(method, data)
    if len(data.empirical.rows):
        return method.choose(data), guarantee
    spikes = data.prior(np.empty(0), np.empty(0))
    return Choice(spikes, spikes, 0.0), guarantee


def recorded(
    choice: Choice,
    data: StageData,
    n: float,
    guarantee: str,
    lineage: Lineage,
    widened: float = 1.0,
) -> Step:
    """`widened` multiplies the δ of `data`."""
    (best, prior), stage = lineage.name(choice, data), data.stage
    delta = stage.delta * widened
    test = (
        max(choice.distance - data.slack, 0.0),
        data.slack,
        choice.distance <= delta / 2 + data.slack,
    )
    resolution = data.felt_interval(prior)
    return Step(stage.j, n, delta, *test, guarantee, choice.c, best, prior, resolution)
