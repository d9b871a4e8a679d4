"""What is believed of each row's θ, as users ask about it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Array, Rows, html_table
from ..dependence import Level
from ..families import Family, Normal
from ..inference import Belief, claims, log_likelihoods
from ..inference.belief import shaped
from ..prior import Prior
from ..regression import LAWS, Regression
from ..summary import Summary
from . import doubt
from .ranges import grid_of, ranges

if TYPE_CHECKING:
    from .rule import Rule

MOST_NUMBERS = 2**19  # humps × rows × columns at a time
PROBES = np.array([[-1.0], [0.0], [1.0]])  # in the null's spreads: where its share is read
SHOWN = 20  # rows


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Of each row's mean, rate or probability. Every figure has one value a row.

    Get one from `posterior` of a learner, a fit or a rule.

    >>> from ebayes import Prior, Rule, families, losses
    >>> prior = Prior(families.NormalMeans(), weights=[0.5, 0.5], mean=[-1, 1])
    >>> Rule(prior, losses.SquaredError()).posterior([0.0, 1.0]).above(0).round(3).tolist()
    [0.5, 0.881]
    """

    _rule: Rule
    _given: Rows
    single: bool = False  # is it of one row, whose figures are then not arrays?
    _summary: Callable[[], Summary | None] | None = field(default=None)

    def among(self, summary: Callable[[], Summary | None]) -> Posterior:
        """Knowing the rows that were learnt, which `bounds` needs."""
        return replace(self, _summary=summary)

    def __len__(self) -> int:
        return len(self._given)

    @property
    def mean(self) -> Any:
        return self._out(self._moments[0])

    @property
    def sd(self) -> Any:
        return self._out(np.sqrt(self._moments[1]))

    @property
    def raw(self) -> Any:
        """What each row says by itself: its value, over its exposure or trials if it has any."""
        family, rows = self._family, self._given
        counted = family.discrete and not family.multivariate
        return self._out(family.position(rows)[:, None] if counted else rows.columns)

    def quantile(self, q: float) -> Any:
        check_share("q", q)
        return self._out(self._each(lambda rows: self._smooth(rows).quantile(q, self._family)))

    def above(self, t: Any) -> Any:
        """The chance that θ > t. It may be one number, or one a row."""
        return self._out(self._above(t))

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """A credible interval, with equal tails. It allows for the prior being an estimate."""
        check_share("level", level)

        def ends(rows: Rows) -> Array:
            twice = Belief(*(v.repeat(2, axis=1) for v in self._doubted(rows)))
            q = np.tile([[(1 - level) / 2], [(1 + level) / 2]], (len(rows), 1))
            return twice.quantile(q, self._family).reshape(len(rows), 2, -1)

        both = self._each(ends)
        return self._out(both[:, 0]), self._out(both[:, 1])

    def bounds(self, level: float = 0.95) -> tuple[Any, Any]:
        """The least and the greatest posterior mean, over every G on `grid` that the rows allow.

        Each distinct row takes two linear programs, so ask about the rows that matter.
        """
        check_share("level", level)
        low, high = ranges(self._family, self._learnt, self._atoms, self._given, level)
        return self._out(low[:, None]), self._out(high[:, None])

    @property
    def grid(self) -> Array:
        """The values of θ that `bounds` lets G have."""
        return self._family.targets(self._atoms)

    @property
    def log_density(self) -> Any:
        """Of each row, under its prior; 0 for a missing row, and NaN while there is no prior."""
        return self._out(self._each(self._log_density), by_column=False)

    @property
    def novel(self) -> Any:
        """The chance that θ is like nothing seen so far."""
        return self._out(self._each(lambda rows: self._believed(rows).shares[-1]), by_column=False)

    def lfdr(self, null: float = 0.0) -> Any:
        """The local false discovery rate: the most that the chance of θ = `null` can be."""
        return self._out(self._each(lambda rows: self._lfdr(rows, null)), by_column=False)

    @property
    def lfsr(self) -> Any:
        """The local false sign rate: the chance that θ is 0, or not of its likelier sign."""
        above = self._above(0.0)
        wrong = np.minimum(above, 1 - above)
        if not self._family.multivariate:
            wrong = np.maximum(wrong, self._each(lambda rows: self._lfdr(rows, 0.0))[:, None])
        return self._out(wrong)

    def discoveries(self, fdr: float = 0.1, null: float = 0.0) -> Any:
        """A mask of the most rows that can be said to differ from `null`, at that rate of error."""
        check_share("fdr", fdr)
        chances = self._each(lambda rows: self._lfdr(rows, null))
        return self._out(chances <= highest_called(chances, fdr), by_column=False)

    def p_values(self, null: float = 0.0) -> tuple[Any, Any]:
        """From each row alone, were θ = `null`: the chance of a row so low, and of one so high."""
        rows, family, theta = self._rows, self._family, self._null(null).theta
        rows = family.scorable(replace(rows, x=np.nan_to_num(rows.x), known=self._known(rows)))
        upto, below = (family.cdf(theta, rows.x - k, rows.known)[0] for k in (0, family.discrete))
        low, high = (np.where(self._given.missing, np.nan, p) for p in (upto, 1 - below))
        return self._out(low, by_column=False), self._out(high, by_column=False)

    def table(self, level: float = 0.9) -> list[dict[str, Any]]:
        """One record a row, ready for a data frame."""
        many = replace(self, single=False)
        columns = {"raw": many.raw, "mean": many.mean, "sd": many.sd}
        columns["low"], columns["high"] = many.interval(level)
        if self._family.support[0] < 0:  # a sign is in doubt
            columns["lfsr"] = many.lfsr
        columns["novel"] = many.novel
        lines = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, line, strict=True)) for line in lines]

    def __repr__(self) -> str:
        if self.single:
            return f"Posterior(mean={np.round(self.mean, 6)}, sd={np.round(self.sd, 6)})"
        return f"Posterior of {len(self):,} rows"

    def _repr_html_(self) -> str:
        return html_table(repr(self), replace(self, _given=self._given[:SHOWN]).table())

    # On the rows, a block at a time

    @property
    def _family(self) -> Family:
        return self._rule.reader.family or Normal()

    @cached_property
    def _rows(self) -> Rows:
        return self._rule.placed(self._given)

    @cached_property
    def _moments(self) -> Array:
        both = self._each(lambda rows: np.stack(self._believed(rows).moments(), axis=1))
        return both.swapaxes(0, 1)

    def _each(self, figure: Callable[[Rows], Array]) -> Array:
        rows, prior = self._rows, self._rule.prior
        size = MOST_NUMBERS // (rows.columns.shape[1] * (8 + len(prior or ()))) + 1
        if not len(rows):  # a stand-in gives the shape
            return figure(self._rule.placed(self._rule.reader.one(None)[1]))[:0]
        return np.concatenate([figure(rows[i : i + size]) for i in range(0, len(rows), size)])

    def _out(self, values: Array, by_column: bool = True) -> Any:
        values = shaped(values, self._family) if by_column else values
        if not self.single:
            return values.copy()
        return values[0].item() if values.ndim == 1 else values[0].copy()

    def _above(self, t: Any) -> Array:
        t = np.asarray(t, float)
        t = t[:, None] if t.ndim == 1 and not self._family.multivariate else t
        try:
            limits = iter(np.broadcast_to(t, self._given.columns.shape))
        except ValueError:
            raise ValueError(f"t must be one number, or one for each of {len(self)} rows") from None
        if np.isnan(t).any():
            raise ValueError("t must be a number, not NaN")

        def above(rows: Rows) -> Array:
            own = t if not t.ndim or not len(self) else np.array([next(limits) for _ in rows.w])
            return self._smooth(rows).above(own, self._family)

        return self._each(above)

    def _believed(self, rows: Rows) -> Belief:
        rule = self._rule.estimating
        if isinstance(source := rule.own_points, Level):
            return source.residuals.believed(rows)
        return source.believed(rows) if source else rule.places.believed(rows, *rule.believed(rows))

    def _smooth(self, rows: Rows) -> Belief:
        belief, rule = self._believed(rows), self._rule
        plain = rule.own_points or rule.prior is None or rule.opening is None
        return belief if plain else doubt.smoothed(belief, rule.row_prior)

    def _doubted(self, rows: Rows) -> Belief:
        rule, law = self._rule, LAWS.get(type(self._family))
        if isinstance(source := rule.own_points, Regression):
            return source.doubted(rows)
        if source or law is None or law.free or rule.prior is None or rule.opening is None:
            return self._smooth(rows)
        return doubt.doubted(rule.row_prior, rows)

    def _log_density(self, rows: Rows) -> Array:
        rule = self._rule
        if rule.prior is None:
            return np.full(len(rows), np.nan)
        log, said = np.zeros(len(rows)), ~rows.missing
        if said.any():
            log[said] = (rule.own_points or rule.row_prior).log_density(rows[said])
        return log

    def _lfdr(self, rows: Rows, null: float) -> Array:
        """f ≥ π₀f₀ everywhere, so the null's share π₀ is at most the least of f / f₀."""
        family, atom = self._family, self._null(null)
        if self._rule.prior is None:
            return np.ones(len(rows))

        known, theta = self._known(rows), atom.theta.repeat(len(rows), axis=0)
        centre, spread = family.centre(theta, known), family.spread(theta, known)
        most = known if family.known == "trials" else family.support[1]
        # A regression may move one hump where the rows have two, and then has too thin a far side.
        scores = PROBES[1:2] if isinstance(self._rule.own_points, Regression) else PROBES
        probes = (centre + scores * spread).clip(family.support[0], most)
        x = np.append(rows.x, probes.round() if family.discrete else probes)
        every = replace(rows[np.tile(np.arange(len(rows)), len(scores) + 1)], x=x)
        null_log = log_likelihoods(atom, every, self._rule.resolution, whole=True)[0]
        own, *others = (self._log_density(every) - null_log).reshape(-1, len(rows))
        chances = np.exp(np.minimum(np.min(others, axis=0, initial=0) - own, 0))
        return np.where(rows.missing, 1.0, chances)

    def _known(self, rows: Rows) -> Any:
        return np.nan_to_num(rows.each_known, nan=1.0)

    def _null(self, null: float) -> Prior:
        """Where the noise is free, it is that of the atoms, or the parts, that lie there."""
        family, rule = self._family, self._rule
        if family.multivariate:
            raise ValueError("a null is one number, so the rows must have one column")
        high = 1.0 if family.known == "trials" else family.support[1]
        if not (np.isfinite(null) and family.support[0] <= null <= high):
            raise ValueError(f"null must lie from {family.support[0]} to {high}, not {null}")
        row, spread = Rows.of(np.array([float(null)])), np.ones(1)
        if rule.prior is not None and rule.prior.free_noise:
            at = replace(row, x=row.x.round()) if family.discrete else row
            spread = family.spread(rule.prior.theta, 1.0) @ claims(rule.prior, at)
        return Prior.of(family, np.ones(1), family.alone(row, spread))

    @cached_property
    def _learnt(self) -> Summary:
        rule, law = self._rule, LAWS.get(type(self._family))
        if law is None or law.free:
            raise ValueError("bounds are for NormalMeans, Poisson, Binomial and Exponential rows")
        if rule.dependence is not None or rule.regression is not None:
            raise ValueError(
                "bounds are for independent rows with one G, but here each row has a prior of its "
                "own: use interval(), or learn with dependence=None, known_as_feature=False and no "
                "features"
            )
        if self._summary is None or (summary := self._summary()) is None:
            raise ValueError("bounds need the rows that were learnt: ask a learner or a fit")
        return summary

    @cached_property
    def _atoms(self) -> Array:
        return grid_of(self._family, self._learnt.points())


def highest_called(chances: Array, fdr: float) -> float:
    """The highest cut at which the rows at or below it have a mean chance of at most `fdr`."""
    ranked = np.sort(chances)
    passed = ranked.cumsum() <= fdr * np.arange(1, len(ranked) + 1)
    passed[:-1] &= ranked[1:] > ranked[:-1]  # equal rows go together
    return float(ranked[passed][-1]) if passed.any() else -1.0


def check_share(name: str, value: Any) -> None:
    if not (np.ndim(value) == 0 and 0 < value < 1):
        raise ValueError(f"{name} must be one number between 0 and 1, not {value!r}")
