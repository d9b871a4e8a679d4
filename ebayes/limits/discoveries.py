"""Yes or no for each row as it comes, at a false discovery rate."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..decision import Posterior, Rule
from ..decision.posterior import check_share, highest_called
from ..learner import Learner
from ..state import Format
from .base import Limited

# Bets against "every row is null". Each has a share of rows whose normal scores lie so far out, and
# a stake. Rare signals take longest to show, so they have most of it.
SHARES, SIZES, STAKES = np.transpose(
    [
        (0.3, 1.0, 0.03),
        (0.2, 2.5, 0.07),
        (0.03, 3.0, 0.25),
        (0.007, 4.0, 0.4),
        (1e-3, 4.5, 0.15),
        (5e-5, 5.0, 0.1),
    ]
)
LEAST_P = 1e-16  # a cdf has no further digits


class Discoveries(Limited):
    """Says whether each row's θ differs from `null`, so that at most `fdr` of the yeses are wrong.

    The `learner` learns from every row. A yes needs two things. The local false discovery rates of
    all the yeses must average at most `fdr`. And the stream must have shown, at the level `fdr`,
    that not every row is null, so a stream with no signal seldom gets a yes at all.

    >>> from ebayes import families
    >>> z = np.random.default_rng(0).normal([0] * 9 + [6], size=(100, 10)).ravel()
    >>> found = Discoveries(Learner(families.NormalMeans()), fdr=0.1).process_many(z)
    >>> bool(found[9::10].mean() > 0.9 and found.sum() < 125)
    True
    """

    format = Format.DISCOVERIES
    saved = "fdr", "null", "found", "_errors", "_wealth"

    def __init__(self, learner: Learner, fdr: float = 0.1, null: float = 0.0) -> None:
        super().__init__(learner)
        check_share("fdr", fdr)
        self.fdr, self.null, self.found, self._errors = float(fdr), float(null), 0, 0.0
        self._wealth: Array | None = np.log(STAKES)  # each bet's log; None once they have won
        if learner.family is not None:
            self._asked(learner.rule, learner.reader.blank)  # a wrong null fails here

    @property
    def expected_fdr(self) -> float:
        """The most that the share of false ones is expected to be, among those `found` so far."""
        return self._errors / max(self.found, 1)

    def __repr__(self) -> str:
        return f"Discoveries(fdr={self.fdr}, null={self.null}): {self.found:,} of {self.n:,} rows"

    def _asked(self, rule: Rule, rows: Rows) -> tuple[Array, ...]:
        # A run of high rows may be correlated noise, so no row gains from those just before it.
        history = None if rows.history is None else rows.history * [[[[1]]], [[[0]]]]
        posterior = Posterior(rule.unordered, replace(rows, ahead=None, history=history))
        p = np.ones(len(rows)) if self._wealth is None else posterior.p_value(self.null)
        return posterior.lfdr(self.null), np.where(rows.missing, np.nan, p)

    def _decided(self, *answers: Any) -> tuple[Array, Array]:
        chances, p = answers
        called, first = np.zeros(len(chances), bool), self._first_allowed(p)
        for part in self._stretches(chances):
            # Without this cut, what a sure row saves would be spent on the next row, however poor.
            cut = max(highest_called(self._ranked, self.fdr), self.fdr)
            for i in part.start + np.flatnonzero(chances[part] <= cut):
                if i >= first and self._errors + chances[i] <= self.fdr * (self.found + 1):
                    called[i], self.found = True, self.found + 1
                    self._errors += float(chances[i])
        return called, chances

    def _first_allowed(self, p: Array) -> int:
        """The row at which the bets have won 1 / fdr. By Ville's inequality luck seldom does."""
        if self._wealth is None:
            return 0
        odds = np.cosh(special.ndtri(np.maximum(p, LEAST_P) / 2)[:, None] * SIZES) / np.exp(
            SIZES**2 / 2
        )
        wealth = np.vstack([self._wealth, np.nan_to_num(np.log1p(SHARES * (odds - 1)))]).cumsum(
            axis=0
        )
        won = np.logaddexp.reduce(wealth[1:], axis=1) >= -math.log(self.fdr)
        self._wealth = None if won.any() else wealth[-1].copy()
        return int(won.argmax()) if won.any() else len(p)
