"""The default classifier: the learner's atoms and other experts, whose log odds are added."""

import math
from collections import deque
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ...data import Array
from ...fitting.geometry import BLOCK, FARTHEST, SAMPLE, Space, lifted, softmax, whitening
from . import weighting
from .experts import Process, Shapes, Tiles, within_classes
from .labels import Labelled
from .settled import Settled
from .votes import Votes

COMPLETIONS = 8  # of a row with gaps, whose probabilities are averaged
SETTLING = 20  # labels before any tile may be settled
REMEMBERED = 512  # labels on which the experts are judged
# Until the next fit, a label on a row in doubt speaks for the doubtful rows near it.
DOUBTFUL = 0.02  # odds of being a stranger
FRESH, VOICE = 64, 2.5  # such labels kept, and the weight of each against the rest of the belief


@dataclass(frozen=True)
class Terms:
    """How the experts are combined. They know only the classes that have had a label."""

    weights: Array
    level: Array  # (1,) of doubt
    seen: Array  # (classes,) 1 or 0
    shares: Array  # (seen,) the logs of the classes' shares of the labels that are kept
    dropped: Array  # (seen,) the log of each class's labels for each one kept
    labels: Array  # (1,) the weight of those kept


class Verdict(NamedTuple):
    """On one row. It is kept, since its label often comes next."""

    key: bytes
    belief: list[float]
    tile: int | None = None  # if the row lies in a settled one; then nothing more is worked out
    lift: Any = None
    posterior: Any = None
    said: Any = None
    remote: float = 0.0


PARTS = {
    "space": Space,
    "shapes": Shapes,
    "tiles": Tiles,
    "process": Process,
    "terms": Terms,
    "settled": Settled,
}


