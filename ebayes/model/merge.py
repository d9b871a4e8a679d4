"""One model from several, or from all that one has set aside."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data import MAX_DIMENSION, Array, Rows, Settings
from ..decision import Reader, Rule
from ..families import Family
from ..methods import Hathaway
from ..prior import Prior
from ..summary import Sample
from .model import Model, Options, Shard, joined

MAY_DIFFER = ("seed", "detector", "family")  # the family is compared as the rows have settled it


def check_alike(a: Options, b: Options) -> None:
    for name, value in a:
        other = getattr(b, name)
        if name not in MAY_DIFFER and not _same(_unstarted(value), _unstarted(other)):
            raise ValueError(f"learners of different {name} cannot merge: {value!r} and {other!r}")


def pooled(options: Options, models: Sequence[Model], n: float) -> Model:
    """After a step on all their rows, n in all. Atoms keep the ids of the first that has any."""
    reader = _common_reader([model.reader for model in models])
    blank = Model.of(options).reading(options, reader, Rows.of(np.empty(0)))
    models = [model for model in models if model.parts()]
    if not models:
        return blank
    models = [_aligned(options, model, reader, models) for model in models]
    parts = [part for model in models for part in model.parts()]
    leader = next((model for model in models if model.steps), blank)
    rng = np.random.default_rng(options.seed)
    start = replace(
        blank,
        steps=leader.steps[-1:],  # only to name the atoms
        next_id=leader.next_id,
        batches=sum(model.batches for model in models),
    )
    model = replace(start, summary=joined(parts, rng).summary).stepping(options, n, True)
    if isinstance(model.summary, Sample) and model.summary.correction and len(parts) > 1:
        # The parts' own fits were a rough guide to thinning. This one brings in every row.
        summary = joined(parts, rng, model.best if model.j else None).summary
        model = replace(start, summary=summary, fits=model.fits).stepping(options, n, True)
    return replace(model, steps=model.steps[-1:] if model.j else (), since=n)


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


def _aligned(options: Options, model: Model, reader: Reader, all_: Sequence[Model]) -> Model:
    """With the reader's columns, in its order. What it lacks is missing from its rows."""
    own, columns = model.reader.columns, reader.columns
    if own is None or columns is None or own == columns:
        return model
    if lacking := [name for name in columns if name not in own]:
        x = np.array([[0.0] * len(own) + [_typical(name, all_) for name in lacking]])
        own = (*own, *lacking)
        model = model.reading(options, replace(reader, columns=own), Rows.of(x))
    order, family = np.array([own.index(name) for name in columns]), model.family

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

    candidates, aside = model.fits, model.aside
    return replace(
        model,
        rule=Rule(None, options.loss, reader),
        summary=model.summary and sorted_(model.summary),
        fits=candidates and replace(candidates, theta=family.reordered(candidates.theta, order)),
        steps=tuple(replace(s, best=moved(s.best), prior=moved(s.prior)) for s in model.steps[-1:]),
        aside=aside and Shard(sorted_(aside.summary), aside.guide and moved(aside.guide)),
    )


def _typical(name: object, models: Sequence[Model]) -> float:
    """A column's median, among the rows that have it."""
    values: list[Array] = [
        part.summary.points().x[:, columns.index(name)]
        for model in models
        if name in (columns := model.reader.columns or ())
        for part in model.parts()
    ]
    seen = np.concatenate([[], *values])
    seen = seen[~np.isnan(seen)]
    return float(np.median(seen)) if len(seen) else 0.0
