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
FIRST_WEALTH = np.log(np.tile(STAKES / 3, 3))  # each is made on low rows, on high, and on both
FEW = 5  # discoveries, until which the bets also say how likely a row is to be null
LEAST_P = 1e-16  # a cdf has no further digits


class Discoveries(Limited):
    """Says whether each row's θ differs from `null`, aiming at a false discovery rate of `fdr`.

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
    saved = "fdr", "null", "found", "_errors", "_wealth", "_won"

    def __init__(self, learner: Learner, fdr: float = 0.1, null: float = 0.0) -> None:
        super().__init__(learner)
        check_share("fdr", fdr)
        self.fdr, self.null, self.found, self._errors = float(fdr), float(null), 0, 0.0
        self._wealth, self._won = FIRST_WEALTH, False  # each bet's log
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
        p = np.ones((2, len(rows))) if self.found >= FEW else posterior.p_values(self.null)
        return posterior.lfdr(self.null), np.transpose(p)

    def _decided(self, *answers: Any) -> tuple[Array, Array]:
        chances, p = answers
        called, chances = np.zeros(len(p), bool), chances.copy()
        first, early = self._bet(p) if self.found < FEW else (0, chances)
        for part in self._stretches(answers[0]):
            # Without this cut, what a sure row saves would be spent on the next row, however poor.
            cut = max(highest_called(self._ranked, self.fdr), self.fdr)
            for i in part.start + np.flatnonzero(np.minimum(chances[part], early[part]) <= cut):
                # The learner knows little of the first signals until its next step.
                chance = min(chances[i], early[i]) if self.found < FEW else chances[i]
                within = chance <= cut and self._errors + chance <= self.fdr * (self.found + 1)
                if within and i >= first:
                    called[i], chances[i], self.found = True, chance, self.found + 1
                    self._errors += float(chance)
        if self.found >= FEW:
            self._wealth = FIRST_WEALTH
        return called, chances

    def _bet(self, p: Array) -> tuple[int, Array]:
        """The row from which the bets have won 1 / fdr, and each row's chance of the null by them.

        By Ville's inequality, luck wins that much at most `fdr` of the time.
        """
        scores = -special.ndtri(p.clip(LEAST_P, 1 - LEAST_P))[..., None]
        odds = np.exp(scores * SIZES - SIZES**2 / 2)
        odds = np.concatenate([odds, odds.mean(axis=1, keepdims=True)], axis=1)
        gains = np.nan_to_num(np.log1p(SHARES * (odds - 1))).reshape(len(p), FIRST_WEALTH.size)
        wealth = np.vstack([self._wealth, gains]).cumsum(axis=0)
        total = np.logaddexp.reduce(wealth, axis=1)
        null = np.logaddexp.reduce(wealth[:-1] + np.tile(np.log1p(-SHARES), 3), axis=1)
        won = np.append(self._won | (total[1:] >= -math.log(self.fdr)), True)
        self._wealth, self._won = wealth[-1].copy(), self._won or bool(won[:-1].any())
        return int(won.argmax()), np.where(np.isnan(p[:, 0]), 1.0, np.exp(null - total[1:]))
