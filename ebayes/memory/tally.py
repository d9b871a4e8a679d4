"""One chain for all the rows, however many: online EM, a block at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..chain import weighted
from ..data import Array
from ..dependence import Markov
from ..families import hellinger
from ..fitting import EStep, Fits, expect, maximise, run_em, transitions
from ..inference import match
from ..methods.hathaway.penalty import SHRINK
from ..methods.hathaway.search import OUTLYING
from ..prior import Prior
from .in_order import MOST_STATES, InOrder
from .window import random_weights

# Old rows were shared out under worse fits, so a row's weight grows as this power of its number.
RECENCY = 0.5
BETTER = 8.0  # in log-likelihood, and 1 more a parameter: by so much the latest rows overrule all
SAME, MOVED = 0.6, 2.0  # a Hellinger distance; and χ² a parameter, for an atom on the latest rows
ABSENT = 2.0  # rows
HIDDEN = 2.0  # how much more a count of moves varies, for the states being hidden


class Tally(NamedTuple):
    theta: Array | None  # None if there are only spikes
    moves: Array  # the transitions' counts, the spikes first

    @classmethod
    def of(cls, data: InOrder, at: EStep) -> Tally:
        assert at.moves is not None
        return cls(data.chart.outward(at.fits.theta[0]), at.moves[0])

    def fit(self, data: InOrder) -> Fits:
        """On the chart of these rows. With so many behind it, it needs no shrinkage."""
        assert self.theta is not None
        counts = self.moves.sum(axis=1)[-len(self.theta) :] + 1e-3
        fit = Fits.of(counts / counts.sum(), self.theta, data.method.lowest_c(data))
        return data.inward(replace(fit, transition=self._transitions()[0]))

    def markov(self, data: InOrder) -> tuple[Markov, float]:
        """With what its transitions gain by being fitted."""
        (matrix, gain), spikes = self._transitions(), len(data.grain.spikes)
        matrix = np.roll(matrix[0], -spikes, (0, 1))  # a prior has its spikes last
        counts = self.moves.sum(axis=1)[spikes:] + 1e-3
        theta = [] if self.theta is None else [data.family.conformed(counts, self.theta)]
        theta += [data.prior(np.empty(0), np.empty(0)).theta] if spikes else []
        prior = weighted(Prior.of(data.family, np.ones(len(matrix)), np.vstack(theta)), matrix)
        resolution = data.felt_interval(prior)
        return Markov(prior=prior, transition=matrix, resolution=resolution), gain.item()

    def after(self, block: InOrder, kept: float = 1.0) -> Tally:
        """After a step of EM on further rows. `kept` is what a half-life leaves of the earlier."""
        before = self.moves.sum()
        moves = self.moves * kept * (before / (before + len(block.rows))) ** RECENCY
        if block.only_spikes:
            more = block.spike_moves()
            return Tally(self.theta, moves + np.pad(more, (0, len(moves) - len(more))))
        if (old := self.theta) is None:
            return self
        problem, fit = block.search.problem, self.fit(block)
        at = expect(problem, fit)
        assert at.moves is not None
        # A row far from every atom would drag one. The next search gives it an atom of its own.
        density, resp = problem.log_density(at.log_mix[0]), at.resp
        near = density > np.median(density[::32]) - OUTLYING - 2 * problem.rows.columns.shape[1]
        if not near.all():
            resp = resp * np.tile(near, len(problem.nodes) // len(near))
        new = block.chart.outward(maximise(replace(problem, turns=None), fit, resp).theta[0])
        share = (counts := resp[0].sum(axis=1)) / (moves.sum(axis=1)[-len(old) :] + counts + 1e-300)
        shares = np.hstack([np.diag(1 - share), np.diag(share)])
        theta = block.family.blend(np.vstack([old, new]), shares)
        return Tally(np.where(old == new, old, theta), moves + at.moves[0])

    def drawn(self, data: InOrder, count: int) -> list[Tally]:
        """The atoms refitted to the latest rows under random weights, with random counts."""
        (theta, moves), rng = self, data.rng
        thetas = [theta] * count
        if theta is not None and not data.only_spikes:
            problem, m = data.search.problem, len(data.empirical.rows)
            w = np.vstack([np.ones(m), random_weights(rng, count, m)]) * problem.rows.w
            fits = replace(self.fit(data)[[0] * len(w)], shrink=np.full(len(w), SHRINK))
            fits = run_em(problem, expect(problem, fits, w), 4, 0.1, w).fits
            own, *thetas = data.chart.outward(fits.theta)
            # With more rows than these, the errors are smaller in proportion.
            if (share := np.sqrt(len(data.rows) / moves.sum())) < 0.9:
                thetas = list(theta + share * (thetas - own))
        return [Tally(each, rng.gamma(moves / HIDDEN + 1e-9) * HIDDEN) for each in thetas]

    def overruled(self, data: InOrder, at: EStep) -> Tally | None:
        """If the latest rows' own fit is far better for them: that, with what still holds of this.

        An atom that has not moved keeps the precision of all the rows, and an absent one stays.
        """
        latest, spikes = Tally.of(data, at), len(data.grain.spikes)
        if self.theta is None or latest.theta is None:
            return latest
        problem, fit = data.search.problem, self.fit(data)
        own, new = expect(problem, fit), at.fits.theta[0]
        if (at.log_mix - own.log_mix)[0] @ problem.rows.w < BETTER + new.size + latest.moves.size:
            return None
        apart = hellinger(data.family, new, fit.theta[0], data.known)
        partner = match(1 - apart, 1 - SAME)
        moved = 8 * at.resp[0].sum(axis=1) * apart[np.arange(len(new)), partner] ** 2
        same = (partner >= 0) & (moved < MOVED * (new.shape[1] + 2))
        absent = np.setdiff1d(np.flatnonzero(own.resp[0].sum(axis=1) < ABSENT), partner)
        absent = absent[np.argsort(-fit.weights[0, absent])][: MOST_STATES - len(new)]
        theta = np.where(same[:, None], self.theta[partner], latest.theta)
        heirs = np.zeros((len(self.moves), len(latest.moves) + len(absent)))
        heirs[np.arange(spikes), np.arange(spikes)] = 1
        heirs[spikes + partner[same], spikes + np.flatnonzero(same)] = 1
        heirs[spikes + absent, len(latest.moves) + np.arange(len(absent))] = 1
        moves = heirs.T @ self.moves @ heirs + np.pad(latest.moves, (0, len(absent)))
        return Tally(np.vstack([theta, self.theta[absent]]), moves)

    def _transitions(self) -> tuple[Array, Array]:
        return transitions(self.moves[None], np.ones((1, len(self.moves)), bool))
