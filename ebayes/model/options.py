"""A learner's settings, and whether two learners' agree."""

from typing import Any

import numpy as np
from pydantic import Field, field_validator, model_validator

from .. import drift
from ..data import Settings
from ..families import Family
from ..losses import Loss, SquaredError
from ..methods import Hathaway
from ..schedule import Schedule
from ..step import Method

MAY_DIFFER = ("seed", "detector", "family")  # the family is compared as the rows have settled it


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
