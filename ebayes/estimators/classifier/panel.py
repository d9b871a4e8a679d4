"""The default classifier: the learner's atoms and other experts, whose log odds are added."""

import math
from collections import deque
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ...data import Array
from ...fitting.geometry import FARTHEST, SAMPLE, RobustScale
from . import weighting
from .experts import Process, Shapes, lifted, whitening, within_classes
from .labels import Labelled
from .settled import LEAST_LABELS, Settled
from .votes import Votes
from .weighting import softmax

BLOCK = 512  # rows at a time
COMPLETIONS = 8  # of a row with gaps, whose probabilities are averaged
REMEMBERED = 512  # labels on which the experts are judged
# Until the next fit, a label on a row in doubt speaks for the doubtful rows near it.
DOUBTFUL = 0.02  # odds of being a stranger
FRESH, VOICE = 64, 2.5  # such labels kept, and the weight of each against the rest of the belief
type Record = deque[tuple[Array, float, int, float]]  # what was said, strangeness, the class, w


@dataclass(frozen=True)
class Terms:
    """How the experts are combined. They know only the classes that have had a label."""

    weights: Array
    level: Array  # (1,) of doubt
    seen: Array  # (classes,) 1 or 0
    shares: Array  # (seen,) the logs of the classes' shares of the labels that are kept
    dropped: Array  # (seen,) the log of each class's labels for each one kept
    labels: Array  # (1,) the weight of those kept


class Opinion(NamedTuple):
    """On one row. It is kept, since its label often comes next."""

    key: bytes
    belief: list[float]
    lift: Array
    asked: tuple[Array, Array, float] | None = None  # the posterior, and what `_said` gives


PARTS = {
    "space": RobustScale,
    "shapes": Shapes,
    "process": Process,
    "terms": Terms,
    "settled": Settled,
}
WHOLE = "whiten", "sample", "fresh"  # saved as they are


