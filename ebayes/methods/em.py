"""Hathaway's constrained EM, from one start and with no search."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from ..data import Rows
from ..families import Family
from ..fitting import Fits, constrained, expect, maximise
from ..prior import Prior
from ..step import Choice, Method, StageData, corrected
from .known_order import DEFAULT_C, LEAST_C, MaximumLikelihood

Bound = Annotated[float, Field(ge=0, le=1)]


class EM(Method):
    """Plain EM iterations from `start`, which end at the local maximum that they reach.

    Every iterate keeps min σᵢ/σⱼ ≥ `c` and weights of `min_weight` or more; `c=0` is no constraint.
    A sequence varies c during the iterations: each value holds until they settle, or for
    `iterations`. In a learner, each step goes on from where the last one ended.
    """

    start: InstanceOf[Prior]
    c: Bound | Annotated[tuple[Bound, ...], Field(min_length=1)] = DEFAULT_C
    min_weight: float = Field(default=0.0, ge=0, lt=1)
    iterations: int = Field(default=10_000, ge=1)
    tolerance: float = Field(default=1e-8, ge=0)  # the change in log-likelihood that counts as none

    @model_validator(mode="after")
    def _feasible(self) -> EM:
        MaximumLikelihood(order=len(self.start), min_weight=self.min_weight)
        return self

    @property
    def initial(self) -> Prior:
        return self.start

    @property
    def most_spikes(self) -> int:
        return 0

    def admit(self, family: Family, rows: Rows) -> None:
        self.suit(family)
        if (columns := rows.columns.shape[1]) != self.start.dimension:
            raise ValueError(f"the start has {self.start.dimension} columns, not {columns}")
        MaximumLikelihood(order=len(self.start)).admit(family, rows)

    def choose(self, data: StageData) -> Choice:
        problem, chart = replace(data.problem, min_weight=self.min_weight), data.chart
        fits = Fits.of(self.start.weights, self.start.theta)
        # What the first few rows did to an atom must not stay with it.
        seasoned = data.summary.n > 50 * self.start.theta.size
        if seasoned and data.fits is not None and data.fits.order[0] == len(self.start):
            fits = data.fits
        at = expect(problem, replace(fits, theta=chart.inward(fits.theta)))
        for c in np.atleast_1d(self.c).tolist():
            for _ in range(self.iterations):
                fits = maximise(problem, constrained(at.fits, max(c, LEAST_C), 0), at.resp)
                before, at = at.value[0], expect(problem, fits)
                if abs(at.value[0] - before) <= self.tolerance:
                    break
        fits = corrected(data, problem, fits)
        return data.choice(*fits.member(0), fits, c)
