"""Running one step, and the record that it leaves."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..fitting import Fits
from ..inference import Opening
from ..prior import Prior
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
    if guarantee == "certified":
        choice, guarantee = certify(method, data)
    elif len(data.empirical.rows):
        choice = method.choose(data)
    else:
        spikes = data.prior(np.empty(0), np.empty(0))
        choice = Choice(spikes, spikes, 0.0)
    (best, prior), stage = lineage.name(choice, data), data.stage
    test = max(choice.distance - data.slack, 0.0), data.slack, choice.distance <= data.tolerance
    resolution = data.felt_interval(prior)
    step = Step(stage.j, n, stage.delta, *test, guarantee, choice.c, best, prior, resolution)
    return step, choice.fits