@dataclass
class Panel:
    votes: Votes
    space: RobustScale
    shapes: Shapes
    process: Process
    terms: Terms
    settled: Settled
    whiten: Array  # the process's metric, in which classes are round
    sample: Array  # of the unlabelled rows
    fresh: Array  # (labels, d + 2 + classes) each one's mark, then its weight under its class
    record: Record

    def __post_init__(self) -> None:
        terms, space = self.terms, self.space
        self._seen = np.flatnonzero(terms.seen)
        self._spread = np.eye(len(terms.seen))[self._seen]
        stranger = np.where(terms.seen, 1, weighting.UNSEEN)
        self._stranger = stranger / stranger.sum()
        self._totals = terms.shares + terms.dropped
        self._labels, self._level = max(float(terms.labels[0]), 1.0), float(terms.level[0])
        self._ordinary = min(FARTHEST * space.unit.min(), 1e100) - math.hypot(*space.middle)
        self._last: Opinion | None = None

    @classmethod
    def fit(
        cls,
        votes: Votes,
        labelled: Labelled,
        sample: Array,
        typical: Array,
        last: Panel | None,
        doubt: float,
    ) -> Panel:
        """The experts are fitted to `typical`: the sample, at the labels' class shares.

        A probability below `doubt` is too small for its exact value to matter.
        """
        space = RobustScale.of(typical)
        u, z = space.filled(typical), space.filled(labelled.x)
        y = np.eye(len(labelled.totals))[labelled.y] * labelled.w[:, None]
        seen: Array = y.sum(axis=0) > 0
        y, counts = y[:, seen], y.sum(axis=0)[seen]
        cov, sphere = within_classes(z, y, u)
        record: Record = deque(maxlen=REMEMBERED)
        weights, level = weighting.START, weighting.LEVEL
        if last is not None:
            record, weights, level = last.record, last.terms.weights, last._level
        if record:
            weights, level = weighting.learnt(weights, level, *_table(record, len(seen)))
        shares = np.log((counts + 2) / (counts + 2).sum())
        dropped, labels = np.log(labelled.totals[seen] / counts), counts.sum(keepdims=True)
        terms = Terms(weights, np.array([level]), seen * 1.0, shares, dropped, labels)
        shapes, whiten = Shapes.fit(z, y, u, cov, sphere), whitening(cov).copy()
        process = Process.fit(z @ whiten, y, u @ whiten)
        fresh = np.empty((0, z.shape[1] + 2 + len(seen)))
        nowhere = Settled.nowhere(whiten.shape[1], len(seen))
        panel = cls(votes, space, shapes, process, terms, nowhere, whiten, sample, fresh, record)
        if len(u) == SAMPLE and len(z) >= LEAST_LABELS:
            beliefs = panel._many(u, votes.probabilities(typical))
            panel.settled = Settled.fit(u @ whiten, beliefs, z @ whiten, labelled.y, doubt)
        return panel

    def probabilities(self, x: Array) -> Array:
        beliefs = np.empty((len(x), len(self._stranger)))
        for start in range(0, len(x), BLOCK):
            block, out = x[start : start + BLOCK], beliefs[start : start + BLOCK]
            z, named = self.space.placed(block), self.votes.probabilities(block)
            gaps = np.isnan(z).any(axis=1)
            if not gaps.all():
                out[~gaps] = self._many(z[~gaps], named[~gaps])
            if gaps.any():
                filled = self.space.completions(z[gaps], COMPLETIONS)
                m, count, d = filled.shape
                each = self._many(filled.reshape(-1, d), named[gaps].repeat(count, axis=0))
                out[gaps] = each.reshape(m, count, -1).mean(axis=1)
            out[np.isnan(z).all(axis=1)] = softmax(self._totals) @ self._spread
        return beliefs

    def one(self, x: Array) -> list[float]:
        return self._opinion(x).belief

    def note(self, x: Array, y: int, w: float) -> None:
        """Judge the experts on a label, and count it until the next fit."""
        opinion, self._last = self._opinion(x), None
        if opinion.asked is None:
            if not (y < len(opinion.belief) and opinion.belief[y] > 0.5):
                self.settled.reopen(opinion.lift)
            elif len(self.record) == REMEMBERED:
                return  # labels abound, and this one tells the experts nothing
        posterior, said, remote = opinion.asked or self._asked(x, self._placed(x)[0], opinion.lift)
        if len(self._seen) < len(self._stranger):
            said = np.where(self.terms.seen, said @ self._spread, np.nan)
        strange = weighting.strangeness(self._labels, remote)
        self.record.append((said, strange, y, w))
        if strange * math.exp(self._level) > DOUBTFUL:
            vote = w * (np.arange(len(self._stranger)) == y)
            entry = np.concatenate([self.process.mark(opinion.lift), vote])
            self.fresh = np.vstack([self.fresh[1 - FRESH :], entry])
        if y < len(self._stranger) and self.terms.seen[y]:
            self.votes.count(posterior, y, w)

    def _opinion(self, x: Array) -> Opinion:
        key, last = x.tobytes(), self._last
        if last is not None and last.key == key:
            return last
        z, ordinary = self._placed(x)
        lift, asked = lifted(z.dot(self.whiten)), None
        if not (belief := ordinary and self.settled.belief(lift)):
            asked = self._asked(x, z, lift)
            found = self._combined(lift, *asked[1:]) if ordinary else self.probabilities(x[None])[0]
            belief = found.tolist()
        last = self._last = Opinion(key, belief, lift, asked)
        return last

    def _placed(self, x: Array) -> tuple[Array, bool]:
        """One row on the experts' scale, and whether it has no gap and no wild value."""
        if math.hypot(*x.tolist()) < self._ordinary:
            return np.arcsinh((x - self.space.middle) / self.space.unit), True
        return self.space.filled(x[None])[0], False

    def _asked(self, x: Array, z: Array, lift: Array) -> tuple[Array, Array, float]:
        posterior = self.votes.rule.shares_one(x)
        said, remote = self._said(z, lift, posterior.dot(self.votes.shares))
        return posterior, said, float(remote)

    def _many(self, z: Array, named: Array) -> Array:
        lift = lifted(z @ self.whiten)
        return self.settled.over(lift, self._combined(lift, *self._said(z, lift, named)))

    def _said(self, z: Array, lift: Array, named: Array) -> tuple[Array, Array]:
        """The rows' log odds (..., experts, classes), and their remoteness."""
        process, remote = self.process.scores(lift)
        atoms = np.log(named.take(self._seen, -1)) - self._totals
        shares = self.terms.shares
        shares = shares if z.ndim == 1 else np.broadcast_to(shares, atoms.shape)
        scores = np.concatenate([self.shapes.scores(z), process, atoms, shares], -1)
        scores = scores.reshape(*z.shape[:-1], -1, len(self._seen))
        # The labels that are not kept count before the tempering, or no row could outweigh them.
        scores[..., :-1, :] += self.terms.dropped
        return weighting.tempered(scores), remote

    def _combined(self, lift: Array, said: Array, remote: Any) -> Array:
        belief = softmax(self.terms.weights.dot(said)).dot(self._spread)
        remote = remote if said.ndim == 2 else remote[:, None]
        odds = weighting.strangeness(self._labels, remote) * math.exp(self._level)
        belief = (belief + self._stranger * odds) / (1 + odds)
        if not len(self.fresh) or (said.ndim == 2 and odds <= DOUBTFUL):
            return belief
        # A fresh label is heard as far as it is nearer than all those of the last fit.
        marks, votes = self.fresh[:, : lift.shape[-1]], self.fresh[:, lift.shape[-1] :]
        near = np.maximum(1 - abs(lift.dot(marks.T)) / (remote + 1e-9), 0) ** 2
        doubt = np.maximum(odds - DOUBTFUL, 0) / (1 + odds)
        belief += VOICE * doubt**0.5 * near.dot(votes)
        return belief / np.add.reduce(belief, -1, keepdims=True)

    def arrays(self) -> dict[str, Array]:
        arrays = self.votes.arrays() | {name: getattr(self, name) for name in WHOLE}
        for part in PARTS:
            arrays |= {f"{part}.{name}": v for name, v in vars(getattr(self, part)).items()}
        record = _table(self.record, len(self._stranger))
        return arrays | {f"record.{i}": column for i, column in enumerate(record)}

    @classmethod
    def restored(cls, votes: Votes, arrays: dict[str, Array]) -> Panel:
        parts: dict[str, Any] = {name: arrays[name] for name in WHOLE}
        for part, kind in PARTS.items():
            parts[part] = kind(*(arrays[f"{part}.{field.name}"] for field in fields(kind)))
        said, strange, y, w = (arrays[f"record.{i}"] for i in range(4))
        record = zip(said, strange.tolist(), y.astype(int).tolist(), w.tolist(), strict=True)
        return cls(votes, record=deque(record, REMEMBERED), **parts)


def _table(record: Record, classes: int) -> tuple[Array, ...]:
    said = np.full((len(record), len(weighting.EXPERTS), classes), np.nan)
    for row, entry in zip(said, record, strict=True):
        row[:, : entry[0].shape[1]] = entry[0]
    return said, *(np.array([entry[i] for entry in record]) for i in (1, 2, 3))
