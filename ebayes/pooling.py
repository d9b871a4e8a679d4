"""One memory from several, or from all that one has set aside."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .families import Family
from .memory import Memory, Options, Part, joined
from .prior import Prior
from .reader import Reader
from .rows import Rows
from .rule import Rule
from .settings import MAX_DIMENSION, Array, Settings
from .step import Hathaway
from .summary import Sample

MAY_DIFFER = ("seed", "detector", "family")  # the family is compared as the rows have settled it


def check_alike(a: Options, b: Options) -> None:
    for name, value in a:
        other = getattr(b, name)
        if name not in MAY_DIFFER and not _same(_unstarted(value), _unstarted(other)):
            raise ValueError(f"learners of different {name} cannot merge: {value!r} and {other!r}")


def pooled(options: Options, memories: Sequence[Memory], n: float) -> Memory:
    """After a step on all their rows, n in all. Atoms keep the ids of the first that has any."""
    reader = _common_reader([memory.reader for memory in memories])
    blank = Memory.of(options).reading(options, reader, Rows.of(np.empty(0)))
    memories = [memory for memory in memories if memory.parts()]
    if not memories:
        return blank
    memories = [_aligned(options, memory, reader, memories) for memory in memories]
    parts = [part for memory in memories for part in memory.parts()]
    leader = next((memory for memory in memories if memory.steps), blank)
    rng = np.random.default_rng(options.seed)
    start = replace(
        blank,
        steps=leader.steps[-1:],  # only to name the atoms
        next_id=leader.next_id,
        batches=sum(memory.batches for memory in memories),
    )
    memory = replace(start, summary=joined(parts, rng).summary).stepping(options, n, True)
    if isinstance(memory.summary, Sample) and memory.summary.correction and len(parts) > 1:
        # The parts' own fits were a rough guide to thinning. This one brings in every row.
        summary = joined(parts, rng, memory.best if memory.j else None).summary
        memory = replace(start, summary=summary, pool=memory.pool).stepping(options, n, True)
    return replace(memory, steps=memory.steps[-1:] if memory.j else (), since=n)


def _unstarted(setting: Any) -> Any:
    """A starting prior fades, so learners may differ in it. The first one's is kept."""
    if not isinstance(setting, Hathaway):
        return setting
    return setting.model_copy(update={"start": None, "start_rows": 1.0})


def _same(a: Any, b: Any) -> bool:
    """Equality that reaches the arrays inside settings."""
    if isinstance(a, Settings) and not isinstance(a, Family):
        return type(a) is type(b) and _same(dict(a), dict(b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    arrays = isinstance(a, np.ndarray) or isinstance(b, np.ndarray)
    return np.array_equal(a, b) if arrays else bool(a == b)


def _common_reader(readers: Sequence[Reader]) -> Reader:
    families = [reader.family for reader in readers if reader.family is not None]
    for family in families:
        if family != families[0]:
            raise ValueError(
                f"learners of different family cannot merge: {families[0]!r} and {family!r}"
            )
    settled = [reader for reader in readers if reader.dimension is not None]
    if not settled:
        return Reader(families[0] if families else None)
    columns = tuple(dict.fromkeys(name for reader in settled for name in reader.columns or ()))
    dimension = len(columns) or settled[0].dimension
    for reader in settled:
        grows = reader.columns is not None and families[0].columns is None
        if reader.dimension != dimension and not grows:
            shown = [reader.columns or reader.dimension for reader in settled]
            raise ValueError(f"learners of different columns cannot merge: {shown}")
    if len(columns) > MAX_DIMENSION:
        raise ValueError(f"rows may have at most {MAX_DIMENSION} columns, not {len(columns)}")
    return Reader(families[0], dimension, columns or None)


def _aligned(options: Options, memory: Memory, reader: Reader, all_: Sequence[Memory]) -> Memory:
    """With the reader's columns, in its order. What it lacks is missing from its rows."""
    own, columns = memory.reader.columns, reader.columns
    if own is None or columns is None or own == columns:
        return memory
    if lacking := [name for name in columns if name not in own]:
        x = np.array([[0.0] * len(own) + [_typical(name, all_) for name in lacking]])
        own = (*own, *lacking)
        memory = memory.reading(options, replace(reader, columns=own), Rows.of(x))
    order, family = np.array([own.index(name) for name in columns]), memory.family

    def moved(prior: Prior) -> Prior:
        return Prior.of(family, prior.weights, family.reordered(prior.theta, order), prior.ids)

    def sorted_(sample: object) -> Sample:
        assert isinstance(sample, Sample)
        rows, held = sample.rows, sample.correction
        held = held and held._replace(
            guide=moved(held.guide), sums=family.reordered(held.sums, order)
        )
        return Sample(
            Rows(np.ascontiguousarray(rows.x[:, order]), rows.w, rows.known), sample.noise, held
        )

    pool, aside = memory.pool, memory.aside
    return replace(
        memory,
        rule=Rule(None, options.loss, reader),
        summary=memory.summary and sorted_(memory.summary),
        pool=pool and replace(pool, theta=family.reordered(pool.theta, order)),
        steps=tuple(
            replace(s, best=moved(s.best), prior=moved(s.prior)) for s in memory.steps[-1:]
        ),
        aside=aside and Part(sorted_(aside.summary), aside.guide and moved(aside.guide)),
    )


def _typical(name: object, memories: Sequence[Memory]) -> float:
    """A column's median, among the rows that have it."""
    values: list[Array] = [
        part.summary.points().x[:, columns.index(name)]
        for memory in memories
        if name in (columns := memory.reader.columns or ())
        for part in memory.parts()
    ]
    seen = np.concatenate([[], *values])
    seen = seen[~np.isnan(seen)]
    return float(np.median(seen)) if len(seen) else 0.0
