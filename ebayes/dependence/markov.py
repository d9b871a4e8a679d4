"""Regimes: θ follows a Markov chain on the atoms, so the rows before give a row its weights."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..chain import Chain
from ..data import BLOCK, Array, Rows
from ..inference import Claims, log_likelihoods, scaled
from ..inference.filtering import LEAST_LIKELIHOOD, LEAST_MOVE, predicted
from ..inference.tails import SPIKE
from ..prior import Prior
from .base import UNLEARNT, Dependence, normal_scores

MOST_NUMBERS = 2**22  # atoms² × rows at a time
REMEMBERED = 1024  # rounded values
LOST = 18.0  # in log density, and 2 more a column: 6 sd from every atom, in one


@dataclass(frozen=True, eq=False, repr=False)
class Markov(Dependence):
    """Regimes: θ follows a Markov chain on the atoms.

    `Markov()` asks a learner for them. In a learner's own, `transition[i, j]` is the chance of
    going from atom i of `prior` to atom j.
    """

    _: KW_ONLY
    prior: Prior = UNLEARNT
    transition: Array = UNLEARNT
    resolution: float = 0.0  # if set, each row stands for an interval this wide
    open: bool = True  # is a row far from every atom taken to say nothing of the regime?

    @classmethod
    def of(cls, chain: Chain) -> Markov:
        """For one who knows the chain."""
        return cls(prior=chain.prior, transition=chain.transition, open=False)

    @property
    def durations(self) -> Array:
        """How many rows each regime lasts, on average."""
        return 1 / np.maximum(1 - self.transition.diagonal(), LEAST_MOVE)

    def __repr__(self) -> str:
        if self.prior is None:
            return "Markov()"
        lasting = ", ".join(f"{rows:,.1f}" for rows in self.durations)
        return f"Markov(ids={list(self.prior.ids)}, durations=[{lasting}])"

    def in_words(self) -> str:
        ranked = np.argsort(-self.prior.weights, kind="stable")[:8]
        each = (f"{self.durations[i]:,.1f} for atom {self.prior.ids[i]}" for i in ranked)
        if len(ranked) == 1:
            return "The rows have shown only one regime."
        return f"The rows come in regimes. The mean number of rows in a run is {', '.join(each)}."

    def start(self, rows: Rows) -> Array:
        return self.prior.weights

    def run(self, state: Array, rows: Rows) -> tuple[Array, Array]:
        ahead, size = np.empty((len(state), len(rows))), MOST_NUMBERS // len(state) ** 2
        size = min(size, 2 * BLOCK)
        for start in range(0, len(rows), size):
            table = self._table(rows[start : start + size])
            weights = predicted(table[None], state[None], self._moves[None])[0]
            ahead[:, start : start + size], last = weights, weights[:, -1] * table[:, -1]
            state = last / last.sum() @ self._moves
        return ahead.T, state

    def follower(self, state: Array) -> Regime:
        return Regime(self, state)

    def log_density(self, rows: Rows, width: float = 0.0) -> Array:
        family = self.prior.family
        felt = not family.discrete and family.spread(self.prior.theta, self._known).min() < width
        log = log_likelihoods(self.prior, rows, max(self.resolution, width * felt), whole=True)
        return Claims(log, self._weights(rows)).log_marginal

    def scores(self, rows: Rows, first: int) -> Array:
        return normal_scores(self.prior, self._weights(rows), rows, self._half, first)

    def followed(self, rows: Rows) -> Rows:
        """With no transitions, the rows are independent."""
        return rows if self.transition is None else super().followed(rows)

    def _weights(self, rows: Rows) -> Array:
        return self.prior.weights[:, None] if rows.ahead is None else rows.ahead.T

    @cached_property
    def inflation(self) -> float:
        """(1 + λ) / (1 − λ), with λ the second eigenvalue of the chain made reversible."""
        root = np.sqrt(self.prior.weights)
        flow = root[:, None] * self.transition / root
        second = np.linalg.eigvalsh((flow + flow.T) / 2)[:-1].max(initial=0.0)
        return float((1 + second) / max(1 - second, LEAST_MOVE))

    def _table(self, rows: Rows) -> Array:
        table, top = scaled(log_likelihoods(self.prior, rows, self.resolution, whole=self.open))
        if self.open and (lost := top - 0.5 < self._floor(rows)).any():
            table[:, lost] = 1
        return np.maximum(table, LEAST_LIKELIHOOD, out=table)

    def _floor(self, rows: Rows) -> Array | float:
        """A row whose log density is below this under every atom is far from them all."""
        return self._usual_floor - (
            np.log(np.maximum(rows.known, 1e-100) / self._known) * self._growth
        )

    @cached_property
    def _usual_floor(self) -> float:
        return self._lowest_peak(self._known) - LOST - 2 * (self.prior.dimension - 1)

    @cached_property
    def _growth(self) -> float:
        """The power of the se, exposure or trials that the atoms' densities fall as."""
        return (self._lowest_peak(self._known) - self._lowest_peak(4 * self._known)) / math.log(4)

    def _lowest_peak(self, known: float) -> float:
        spread = self.prior.family.spread(self.prior.theta, known).reshape(len(self.prior), -1)
        return -float(np.log(2.5 * spread).sum(axis=1).max())

    @property
    def _known(self) -> float:
        return self.prior.family.default_known or 1.0

    @cached_property
    def _moves(self) -> Array:
        moves = np.maximum(self.transition, LEAST_MOVE)
        return moves / moves.sum(axis=1, keepdims=True)

    @cached_property
    def _half(self) -> float:
        """Half the interval that a value stands for. It covers an atom that sits on a spike."""
        spread = self.prior.family.spread(self.prior.theta, self._known)
        spikes = spread[spread < SPIKE * spread.max()]
        return max(self.prior.family.discrete / 2, self.resolution / 2, 8 * spikes.max(initial=0.0))

    @cached_property
    def scorer(self) -> Callable[[Any, float], list[float]]:
        """The family's, for rows that may stand for intervals."""
        prior, width = self.prior, self.resolution
        score, base = prior.family.scorer(prior.theta), prior.family.base_scorer()
        if not width:
            return score

        @lru_cache(REMEMBERED)
        def rounded(x: float, known: float) -> list[float]:
            log = log_likelihoods(prior, Rows.of(np.array([x]), known), width)
            return (log[:, 0] - base(x, known)).tolist()

        return rounded

    @cached_property
    def _one(self) -> Callable[[list[float], Any, float], list[float]]:
        """`run` for one row, on floats."""
        prior, columns = self.prior, self._moves.T.tolist()
        score, base = self.scorer, prior.family.base_scorer()
        least, floor, usual, growth = LEAST_LIKELIHOOD, self._usual_floor, self._known, self._growth
        plain, exp, dot = prior.idle is None, math.exp, math.sumprod

        def after(ahead: list[float], x: Any, known: float) -> list[float]:
            if plain:
                top = max(scores := score(x, known))
                low = floor if known == usual else floor - math.log(known / usual) * growth
                if top + base(x, known) > low + 1:
                    odds = [w * (exp(s - top) + least) for w, s in zip(ahead, scores)]  # noqa: B905
                    total = sum(odds)
                    return [dot(odds, column) / total for column in columns]
            joint = self._table(Rows.of(np.array([x]), known))[:, 0] * ahead
            return (joint / joint.sum() @ self._moves).tolist()

        return after


class Regime:
    """Follows a chain."""

    def __init__(self, markov: Markov, state: Array) -> None:
        self.ahead, self._after = state.tolist(), markov._one

    def learn(self, x: Any, known: float) -> None:
        self.ahead = self._after(self.ahead, x, known)

    def state(self) -> Array:
        return np.array(self.ahead)
