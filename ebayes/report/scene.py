"""What the pictures need of a learner, each part worked out once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows, midpoints, quantiles
from ..families import Family
from ..learner import Learner
from ..limits import Budget, Discoveries
from ..losses import Policy
from ..losses.finite import Table
from ..model import Truth
from ..prior import Prior
from ..regret import Regret
from .axis import Axis
from .canvas import PALETTE, hue

Columns = str | Sequence[Hashable] | None
Pair = Sequence[Hashable] | None
DRAWN = 3000  # rows


class Scene:
    limit: Budget | Discoveries | None = None

    def __init__(self, learner: Learner, columns: Columns = None, truth: Truth = None):
        self.learner, self.truth = learner, truth
        self.rule, self.steps, self.summary = learner.rule, learner.steps, learner.summary
        self.prior, self.resolution = self.rule.prior, learner.options.resolution
        self.best: Prior | None = self.steps[-1].best if self.steps else self.prior
        self.names = self._names([columns] if isinstance(columns, str) else columns)

    @property
    def family(self) -> Family:
        assert self.rule.reader.family is not None
        return self.rule.reader.family

    @property
    def drawable(self) -> bool:
        return self.summary is not None and self.best is not None

    @cached_property
    def regret(self) -> Regret:
        return self.learner.regret(self.truth)

    @property
    def effects(self) -> list[dict[str, Any]]:
        return self.learner.effects()

    # The rows

    @cached_property
    def rows(self) -> Rows:
        assert self.summary is not None
        return self.family.scorable(self.summary.points())

    @cached_property
    def sample(self) -> Rows:
        """Rows that stand for those learnt, with whatever else their priors depend on."""
        learner, dependence = self.learner, self.rule.dependence
        if dependence is not None and (turns := learner.latest) is not None:
            return drawn(dependence.followed(turns))
        return drawn(learner.cases or self.rows)

    @property
    def by_features(self) -> bool:
        """Does a row's action depend on more than its value and its se, exposure or trials?"""
        regression = self.rule.regression
        return bool(regression and (regression.lags or any(t.column for t in regression.terms)))

    @property
    def judged(self) -> Rows:
        """Rows whose actions are those that the rule would take."""
        return self.sample if self.by_features else self.rows

    @cached_property
    def known(self) -> float:
        return self.rows.typical_known()

    @cached_property
    def varied(self) -> bool:
        return bool(np.ptp(self.rows.known) > 0)

    @property
    def per_unit(self) -> bool:
        """Is the row a count over an exposure or trials?"""
        return self.family.known in ("exposure", "trials") and not self.family.multivariate

    def unit(self, known: Array | float) -> Array:
        """What turns a value into a rate, in families that have one."""
        known = np.atleast_1d(np.asarray(known, float))
        return 1 / np.where(known > 0, known, np.nan) if self.per_unit else np.ones(len(known))

    def rate_name(self, column: int) -> str:
        """Of a column, once it is taken over any exposure or trials."""
        counted = self.per_unit and (self.varied or self.known != 1)
        return self.names[column] + f" / {self.family.known}" * counted

    def positions(self, rows: Rows) -> Array:
        """Where rows of one column lie on its axis."""
        return rows.columns[:, 0] * (self.unit(rows.known) if self.rates else 1)

    def rows_at(self, x: Array, known: float | None = None) -> Rows:
        """From (m,) or (m, d) values, by default with the typical se, exposure or trials."""
        x = x.reshape((len(x), -1) if self.family.multivariate else len(x))
        return Rows.of(x, self.known if known is None else known)

    @cached_property
    def grain(self) -> tuple[Array, Array]:
        """Each column's resolution, and the scale below which nothing can be told apart."""
        assert self.summary is not None
        empirical = self.summary.empirical(self.family, 256, self.resolution)
        width = 1.0 if self.family.discrete else empirical.resolution
        d = len(self.names)
        return np.broadcast_to(width, d), np.broadcast_to(empirical.least_scale, d)

    @property
    def caveat(self) -> str:
        """For a picture of actions."""
        return "Actions are shown as they would be with no budget." * isinstance(self.limit, Budget)

    @property
    def pooling(self) -> str:
        """For a picture of the mixture."""
        return "All rows together; each has a prior of its own." * (
            self.rule.regression is not None
        )

    # Axes

    def draws(self, stretch: float = 1.0) -> Array:
        """(k, m, d): rows of each atom. A stretch above 1 reaches further into its tails."""
        assert self.best is not None
        z = np.random.default_rng(0).normal(size=(1000, len(self.names))) * stretch
        u = special.ndtr(z if self.family.multivariate else z[:, 0]).clip(1e-12, 1 - 1e-12)
        x = self.family.quantile(self.best.theta, u, self.known)
        return x.reshape(len(self.best), *z.shape)

    @cached_property
    def typical(self) -> Array:
        return self.draws()

    def axis(self, column: int = 0, rates: bool = False) -> Axis:
        """Over one column. With `rates`, each value is taken over its exposure or trials."""
        values, step = self.rows.columns[:, column], float(self.grain[0][column])
        name, groups = self.names[column], np.empty((0, 2))
        if self.best is not None:
            typical = self.typical[self.best.weights >= 5e-4, :, column]
            low, high = np.quantile(typical, [0.1, 0.9], axis=1)
            groups = np.column_stack([2 * low - high, 2 * high - low])
            step = step or float(len(typical) and np.all(typical % 1 == 0) and self._counts(values))
        if rates:
            values, groups = self.positions(self.rows), groups * self.unit(self.known)
            name, step = f"{name} / {self.family.known}", 0.0
        return Axis.over(name, values, self.rows.w, step, groups)

    @cached_property
    def rates(self) -> bool:
        """Are rates the better scale? Not for a handful of events, whose rates are noise."""
        if not (self.varied and self.per_unit):
            return False
        return bool(quantiles(self.rows.x, self.rows.w, 0.95) > 10)

    def pair(self, show: Pair) -> tuple[int, int]:
        """The columns asked for, or the two that tell the atoms apart best."""
        if show is not None:
            if isinstance(show, str) or len(show) != 2:
                raise ValueError(f"show= takes two columns, not {show!r}")
            return self.index(show[0]), self.index(show[1])
        first, second = sorted(self.ranked[:2])
        return first, second

    @cached_property
    def ranked(self) -> list[int]:
        """The columns, by the share of their variance that lies between the atoms."""
        if len(self.names) == 1:
            return [0]
        seen = [len(np.unique(x[~np.isnan(x)])) > 1 for x in self.rows.columns.T]
        score = np.array(seen, float)
        if self.best is not None:
            low, centre, high = np.quantile(self.typical, [0.16, 0.5, 0.84], axis=1)
            w = self.best.weights
            between, within = w @ (centre - w @ centre) ** 2, w @ ((high - low) / 2) ** 2
            score *= 1 + between / np.maximum(between + within, 1e-300)
        return np.argsort(-score, kind="stable").tolist()

    def place(self, name: Hashable) -> int:
        """Of a column, by the name that the learner has for it."""
        columns = self.rule.reader.columns or ()
        return columns.index(name) if name in columns else self.index(name)

    def index(self, column: Hashable) -> int:
        if str(column) in self.names:
            return self.names.index(str(column))
        if isinstance(column, int) and 0 <= column < len(self.names):
            return column
        raise ValueError(f"there is no column {column!r}; the columns are {self.names}")

    # Actions

    @property
    def policy(self) -> Policy:
        return self.rule.policy

    def posterior(self, rows: Rows) -> Array:
        return self.rule.shares(rows)

    def codes(self, rows: Rows) -> Array:
        return self.rule.sketched(rows)

    @cached_property
    def actions(self) -> tuple[Hashable, ...]:
        """Those that get a colour each: none if they are numbers on a scale."""
        actions = self.policy.actions if isinstance(self.policy, Table) else ()
        many = len(actions) > len(PALETTE) and all(isinstance(a, Real) for a in actions)
        assert self.best is not None
        return () if many and actions != self.best.ids else actions

    @cached_property
    def colours(self) -> list[str]:
        """Of the atoms. Where actions have colours, each atom takes that of its best action."""
        assert self.best is not None
        k = len(self.best)
        codes = self.rule.loss.bind(self.best).choose(np.eye(k)) if self.actions else range(k)
        return [hue(code) for code in codes]

    def _names(self, given: Sequence[Hashable] | None) -> list[str]:
        reader = self.rule.reader
        if given is not None and reader.dimension not in (None, len(given)):
            raise ValueError(f"columns= needs {reader.dimension} names, not {len(given)}")
        d = reader.dimension or 1
        if given is not None and set(given) == set(reader.columns or ()):
            given = None  # a river estimator keeps named columns in an order of its own
        if (names := reader.columns if given is None else given) is not None:
            return [str(name) for name in names]
        return ["x"] if d == 1 else [f"column {i}" for i in range(d)]

    @staticmethod
    def _counts(values: Array) -> bool:
        return bool(np.all(values[~np.isnan(values)] % 1 == 0) and np.nanmax(abs(values)) < 1e12)


def drawn(rows: Rows) -> Rows:
    """Few enough to draw, each weighted by those that it stands for."""
    rows = replace(rows, w=rows.mass, importance=None)[rows.as_turns().w > 0]
    if len(rows) <= DRAWN:
        return rows
    order = np.random.default_rng(0).permutation(len(rows))  # or a cycle could meet the stride
    places = quantiles(np.arange(len(rows)), rows.w[order], midpoints(DRAWN))
    places, counts = np.unique(places, return_counts=True)
    return replace(rows[order[places]], w=counts.astype(float))
