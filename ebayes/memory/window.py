"""What a dependence is fitted to, and what a fit must offer."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..data import Array, Rows
from ..dependence import Dependence
from ..fitting import Fits
from ..methods import Hathaway
from ..prior import Prior
from ..step import Choice, StageData, Step

PARAMETER = 0.5  # of BIC's price


@dataclass(frozen=True)
class Window:
    """The latest turns of a stream at a step. A turn that taught nothing is a row of NaN."""

    turns: Rows
    age: int  # the turns since the last change, which may be more than are kept
    method: Hathaway
    data: StageData  # the step's own, for rows in no order
    fits: Fits | None = None  # and the candidates that it left
    urgent: bool = False  # something has just happened that the fit in force did not predict
    half_life: float = math.inf

    @cached_property
    def since_change(self) -> Rows:
        return self.turns[-self.age :]


class Test(NamedTuple):
    """A step's figures for the band."""

    delta: float
    distance: float
    slack: float
    accepted: bool


class Fitted(Protocol):
    @property
    def dependence(self) -> Dependence: ...

    @property
    def price(self) -> float:
        """What its log-likelihood gains by being fitted to the rows that it is judged on."""

    def chosen(self, choice: Choice, data: StageData) -> Choice:
        """The mixture of all the rows, given the one that was chosen with no regard to order."""

    def drawn(self, window: Window) -> list[Dependence]:
        """Others that the rows leave plausible."""

    def recorded(self, step: Step) -> Step:
        """With this dependence in force."""


def price_of(prior: Prior, n: float) -> float:
    """Of a mixture. A number that its atoms share, such as a common scale, counts once."""
    return PARAMETER * (len(np.unique(prior.theta)) + len(prior) - 1) * math.log(max(n, 2)) / 2


def random_weights(rng: np.random.Generator, draws: int, turns: int) -> Array:
    """For a bootstrap. Neighbours share their weight, since they do not err independently."""
    length = max(round(turns ** (1 / 3)), 1)
    return rng.exponential(size=(draws, turns // length + 1)).repeat(length, axis=1)[:, :turns]


def evenly(rows: Rows) -> Rows:
    """With weights of mean 1, since the rows of one turn say no more of the next than one does."""
    w: Array = rows.mass
    return replace(rows, w=(w / w.mean()).clip(1e-9), importance=None)
