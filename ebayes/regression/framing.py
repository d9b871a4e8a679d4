"""What a search starts from: where the rows lie, and how far a history is to be believed."""

import math
from dataclasses import replace

import numpy as np

from ..data import TINY, Array, Rows
from ..dependence.level import positions
from ..families import Family
from ..families.base import ARRAYS
from ..inference import log_likelihoods
from ..prior import Prior
from .history import Baseline, credible
from .laws import LAWS, Law
from .likelihood import Frame, Problem

# In log-likelihood: the price of the rows' mean factor on the variance of θ. Noisy rows cannot tell
# a width, which would otherwise run away just where it decides most. benchmarks/features.py tune
RESTRAINT = 1.0
WILD = 0.1  # rows
WORTHS = 3.0 ** np.arange(-5, 7)  # in rows
JUDGED = 2048  # rows, on which a worth is chosen


def problem_of(law: Law | None, atoms: Prior | None, rows: Rows, w: Array, grain: float) -> Problem:
    """With no design yet. `grain` is the rows' resolution."""
    x, known = rows.x, rows.each_known
    logs = [] if atoms is None else [log_likelihoods(atoms, rows, whole=True)]
    base: Array | float
    if law is None:
        frame, base = Frame(0.0, 1.0, 1.0, 1.0, 0.0), 0.0
        logs.append(np.full((1, len(w)), -np.inf))
    else:
        free = slice(None) if atoms is None else _off_spikes(atoms, rows)
        frame, base = _frame(law, x[free], known[free], w[free], grain), law.log_base(x, known)
        logs.append(frame.log_wild(law, x, known)[None])
    restraint = RESTRAINT / w.sum() if law and not law.free else 0.0
    others = np.concatenate(logs) - base
    return Problem(law, frame, x, known, w, np.empty((0, len(w))), others, restraint)


def _off_spikes(atoms: Prior, rows: Rows) -> Array | slice:
    family = atoms.family
    on = np.isin(rows.x, family.centre(atoms.theta, 1.0)) | (rows.x == family.support[0])
    return slice(None) if (on := on & family.can_spike(rows.x)).all() else ~on


def _frame(law: Law, x: Array, known: Array, w: Array, resolution: float) -> Frame:
    """From the rows that are not wild."""
    t, bounded = law.own(x, known)[0], law.link.unit < math.inf
    some = np.sort(t[:: len(t) // 1024 + 1])
    low, high = some[[len(some) // 5, -1 - len(some) // 5]]
    reach = max(8 * (high - low) or some[-1] - some[0], 6.0 * law.counts)
    w = w * ((t >= low - reach) & (t <= high + reach))
    n, centre = w.sum(), float(w @ t / w.sum())
    spread = math.sqrt(w @ np.square((t - centre) * (w > 0)) / n)
    if bounded:
        mean = np.array([w @ x]), np.array([w @ known if law.counts else n])
        centre = law.own(*mean)[0].item() if law.counts else math.log(mean[0].item() / n + TINY)
    noise = np.sort(np.ravel(law.noise(known[:: len(t) // 256 + 1], law.mean(np.array(centre)))))
    sharp, usual = np.sqrt(noise[[len(noise) // 10, len(noise) // 2]])
    spread = max(spread, usual, resolution * (not bounded)) or 1e-9 * (abs(centre) or 1.0)
    spread, narrowest = min(spread, 1.5) if bounded else spread, 0.4 * resolution * (not bounded)
    narrowest = max(
        min(sharp, spread) / 100, narrowest * law.free, spread * (1e-4 if bounded else 1e-7)
    )
    return Frame(centre, spread, narrowest, 4.0 if bounded else 30 * spread, WILD / (n + 1))


def bare_baseline(family: Family, law: Law | None, rows: Rows, frame: Frame) -> Baseline:
    """With no effects. A row whose noise may be wild enters a history as a merely far one."""
    y = positions(family, rows[:: len(rows) // 1024 + 1])
    y = np.where(np.isnan(y).all(axis=0), 0, y)
    low, middle, high = (
        np.nanquantile(y, [0.02, 0.5, 0.98], axis=0) if law is None or law.free else (y[0],) * 3
    )
    reach = np.where((high > low) & (not family.discrete), 3 * (high - low), np.inf)
    centre = middle if law is None else np.array([frame.centre])
    return Baseline(family, centre, np.array([low - reach, high + reach]))


def with_worths(baseline: Baseline, rows: Rows, inputs: Array, w: Array, width: float) -> Baseline:
    """For each history, the worths at which its credibility estimates predict best.

    The two quick decays share one, and so do the two slow ones.
    """
    some, law = slice(None, None, len(rows) // JUDGED + 1), LAWS.get(type(baseline.family))
    rows, w, usual = rows[some], w[some], baseline.usual(inputs[some])
    assert rows.history is not None
    y = positions(baseline.family, rows).clip(*baseline.fences)
    scale = np.nan_to_num(np.square(y - usual)).mean(axis=0) + TINY
    one, history = law.weight(rows.typical_known() or 1.0) if law else 1.0, rows.history[:, :, 1::2]
    usual, gains = usual[:, None, None], []
    for worth in one * WORTHS:
        estimates = credible(history, usual, baseline.doubts(usual, worth))
        if law is None:
            each = -np.nan_to_num(np.square(y[:, None, None] - estimates) / scale).sum(axis=-1)
        else:
            x, known = (
                v[:, None, None] for v in (rows.x if law.counts else y[:, 0], rows.each_known)
            )
            each = law.log_density(ARRAYS, x, known, law.mean(law.place(estimates[..., 0])), width)
        gains.append(np.tensordot(w, each, 1))
    return replace(baseline, worths=one * WORTHS[np.argmax(gains, axis=0)].repeat(2, axis=1))
