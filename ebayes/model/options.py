"""A learner's settings, and whether two learners' agree."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field, InstanceOf, field_validator, model_validator

from .. import drift
from ..data import Settings
from ..dependence import Level, Markov
from ..families import Family
from ..losses import Loss, SquaredError
from ..memory import Wish
from ..methods import Hathaway
from ..regression import MOST_UNITS, Histories
from ..schedule import Schedule
from ..step import Method

# The family is compared as the rows have settled it.
MAY_DIFFER = (
    "seed",
    "detector",
    "family",
    "dependence",
    "known_as_feature",
    "max_units",
    "max_unit_age",
)


class Options(Settings):
    family: Family | None = None
    loss: Loss = Field(default_factory=SquaredError)
    schedule: Schedule = Field(default_factory=Schedule)
    method: Method = Field(default_factory=Hathaway)
    resolution: float | None = Field(default=None, ge=0)
    seed: int = Field(default=0, ge=0)
    detector: Any = drift.DEFAULT
    half_life: float | None = Field(default=None, ge=10)
    frequencies: bool = True
    dependence: Literal["auto"] | InstanceOf[Markov] | InstanceOf[Level] | None = None
    known_as_feature: bool = False
    max_units: int = Field(default=MOST_UNITS, ge=16)
    max_unit_age: int | None = Field(default=None, ge=1)

    @property
    def open(self) -> bool:
        """The papers' own estimators, and the certified bound, are for Gₙ as it stands."""
        return isinstance(self.method, Hathaway) and self.schedule.guarantee != "certified"

    @property
    def wish(self) -> Wish | None:
        """None if the order of the rows has no say. With no detector, it means nothing."""
        method, wanted = self.method, self.dependence
        if wanted is None or not self.open or (wanted == "auto" and self.detector is None):
            return None
        assert isinstance(method, Hathaway)
        # A level has no use for fixed atoms, nor a loss that names atoms for a level.
        levels = self.loss.points > 1 and not method.fixed
        return Wish(
            method, None if isinstance(wanted, str) else wanted, levels, self.half_life or math.inf
        )

    def histories(self) -> Histories:
        """For a stream whose rows have begun to bring features or units."""
        if not self.open:
            raise ValueError(
                "features= and unit= need the default method, with no order= and no certified "
                "schedule: the papers' own estimators are never adjusted"
            )
        if self.dependence not in (None, "auto"):
            raise ValueError(
                'features= and unit= cannot go with a forced dependence: give dependence="auto", '
                "under which the latest rows have a say beside them"
            )
        return Histories(self.max_units, self.max_unit_age, self.wish is not None)

    def suit(self, family: Family) -> None:
        self.method.suit(family)
        if isinstance(self.dependence, Level) and not Level.serves(family):
            raise ValueError(
                f"a level is a location, a rate or a probability, which {type(family).__name__} "
                "does not have here: use dependence=Markov()"
            )

    @field_validator("dependence", mode="before")
    @classmethod
    def _unlearnt(cls, wanted: Any) -> Any:
        """Another learner's own stands for its kind."""
        if isinstance(wanted, Markov | Level):
            return Level(wanted.season) if isinstance(wanted, Level) else Markov()
        if wanted is None or (isinstance(wanted, str) and wanted == "auto"):
            return wanted
        raise ValueError('give "auto", None, dependence.Markov() or dependence.Level()')

    @field_validator("detector")
    @classmethod
    def _detects(cls, detector: Any) -> Any:
        rivers = all(hasattr(detector, name) for name in ("update", "drift_detected", "clone"))
        if isinstance(detector, drift.TwoSample | None) or (rivers and not callable(detector)):
            return detector
        raise ValueError("give None, drift.TwoSample() or a river drift detector, such as ADWIN()")

    @model_validator(mode="after")
    def _provable(self) -> Options:
        if self.schedule.guarantee == "certified" and self.half_life is not None:
            raise ValueError("the certified bound is for rows that count alike: give no half_life")
        if self.schedule.guarantee == "certified" and not self.frequencies:
            raise ValueError("the certified bound needs weights that are frequencies")
        if self.dependence not in (None, "auto") and not self.open:
            raise ValueError("a dependence needs the default method, and no certified schedule")
        return self


def check_alike(a: Options, b: Options) -> None:
    for name, value in a:
        other = getattr(b, name)
        if name not in MAY_DIFFER and not _same(_unstarted(value), _unstarted(other)):
            raise ValueError(f"learners of different {name} cannot merge: {value!r} and {other!r}")


def _unstarted(setting: Any) -> Any:
    """A starting prior fades, so learners may differ in it. The first one's is kept."""
    if not isinstance(setting, Hathaway):
        return setting
    return setting.model_copy(update={"start": None, "start_rows": 1.0})


def _same(a: Any, b: Any) -> bool:
    """Equality that reaches the arrays inside settings."""
    if isinstance(a, Settings) and not isinstance(a, Family):
        return type(a) is type(b) and _same(dict(a), dict(b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    arrays = isinstance(a, np.ndarray) or isinstance(b, np.ndarray)
    return np.array_equal(a, b) if arrays else bool(a == b)
