"""One model from several, or from all that one has set aside."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import MAX_DIMENSION, Array, Rows
from ..decision import Reader
from ..decision.features import united
from ..families import Extensible
from ..fitting import Fits
from . import sampling
from .cases import featureless, pooled
from .labelled import labelled
from .model import Model
from .options import Options
from .shards import joined


def merged(options: Options, models: Sequence[Model], n: float) -> Model:
    """After a step on all their rows, n in all. Atoms keep the ids of the first that has any."""
    reader = _common_reader([model.reader for model in models])
    features = united([model.reader.features for model in models])
    reader = replace(reader, frequencies=options.frequencies, features=features)
    models = sampling.on_one_scale(models)
    blank = Model.of(options).reading(options, reader, Rows.of(np.empty(0)))
    if not (models := [model for model in models if model.shards()]):
        return blank
    models = [_aligned(model, reader, models) for model in models]
    shards = [shard for model in models for shard in model.shards()]
    leader = next((model for model in models if model.steps), blank)
    rng, batches = np.random.default_rng(options.seed), sum(model.batches for model in models)
    # The leader's last step is there only to name the atoms.
    start = replace(blank, steps=leader.steps[-1:], next_id=leader.next_id, batches=batches)
    every = [(model.cases, model.reader.features) for model in models if model.cases.rows]
    if every:
        plain = (shard for model in models if not model.cases.rows for shard in model.shards())
        every += [(featureless(shard.summary), ()) for shard in plain]
    cases = pooled(blank.family, every, features)
    start = replace(start, totals=models[0].totals, cases=cases)
    summary, rough = joined(shards, rng)
    model = replace(start, summary=summary).stepping(options, n, ordered=False)
    if len(shards) > 1 and model.j:
        if summary.guided:  # their own fits were a rough guide. This one brings in every row
            summary = joined(shards, rng, model.best).summary
            if rough and rough.family.multivariate:
                summary = labelled(shards, summary.as_sample(), rough)
        fits = model.fits
        if fits and rough:  # they may have kept apart groups that a fresh search runs together
            fits = Fits.join([fits, Fits.of(rough.weights, rough.theta, 0.0)])
        model = replace(start, summary=summary, fits=fits).stepping(options, n, ordered=False)
    return replace(model, steps=model.steps[-1:] if model.j else (), since=n)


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
        grows = reader.columns is not None and bool(families[0].ability(Extensible))
        if reader.dimension != dimension and not grows:
            shown = [reader.columns or reader.dimension for reader in settled]
            raise ValueError(f"learners of different columns cannot merge: {shown}")
    if len(columns) > MAX_DIMENSION:
        raise ValueError(f"rows may have at most {MAX_DIMENSION} columns, not {len(columns)}")
    return Reader(families[0], dimension, columns or None)


def _aligned(model: Model, reader: Reader, every: Sequence[Model]) -> Model:
    """With the reader's columns, in its order. What it lacks is missing from its rows."""
    own, columns = model.reader.columns, reader.columns
    if own is None or columns is None or own == columns:
        return model
    lacking = [name for name in columns if name not in own]
    order = np.array([(*own, *lacking).index(name) for name in columns])
    return model.with_columns(np.array([_typical(name, every) for name in lacking]), order)


def _typical(name: object, models: Sequence[Model]) -> float:
    """A column's median, among the rows that have it."""
    values: list[Array] = [
        shard.summary.points().x[:, columns.index(name)]
        for model in models
        if name in (columns := model.reader.columns or ())
        for shard in model.shards()
    ]
    seen = np.concatenate([[], *values])
    seen = seen[~np.isnan(seen)]
    return float(np.median(seen)) if len(seen) else 0.0
