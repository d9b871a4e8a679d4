"""All that is known of the keys, and how a table of rows changes it."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..data import Array, Rows
from ..decision import Reader, Rule, Shares
from ..learner import Learner
from ..methods import Hathaway
from ..model import Options, first_rule
from ..prior import Prior
from . import young
from .common import MOST_ROWS, Common
from .groups import earlier, split
from .shared import Shared
from .young import FirstRows

BLOCK = 16_384  # rows of young keys at a time
MOST_START_ROWS = 32.0
NEW = FirstRows()


class Answers:
    """Actions and their expected losses, gathered in any order."""

    def __init__(self, act: bool, expected: bool) -> None:
        self.act, self.expected = act, expected
        self.parts: list[tuple[Array, ...]] = []  # (index, actions, expected losses)

    def by_rule(self, index: Array, rule: Rule, rows: Rows, belief: Shares | None = None) -> None:
        self.parts.append((index, *rule.assess(rows, self.expected, belief)))

    def in_order(self) -> tuple[Array, Array]:
        index, actions, losses = map(np.concatenate, zip(*self.parts, strict=True))
        order = np.empty(len(index), int)
        order[index] = np.arange(len(index))
        return actions[order], losses[order] if self.expected else losses


@dataclass(eq=False)
class Store:
    options: Options
    reader: Reader
    shared: Shared
    heads: dict[Hashable, FirstRows] = field(default_factory=dict)  # every key, oldest first
    learners: dict[Hashable, Learner] = field(default_factory=dict)
    waiting: bytearray = field(default_factory=bytearray)  # packed, for the shared learner
    fed: int = 0  # rows that the shared learner has had, or that wait for it
    n: float = 0.0
    skipped: int = 0

    @cached_property
    def first_step(self) -> float:
        """Up to this count a learner has nothing of its own to act on."""
        return self.options.schedule.locate(0)[1]

    @property
    def alone(self) -> Rule:
        return first_rule(self.options, self.reader)

    def take(
        self, names: list[Hashable], codes: Array, reader: Reader, rows: Rows, answers: Answers
    ) -> None:
        """Act on and learn the rows, whose keys are `names[codes]`: all of them, or none."""
        absent = rows.missing
        rows = replace(rows, w=np.where(absent, 0, rows.w))
        learnt = rows.w > 0
        fed = np.array([self.heads.get(name, NEW).fed for name in names], int)
        rank = fed[codes] + earlier(codes, learnt)
        own, early = np.zeros(len(rows), bool), np.flatnonzero(rank < MOST_ROWS)
        own[rank >= MOST_ROWS] = True
        with self._all_or_nothing(names):
            self.reader = reader
            while len(early):
                index, early = np.split(early, [self._until_due(early[:BLOCK], learnt, rank)])
                own[index] = self._early(names, codes[index], rank[index], index, rows, answers)
                if self.fed >= self.shared.due[0] or self._repeats >= self.shared.due[1]:
                    waiting, self.waiting = bytes(self.waiting), bytearray()
                    self.shared = self.shared.refreshed(waiting, reader, self.heads, self.fed)
            # A key's own learner owes nothing to the other keys, so it takes its rows in one go.
            later = np.flatnonzero(own)
            for part in split(codes[later]):
                index = later[part]
                learner = self.learners[names[codes[index[0]]]]
                found = learner.take(reader, rows[index], answers.act, answers.expected)
                answers.parts.append((index, *found))
            self.n, self.skipped = self.n + float(rows.w.sum()), self.skipped + int(absent.sum())

    def predict(self, names: list[Hashable], codes: Array, rows: Rows, answers: Answers) -> None:
        rows = replace(rows, w=np.zeros(len(rows)))
        own = np.array([name in self.learners for name in names], bool)[codes]
        later, early = np.flatnonzero(own), np.flatnonzero(~own)
        for part in split(codes[later]):
            index = later[part]
            answers.by_rule(index, self.learners[names[codes[index[0]]]].rule, rows[index])
        for start in range(0, len(early), BLOCK):
            index = early[start : start + BLOCK]
            keys, group = np.unique(codes[index], return_inverse=True)
            heads = [self.heads.get(names[code], NEW) for code in keys.tolist()]
            rank = np.array([head.fed for head in heads])[group]
            self._young(heads, group, rank, index, rows[index], answers)

    def grown(self, data: bytes, alike: bool) -> Learner:
        """A key's own learner, from its packed rows. If `alike`, it starts from the other keys."""
        options, common = self.options, self.shared.common
        if alike and common is not None and common.horizon > self.first_step:
            options = starting(options, common)
        learner = Learner.of(options)
        learner.take(self.reader, self.reader.unpacked(data), act=False)
        return learner

    def prior(self, key: Hashable) -> Prior | None:
        if key in self.learners:
            return self.learners[key].prior
        common, head = self.shared.common, self.heads.get(key, NEW)
        if common is None or not (head.n < common.horizon or common.horizon > self.first_step):
            return self.options.method.initial
        return common.prior_of(young.beliefs([head], common, self.shared.epoch, self.reader)[0])

    @property
    def _repeats(self) -> int:
        return self.fed - len(self.heads)

    def _until_due(self, index: Array, learnt: Array, rank: Array) -> int:
        """How many of these rows come before the common model is next refreshed."""
        fed, (rows_due, repeats_due) = learnt[index], self.shared.due
        by_rows = fed.cumsum().searchsorted(rows_due - self.fed)
        by_repeats = (fed & (rank[index] > 0)).cumsum().searchsorted(repeats_due - self._repeats)
        return min(int(min(by_rows, by_repeats)) + 1, len(index))

    def _early(
        self,
        names: list[Hashable],
        codes: Array,
        rank: Array,
        index: Array,
        table: Rows,
        answers: Answers,
    ) -> Array:
        """Take rows that are among their keys' first. Returns which are for a key's own learner."""
        rows, (keys, group) = table[index], np.unique(codes, return_inverse=True)
        names = [names[code] for code in keys.tolist()]
        grown = np.array([name in self.learners for name in names])
        heads, own = [self.heads.get(name, NEW) for name in names], grown[group]
        beliefs, leaving = {}, {}
        if not grown.all():
            kept, at = np.flatnonzero(~grown).tolist(), np.flatnonzero(~own)
            part, among = rows[at], (np.cumsum(~grown) - 1)[group[at]]
            held, own[at], left = self._young(
                [heads[i] for i in kept], among, rank[at], index[at], part, answers
            )
            beliefs = dict(zip(kept, held, strict=True))
            leaving = {kept[i]: why for i, why in left.items()}
        learnt = np.flatnonzero(rows.w > 0)
        self.waiting += rows[learnt].table().tobytes()
        self.fed += len(learnt)
        size, epoch = self.reader.row_bytes, self.shared.epoch
        for i, data, n in young.dealt(rows[learnt], group[learnt], [head.n for head in heads]):
            name, head = names[i], heads[i]
            fed, data, belief = head.fed + len(data) // size, head.rows + data, beliefs.get(i, b"")
            if i in leaving:
                count, alike = leaving[i]
                self.learners[name] = self.grown(data[: count * size], alike)
            if name in self.learners:
                data, belief = data[: young.ROWS_A_KEY * size], b""
            self.heads[name] = FirstRows(data, fed, n, epoch, belief)
        return own

    def _young(
        self,
        heads: list[FirstRows],
        group: Array,
        rank: Array,
        index: Array,
        rows: Rows,
        answers: Answers,
    ) -> tuple[list[bytes], Array, dict[int, tuple[int, bool]]]:
        """Decide the rows of keys that have no learner, each up to where it should have one.

        Returns the keys' new beliefs, which rows lie past that point, and for each key that has
        reached it, its count there and whether it is still like the rest.
        """
        common, held = self.shared.common, [b""] * len(heads)
        before = young.counts([head.n for head in heads], group, rank, rows.w)
        horizon, served, refuted = 0.0, np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        if common is not None:
            beliefs = young.beliefs(heads, common, self.shared.epoch, self.reader)
            posterior, served, refuted = common.follow(beliefs, group, rank, rows)
            held, horizon = [belief.tobytes() for belief in beliefs], common.horizon
            served &= (before < horizon) | (horizon > self.first_step)
        after = before + rows.w
        # The detector, a half-life and a dependence act only in a key's own learner.
        ripe = refuted | (after >= min(horizon, self.options.half_life or horizon))
        ripe |= self.options.dependence not in (None, "auto")
        leaves = (rows.w > 0) & (ripe & (after > self.first_step) | (rank + 1 >= MOST_ROWS))
        past, leaving = np.zeros(len(rows), bool), {}
        if leaves.any():
            past = earlier(group, leaves) > 0
            for i in np.flatnonzero(leaves & ~past).tolist():
                leaving[int(group[i])] = int(rank[i]) + 1, not refuted[i]
        if answers.act:
            if common is not None and (by_belief := served & ~past).any():
                part = rows[by_belief]
                belief = posterior[:, by_belief], common.base.believed(part)[1]
                answers.by_rule(index[by_belief], common.rule, part, belief)
            if (alone := ~served & ~past).any():
                self._alone(heads, group, np.flatnonzero(alone), index, rows, answers)
        return held, past, leaving

    def _alone(
        self,
        heads: list[FirstRows],
        group: Array,
        chosen: Array,
        index: Array,
        rows: Rows,
        answers: Answers,
    ) -> None:
        """Decide the chosen rows as their keys' own learners would, before a first step."""
        rule = self.alone
        # A row's own estimate needs no earlier rows. A gap in it does, and so does a free scale.
        needy = (rows.missing | np.isnan(rows.columns).any(axis=1))[chosen] | rule.needs_scale(
            answers.expected
        )
        needy &= rule.prior is None and rule.opening is not None
        if not needy.all():
            answers.by_rule(index[chosen[~needy]], rule, rows[chosen[~needy]])
        members = {int(group[part[0]]): part for part in split(group)} if needy.any() else {}
        for i in chosen[needy].tolist():
            own = members[int(group[i])]
            data = heads[group[i]].rows + rows[own[(own < i) & (rows.w[own] > 0)]].table().tobytes()
            own_rule = first_rule(self.options, self.reader, self.reader.unpacked(data) or None)
            if not data and rows[[i]].missing[0] and self.shared.learner.steps:
                own_rule = self.shared.learner.rule  # with nothing of its own, it is like any key
            answers.by_rule(index[[i]], own_rule, rows[[i]])

    @contextmanager
    def _all_or_nothing(self, names: list[Hashable]) -> Iterator[None]:
        fields, waiting = dict(vars(self)), len(self.waiting)
        heads = [self.heads.get(name) for name in names]
        states = {n: self.learners[n].__getstate__() for n in names if n in self.learners}
        try:
            yield
        except BaseException:
            vars(self).update(fields)
            del self.waiting[waiting:]
            for name, head in zip(names, heads, strict=True):
                if head is None:
                    self.heads.pop(name, None)
                else:
                    self.heads[name] = head
                if name in states:
                    self.learners[name].__setstate__(states[name])
                else:
                    self.learners.pop(name, None)
            raise


def starting(options: Options, common: Common) -> Options:
    """With the shared prior as the start, counted as the rows that it is worth to one key."""
    if type(options.method) is not Hathaway or options.method.initial is not None:
        return options
    rows = min(1 / common.correlation, MOST_START_ROWS)
    method = options.method.model_copy(update={"start": common.prior, "start_rows": rows})
    return options.model_copy(update={"method": method})
