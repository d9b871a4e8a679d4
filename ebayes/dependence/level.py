"""A moving level: a row is its forecast and a residual, and θ is the level itself."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..families import (
    Cauchy,
    Exponential,
    Family,
    Gamma,
    MultivariateNormal,
    Normal,
    Translation,
)
from ..families.elliptical import EllipticalTranslation
from ..inference.belief import next_points
from ..losses import Loss, NextObservation, Policy
from .base import UNLEARNT, Dependence
from .conjugate import LAWS
from .forecast import Forecaster, Trail, Walker
from .residuals import Residuals

LONGEST_SEASON = 3000  # rows
MOST_PRECISE = 1e6  # times the usual row, in a running mean
# The family of the residuals, for those whose noise is fitted or has no conjugate prior.
FITTED_AS: dict[type[Family], Family | None] = {
    **dict.fromkeys([Normal, Cauchy, MultivariateNormal, Gamma]),
    Exponential: Gamma(),
    Translation: Normal(),
    EllipticalTranslation: MultivariateNormal(),
}


@dataclass(frozen=True, eq=False, repr=False)
class Level(Dependence):
    """A level that wanders, or repeats every `season` rows. Without one, any season is found.

    `Level()` asks a learner for it. In a learner's own, `season` is the one in use, if any, and
    `gain` is the share of an ordinary row's error by which the level moves.
    """

    season: int | None = None
    _: KW_ONLY
    family: Family = UNLEARNT
    forecaster: Forecaster = UNLEARNT
    residuals: Residuals = UNLEARNT
    known: float = 1.0  # the usual se, exposure or trials

    def __post_init__(self) -> None:
        whole = isinstance(self.season, int | np.integer) and not isinstance(self.season, bool)
        if self.season is not None and not (whole and 2 <= self.season <= LONGEST_SEASON):
            raise ValueError(
                f"season must be a whole number of rows from 2 to {LONGEST_SEASON}, "
                f"not {self.season!r}"
            )

    @staticmethod
    def serves(family: Family) -> bool:
        """Is θ a location, a rate or a probability?"""
        return type(family) in LAWS or (type(family) in FITTED_AS and not family.discrete)

    @property
    def gain(self) -> Any:
        gain = self.forecaster.gain
        return gain if self.family.multivariate else gain.item()

    def __repr__(self) -> str:
        learnt = "" if self.forecaster is None else f", gain={np.round(self.gain, 3).tolist()}"
        return f"Level(season={self.season}{learnt})"

    def in_words(self) -> str:
        season = f", which repeats every {self.season:,} rows" if self.season else ""
        return f"The rows follow a moving level{season}. The atoms describe all of them together."

    def start(self, rows: Rows) -> Trail:
        return self.forecaster.start(positions(self.family, rows))

    def run(self, state: Trail, rows: Rows) -> tuple[Array, Trail]:
        precision = precisions(self.family, rows.known, self.known)
        return self.forecaster.run(state, positions(self.family, rows), precision)

    def follower(self, state: Trail) -> Walker:
        family, usual = self.family, self.known
        if family.known is None:
            return Walker(self.forecaster, state, family.multivariate, None)

        def read(x: float, known: float) -> tuple[float, float]:
            precision = 1.0 if known == usual else float(precisions(family, known, usual))
            return x / known if family.discrete else x, precision

        return Walker(self.forecaster, state, False, read)

    def stacked(self, aheads: list[Any]) -> Array:
        return np.reshape(aheads, (len(aheads), 3, -1))

    def log_density(self, rows: Rows, width: float = 0.0) -> Array:
        return self.residuals.log_density(rows, width)

    def scores(self, rows: Rows, first: int) -> Array:
        return self.residuals.scores(rows, first)

    @property
    def inflation(self) -> float:
        """A level may wander for ever, and then no number of rows settles their histogram."""
        return 1e6

    def policy(self, loss: Loss, rows: Rows) -> Policy:
        """For these rows alone, each against its own belief."""
        if isinstance(loss, NextObservation):
            values, chances = self.residuals.next(rows, loss.next_known(self.family))
            return loss.loss.each(next_points(values, chances, self.family))
        return self.residuals.believed(rows).policy(loss, self.family)


def positions(family: Family, rows: Rows) -> Array:
    """(m, d): each row's own estimate of its level, or NaN."""
    counted = family.discrete and family.known is not None and not family.multivariate
    y = family.position(rows)[:, None] if counted else rows.columns
    return np.where(rows.missing[:, None], np.nan, y) if np.ndim(rows.known) else y


def precisions(family: Family, known: Any, usual: float) -> Any:
    """Of rows with this se, exposure or trials, as a multiple of the usual."""
    if family.known is None:
        return 1.0
    ratio = np.nan_to_num(known / usual, nan=1.0).clip(1 / MOST_PRECISE, MOST_PRECISE)
    return (ratio if family.discrete else ratio**-2.0).clip(1 / MOST_PRECISE, MOST_PRECISE)