@dataclass
class Panel:
    votes: Votes
    space: Space
    shapes: Shapes
    tiles: Tiles
    process: Process
    terms: Terms
    settled: Settled
    whiten: Array  # the tiles' and the process's metric, in which classes are round
    sample: Array  # of the unlabelled rows
    record: deque[tuple[Array, float, int, float]]  # what was said, strangeness, the class, w
    fresh: Array  # (labels, d + 2 + classes) each one's mark, then its weight under its class

    def __post_init__(self) -> None:
        terms, space = self.terms, self.space
        self._seen = np.flatnonzero(terms.seen)
        self._place = {y: i for i, y in enumerate(self._seen.tolist())}
        self._spread = np.eye(len(terms.seen))[self._seen]
        stranger = np.where(terms.seen, 1, weighting.UNSEEN)
        self._stranger = stranger / stranger.sum()
        self._totals = terms.shares + terms.dropped
        self._labels = max(float(terms.labels[0]), 1.0)
        self._ordinary = min(FARTHEST * space.unit.min(), 1e100) - math.hypot(*space.middle)
        self._level = float(terms.level[0])
        self._last: Verdict | None = None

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
        space = Space.of(typical)
        u, z = space.filled(typical), space.filled(labelled.x)
        y = np.eye(len(labelled.totals))[labelled.y] * labelled.w[:, None]
        seen: Array = y.sum(axis=0) > 0
        y, counts = y[:, seen], y.sum(axis=0)[seen]
        cov, sphere = within_classes(z, y, u)
        record = last.record if last else deque(maxlen=REMEMBERED)
        weights, level = (
            (last.terms.weights, last._level) if last else (weighting.START, weighting.LEVEL)
        )
        if record:
            weights, level = weighting.learnt(weights, level, *_table(record, len(seen)))
        shares = np.log((counts + 2) / (counts + 2).sum())
        dropped = np.log(labelled.totals[seen] / counts)
        terms = Terms(
            weights, np.array([level]), seen * 1.0, shares, dropped, counts.sum(keepdims=True)
        )
        shapes, whiten = Shapes.fit(z, y, u, cov, sphere), whitening(cov).copy()
        white = z @ whiten, y, u @ whiten
        tiles, process = Tiles.fit(*white), Process.fit(*white)
        fresh = np.empty((0, z.shape[1] + 2 + len(seen)))
        nowhere = Settled.nowhere(len(tiles.votes), len(seen))
        panel = cls(
            votes, space, shapes, tiles, process, terms, nowhere, whiten, sample, record, fresh
        )
        if len(u) == SAMPLE and len(z) >= SETTLING:
            rows, labels = (lifted(part) @ tiles.centres for part in (white[2], white[0]))
            beliefs = panel._many(u, votes.probabilities(typical))
            panel.settled = Settled.fit(rows, beliefs, labels, labelled.y, doubt)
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
        return self._verdict(x).belief

    def note(self, x: Array, y: int, w: float) -> None:
        """Judge the experts on a label, and count it until the next fit."""
        verdict, self._last = self._verdict(x), None
        # Once labels abound, those in settled tiles are not worth asking the experts about.
        judged = verdict.tile is None or len(self.record) < REMEMBERED
        if verdict.tile is not None:
            if not (y < len(verdict.belief) and verdict.belief[y] > 0.5):
                heard = self.tiles.spread[:, verdict.tile]  # how far the label carries to each tile
                self.settled.reach[heard >= 0.2 * heard[verdict.tile]] = 0
            elif not judged:
                return
            verdict, self._last = self._verdict(x, settle=False), None
        said = np.concatenate([verdict.said, self.terms.dropped[None]])
        if len(self._seen) < len(self._stranger):
            said = np.where(self.terms.seen, said @ self._spread, np.nan)
        strange = weighting.strangeness(self._labels, verdict.remote)
        if judged:
            self.record.append((said, strange, y, w))
        if strange * math.exp(self._level) > DOUBTFUL:
            vote = w * (np.arange(len(self._stranger)) == y)
            entry = np.concatenate([self.process.mark(verdict.lift), vote])
            self.fresh = np.vstack([self.fresh[1 - FRESH :], entry])
        if y in self._place:
            self.votes.count(verdict.posterior, y, w)
            self.tiles.note(verdict.lift, self._place[y], w)

    def _verdict(self, x: Array, settle: bool = True) -> Verdict:
        key, last = x.tobytes(), self._last
        if last is not None and last.key == key:
            return last
        space = self.space
        ordinary = math.hypot(*x.tolist()) < self._ordinary
        z = np.arcsinh((x - space.middle) / space.unit) if ordinary else space.filled(x[None])[0]
        lift = lifted(z.dot(self.whiten))
        tile = self.settled.tile(lift.dot(self.tiles.centres)) if ordinary and settle else None
        if tile is not None:
            last = self._last = Verdict(key, self.settled.beliefs[tile].tolist(), tile)
            return last
        posterior = self.votes.rule.posterior_one(x)
        said, remote = self._said(z, lift, posterior.dot(self.votes.shares))
        belief = self._combined(lift, said, remote) if ordinary else self.probabilities(x[None])[0]
        last = self._last = Verdict(
            key, belief.tolist(), None, lift, posterior, said, float(remote)
        )
        return last

    def _many(self, z: Array, named: Array) -> Array:
        lift = lifted(z @ self.whiten)
        beliefs = self._combined(lift, *self._said(z, lift, named))
        return self.settled.over(lift @ self.tiles.centres, beliefs)

    def _said(self, z: Array, lift: Array, named: Array) -> tuple[Array, Array]:
        """(..., experts, classes) log odds, and the remoteness. `named` is the atoms' vote."""
        process, remote = self.process.scores(lift)
        atoms = np.log(named.take(self._seen, -1)) - self._totals
        shares = (
            self.terms.shares if z.ndim == 1 else np.broadcast_to(self.terms.shares, atoms.shape)
        )
        scores = np.concatenate(
            [self.shapes.scores(z), self.tiles.scores(lift), process, atoms, shares], -1
        )
        said = weighting.tempered(scores.reshape(*z.shape[:-1], -1, len(self._seen)))
        return said, remote

    def _combined(self, lift: Array, said: Array, remote: Any) -> Array:
        belief = softmax(self.terms.weights.dot(said) + self.terms.dropped).dot(self._spread)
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
        arrays = self.votes.arrays() | {"whiten": self.whiten, "sample": self.sample}
        arrays["fresh"] = self.fresh
        for part in PARTS:
            arrays |= {f"{part}.{name}": v for name, v in vars(getattr(self, part)).items()}
        record = _table(self.record, len(self._stranger))
        return arrays | {f"record.{i}": column for i, column in enumerate(record)}

    @classmethod
    def restored(cls, votes: Votes, arrays: dict[str, Array]) -> Panel:
        parts: dict[str, Any] = {
            part: kind(*(arrays[f"{part}.{field.name}"] for field in fields(kind)))
            for part, kind in PARTS.items()
        }
        said, strange, y, w = (arrays[f"record.{i}"] for i in range(4))
        record = zip(said, strange.tolist(), y.astype(int).tolist(), w.tolist(), strict=True)
        return cls(
            votes,
            whiten=arrays["whiten"],
            sample=arrays["sample"],
            fresh=arrays["fresh"],
            record=deque(record, REMEMBERED),
            **parts,
        )


def _table(record: deque[tuple[Array, float, int, float]], classes: int) -> tuple[Array, ...]:
    said = np.full((len(record), len(weighting.START) + 1, classes), np.nan)
    for row, entry in zip(said, record, strict=True):
        row[:, : entry[0].shape[1]] = entry[0]
    return said, *(np.array([entry[i] for entry in record]) for i in (1, 2, 3))
