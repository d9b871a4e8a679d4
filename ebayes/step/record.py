"""Running one step, naming its atoms, and the record that it leaves."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..data import Array
from ..fitting import Fits
from ..prior import Prior, match, overlap
from .certified import certify
from .method import Choice, Method, StageData

FEW_ROWS = 50
EARLY = 24  # stages
SAME_GROUP = 0.3  # the overlap at which an atom keeps another's id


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

    @property
    def order(self) -> int:
        return len(self.best)

    @property
    def misfit(self) -> bool:
        """Not accepted, and not merely for want of rows, or since stage j allows only j atoms."""
        return not self.accepted and self.n >= FEW_ROWS and (self.order < self.j or self.j > EARLY)


def run(
    method: Method, data: StageData, n: float, guarantee: str, last: Prior | None, next_id: int
) -> tuple[Step, Fits | None]:
    """The step's record, and the starts for the next one. `last` is the earlier best member."""
    data = replace(data, most_spikes=method.most_spikes)
    if guarantee == "certified":
        choice, guarantee = certify(method, data)
    elif len(data.empirical.rows):
        choice = method.choose(data)
    else:
        spikes = data.prior(np.empty(0), np.empty(0))
        choice = Choice(spikes, spikes, 0.0)
    rows = data.points
    claims = choice.best.posterior(rows)
    shared = None if last is None else overlap(claims, last.posterior(rows), rows.w)
    best = prior = _named(choice.best, last, shared, itertools.count(next_id))
    if choice.prior is not choice.best:
        # The atoms that only lesser candidates have are −1, −2, … for this step alone.
        shared = overlap(choice.prior.posterior(rows), claims, rows.w)
        prior = _named(choice.prior, best, shared, itertools.count(-1, -1))
    stage, slack = data.stage, data.slack
    distance = max(choice.distance - slack, 0.0)
    accepted = choice.distance <= data.tolerance
    resolution = data.felt_interval(prior)
    step = Step(
        stage.j,
        n,
        stage.delta,
        distance,
        slack,
        accepted,
        guarantee,
        choice.c,
        best,
        prior,
        resolution,
    )
    return step, choice.fits


def _named(prior: Prior, last: Prior | None, shared: Array | None, fresh: Iterator[int]) -> Prior:
    """An atom keeps the id of the earlier atom that claimed the same rows; others get new ones."""
    partner, ids = np.full(len(prior), -1), np.zeros(len(prior), int)
    if last is not None and shared is not None:
        lighter = np.minimum(prior.weights[:, None] / last.weights, 1)  # a sliver is no heir
        partner = match(np.where(shared >= SAME_GROUP, shared * lighter**0.1, -1), 0.0)
        ids = np.array(last.ids)[partner]
    new = np.flatnonzero(partner < 0)
    if len(new):
        centres = prior.family.centre(prior.theta[new], 1.0).reshape(len(new), -1)
        ids[new[np.argsort(centres[:, 0], kind="stable")]] = [next(fresh) for _ in new]
    return Prior.of(prior.family, prior.weights, prior.theta, ids)
