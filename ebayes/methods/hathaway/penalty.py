"""The price of a candidate's atoms, in log-likelihood.

Each atom pays for its place, its weight and its own scale. The terms are those of a Laplace
approximation to the marginal likelihood, and they grow with n, so the order settles. Their
multipliers were fitted to minimise cumulative regret on random mixtures: overlapping atoms are
cheaper than Laplace's method says. benchmarks/tune.py fits them again, and drops each in turn.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data import Array, Rows
from ...families import Constraint
from ...families.numerics.covariances import pseudo_rows
from ...fitting import EStep, Problem, transitions
from ...fitting.moves import middle_and_spread
from ...summary import Empirical

SHRINK = 6.0  # pseudo-rows that pull each free scale toward the others
CAUTION = 2.8  # more an atom, for the single best member: an average can afford to be bolder
TEMPERATURE = 1.2  # scores are divided by this before they weight an average
PLACE, WEIGHT, SCALE = 0.7, 1.7, 0.75  # multipliers on Laplace's three terms
MOVES = 0.7  # the same, for the transitions of a chain
WEIGHT_ROWS = 25.0  # in a shorter stream, an atom's weight costs nothing
# A search in several columns has more ways to fit noise than Laplace's one maximum allows for.
PLACE_IN_COLUMNS = 0.4  # what PLACE gains as the columns grow many
A_COLUMN, VECTOR = 0.5, 1.3  # more an atom: for each further column, and for having any
# With few rows a column, Laplace's terms are less than what an atom gains from noise alone.
LEAST_A_COLUMN = 2.2  # a false atom gains up to 1.6 a column: benchmarks/columns.py noise
OVERFIT = 1.6  # the least price of a covariance, over the half a parameter that it gains anyway
FEW_COLUMNS = 4  # in so many, the other terms cover both
RARE = 1 / 8  # the least share of its price that a group pays if the sample has all its rows
BLURRED = 1e3  # a row; it bars an atom that is narrower than its cells


@dataclass(frozen=True)
class Penalty:
    problem: Problem
    empirical: Empirical
    known: float
    noise: float

    @cached_property
    def n(self) -> float:
        return float(self.problem.rows.w.sum())

    @cached_property
    def extent(self) -> Array:
        """The spread of all the rows, by column, with a few outliers left out."""
        rows = self.problem.rows[:: len(self.problem.rows) // 256 + 1]
        order = rows.columns.argsort(axis=0)
        x = np.take_along_axis(rows.columns, order, axis=0)
        mass = (rows.w[order] * (x == x)).cumsum(axis=0)
        ends = [x[(mass < u * mass[-1]).sum(axis=0), np.arange(x.shape[1])] for u in (0.04, 0.96)]
        inner = Rows(np.clip(rows.columns, *ends), w=rows.w)
        return np.maximum(middle_and_spread(inner)[1], self.problem.floor)

    def of(self, at: EStep, priced: bool = True) -> Array:
        problem, fits, empirical = self.problem, at.fits, self.empirical
        family, used, d = problem.family, fits.weights > 0, len(self.extent)
        resp = problem.by_row(at.resp)
        counts = resp.sum(axis=2) * used
        spread = family.spread(fits.theta, self.known).reshape(*used.shape, d)
        penalty = np.zeros(len(fits))
        if empirical.blur is not None and fits.theta.shape[2] > d:
            # An atom narrower than the cells it sits in has fitted their points, not their rows.
            blurred = np.vecdot(resp, empirical.blur > 1.2 * spread) > counts / 2
            penalty += BLURRED * self.n * (blurred & used).sum(axis=1)
        if not priced:
            return penalty
        size = counts / self.noise  # a thinned row stands for many, and overfits as many would
        place = np.log(np.hypot(1, np.sqrt(size)[..., None] * (self.extent / spread))).sum(axis=2)
        weight = np.log(self.n / self.noise / WEIGHT_ROWS / np.sqrt(size + 1))
        price = (PLACE + PLACE_IN_COLUMNS * (1 - 1 / d)) * place + WEIGHT * weight
        price += A_COLUMN * (d - 1) + VECTOR * (d > 1)
        if d >= FEW_COLUMNS:
            price = np.maximum(price, LEAST_A_COLUMN * (d - FEW_COLUMNS))
        if fits.theta.shape[2] > d:
            # What all the atoms share costs every candidate the same, so only the rest is priced.
            constraint = Constraint(fits.c, fits.shrink / self.noise)
            shared = Constraint(np.ones(len(fits)), constraint.shrink)
            own = family.freedom(fits.theta, size, constraint)
            own = own - (family.freedom(fits.theta, size, shared) if family.scaled else d)
            laplace = SCALE * np.log1p(size / pseudo_rows(SHRINK, d))
            price += 0.5 * own * np.maximum(laplace, OVERFIT * (1 - FEW_COLUMNS / d))
        if empirical.noise is not None:
            # The sample keeps far more than its share of a rare group that stands apart.
            w = problem.rows.w
            apart = np.square(resp) @ (1 / w) > 0.6 * counts
            kept = resp @ (empirical.noise / w) < (self.noise - 1) / 4 * counts
            price = (price + CAUTION) * np.where(apart & kept, max(RARE, 1 / self.noise), 1)
        if problem.turns is not None and at.moves is not None:
            penalty += MOVES * transitions(at.moves, problem.turns.used(fits.weights))[1]
        return penalty + self._unearned(at) + self.noise * (price * used).sum(axis=1)

    def _unearned(self, at: EStep) -> Array | float:
        """What each fit's densities gain, on rounded columns, over true probabilities."""
        if (true := self.problem.by_mass(at.fits, at.resp, rounded=True)) is None:
            return 0.0
        return (at.log_mix - true.log_marginal) @ self.problem.rows.w
