"""The linear algebra of many normal atoms at once: A atoms, m rows, d columns."""

import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ...data import EPSILON, Array, Rows

BLOCK = 2**16  # elements of working memory, so that it stays in the cache
NEAR = 1e4  # standard deviations; from further off, subtracting first keeps the digits
WIDE = 48  # columns; in more, the work is in the matrix products, and a loop over atoms is free
MOST_EXPANDED = 2**23  # elements in the rows' table of products


def split(theta: Array) -> tuple[Array, Array]:
    d = math.isqrt(theta.shape[-1])
    return theta[..., :d], theta[..., d:].reshape(*theta.shape[:-1], d, d)


def join(mean: Array, cov: Array) -> Array:
    return np.concatenate([mean, cov.reshape(*mean.shape[:-1], mean.shape[-1] ** 2)], axis=-1)


def idle(mean: Array, cov: Array) -> Array:
    """The columns that are alike in every atom and tied to no other column."""
    d = mean.shape[-1]
    mean, cov = mean.reshape(-1, d), cov.reshape(-1, d, d)
    if not (apart := ((cov != 0).sum(axis=-1) == 1).all(axis=0)).any():
        return apart
    alike = np.isclose(mean, mean[0], 1e-14, 0) & np.isclose(cov, cov[0], 1e-14, 0).all(axis=-1)
    return apart & alike.all(axis=0)


def log_kernel(mean: Array, cov: Array, rows: Rows) -> Array:
    whiten, precision, height = factors(cov)
    if (expansion := _expansion(mean, cov, rows)) is not None:
        offset, products = expansion
        i, j = _pairs(mean.shape[1])
        linear = (precision @ offset[..., None])[..., 0]
        constant = height - 0.5 * np.vecdot(linear, offset)
        square = precision[:, i, j] * np.where(i == j, -0.5, -1.0)
        return np.hstack([constant[:, None], linear, square]) @ products
    out, centre = np.empty((len(mean), len(rows))), mean[0]
    shift = whiten @ (mean - centre)[..., None]
    if np.abs(shift).max() < NEAR and not rows.gapped:
        if len(centre) > WIDE:  # atoms that share a covariance then share nearly all the work
            gap = (rows.x - centre).T
            for start, stop in pairwise([*np.flatnonzero(_changes(cov)), len(cov)]):
                z = whiten[start] @ gap - shift[start]
                apart = shift[start:stop, :, 0] - shift[start, :, 0]
                out[start:stop] = apart @ z - np.einsum("dm,dm->m", z, z) / 2
                out[start:stop] += (height[start] - np.vecdot(apart, apart) / 2)[:, None]
            return out
        # About one centre, many atoms take one matrix product.
        x, size = np.empty((len(centre) + 1, len(rows))), max(1, 4 * BLOCK // (rows.x.size or 1))
        x[-1] = 1
        np.subtract(rows.x.T, centre[:, None], out=x[:-1])
        affine = np.concatenate([whiten, -shift], axis=-1)
        for atoms in (slice(a, a + size) for a in range(0, len(mean), size)):
            z = (affine[atoms].reshape(-1, len(x)) @ x).reshape(*shift[atoms].shape[:2], len(rows))
            np.einsum("adm,adm->am", z, z, out=out[atoms])
        out *= -0.5
        out += height[:, None]
        return out
    for atoms, index, gap, _, hidden in _gaps(mean, cov, rows):
        z = whiten[atoms] @ gap
        out[atoms, index] = height[atoms, None] + hidden - 0.5 * np.einsum("adm,adm->am", z, z)
    return out


def sums(mean: Array, cov: Array, rows: Rows, resp: Array) -> Array:
    """Σ r (x − μ) and Σ r (x − μ)(x − μ)ᵀ, with missing columns at their expectations."""
    d = mean.shape[1]
    first, second = np.zeros(mean.shape), np.zeros(cov.shape)
    if (expansion := _expansion(mean, cov, rows)) is not None:
        offset, products = expansion
        i, j = _pairs(d)
        raw = resp @ products.T
        second[:, i, j] = second[:, j, i] = raw[:, 1 + d :]
        first = raw[:, 1 : 1 + d] - raw[:, :1] * offset
        cross = (first + raw[:, :1] * offset / 2)[..., None] * offset[:, None]
        second -= cross + cross.mT
        second[:, i[i == j], i[i == j]] += 1e-14 * np.abs(raw[:, 1 + d :][:, i == j])  # rounding
        return join(first, second)
    if d > WIDE and not rows.gapped:  # few rows are then shared between atoms
        for a, own in enumerate(np.abs(resp) > EPSILON * np.abs(resp).max(axis=0)):
            gap = rows.x[own] - mean[a]
            first[a], second[a] = resp[a, own] @ gap, (gap.T * resp[a, own]) @ gap
        return join(first, (second + second.mT) / 2)
    for atoms, index, gap, unseen, _ in _gaps(mean, cov, rows):
        weighted = gap * resp[atoms, None, index]
        first[atoms] += weighted.sum(axis=-1)
        second[atoms] += weighted @ gap.mT
        if unseen is not None:
            columns, conditional = unseen
            cells = (columns[:, :, None] * d + columns[:, None, :]).ravel()
            terms = conditional * resp[atoms, index, None, None]
            for total, term in zip(second[atoms], terms, strict=True):
                total += np.bincount(cells, term.ravel(), d * d).reshape(d, d)
    return join(first, (second + second.mT) / 2)


def scorer(mean: Array, cov: Array) -> tuple[Callable[[Any, float], Array], float]:
    """`log_kernel` for one complete row, in the fewest NumPy calls, less its greatest value."""
    (k, d), (whiten, _, height) = mean.shape, factors(cov)
    whiten, top = whiten * ~idle(mean, cov), float(height.max())
    # A last score that is always 1 carries the heights.
    dot = np.vstack([whiten.reshape(-1, d), np.zeros(d)]).dot
    shift = np.append(whiten @ mean[..., None], -1.0)
    total = np.column_stack([np.repeat(np.eye(k), d, axis=1) / -2, height - top]).dot

    def score(x: Any, known: float) -> Array:
        z = dot(x)
        z -= shift
        return total(z * z)

    def careful(x: Any, known: float) -> Array:
        z = np.vecdot(whiten, (x - mean)[:, None])
        return height - top - np.vecdot(z, z) / 2

    return careful if np.abs(shift).max() > NEAR or k * k * d > 20_000 else score, top


def factors(cov: Array) -> tuple[Array, Array, Array]:
    """For each Σ: L⁻¹ where LLᵀ = Σ, then Σ⁻¹, then −½ log |Σ|."""
    d = cov.shape[-1]
    whiten, precision, height = _factors(cov.tobytes(), d)
    return whiten.reshape(cov.shape), precision.reshape(cov.shape), height.reshape(cov.shape[:-2])


@lru_cache(maxsize=2)  # an M-step, its E-step and the next M-step all need the same ones
def _factors(data: bytes, d: int) -> tuple[Array, Array, Array]:
    cov = np.frombuffer(data).reshape(-1, d, d)
    new = _changes(cov)  # many are shared
    cov, index = cov[new], np.cumsum(new) - 1
    root = np.linalg.cholesky(cov)
    sd = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    height = -np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    whiten = np.linalg.inv(root / sd[..., None]) / sd[:, None]
    return whiten[index], (whiten.mT @ whiten)[index], height[index]


def _changes(cov: Array) -> Array:
    """Which covariances differ from the one before."""
    return np.concatenate([[True], (cov[1:] != cov[:-1]).any(axis=(1, 2))])


@cache
def _pairs(d: int) -> tuple[Array, ...]:
    return np.triu_indices(d)


def _expansion(mean: Array, cov: Array, rows: Rows) -> tuple[Array, Array] | None:
    """The atoms' offsets and the rows' products (1, x, xᵢxⱼ), both about the rows' centre.

    With these a pass is one matrix product. It pays on rows that are used again, and it is exact
    enough while no atom lies very many of its standard deviations from the centre.
    """
    m, d = rows.x.shape
    if "reused" not in rows.memo or not 0 < m * d * d <= 2 * MOST_EXPANDED or len(mean) < d / 8:
        return None
    if "products" not in rows.memo:
        few = np.sort(rows.x[:: m // 64 + 1], axis=0)
        centre = few[len(few) // 2]
        z = np.subtract(rows.x.T, centre[:, None], order="C")
        i, j = _pairs(d)
        products = None if np.isnan(z).any() else np.empty((1 + d + len(i), m))
        if products is not None:
            products[0], products[1 : 1 + d] = 1, z
            for a, start in enumerate(1 + d + np.flatnonzero(i == j)):
                np.multiply(z[a], z[a:], out=products[start : start + d - a])
        rows.memo["products"] = centre, products
    centre, products = rows.memo["products"]
    offset = mean - centre
    if products is None or np.any(offset**2 > 1e5 * np.diagonal(cov, axis1=1, axis2=2)):
        return None
    return offset, products


def _gaps(mean: Array, cov: Array, rows: Rows) -> Iterator[tuple[slice, Any, Array, Any, Any]]:
    """Blocks of x − μ as (atoms, d, rows), with missing columns at their conditional means.

    With each come the missing columns and their conditional covariances, and what leaving them
    out adds to the log density.
    """
    if "patterns" not in rows.memo:
        rows.memo["patterns"] = _patterns(rows.x)
    d, precision = mean.shape[1], factors(cov)[1]
    for index, x, columns, pattern in rows.memo["patterns"]:
        size = max(1, BLOCK // (x.size or 1))
        for atoms in (slice(a, a + size) for a in range(0, len(mean), size)):
            gap = x - mean[atoms, :, None]
            if columns is None:
                yield atoms, index, gap, None, 0.0
                continue
            cells = columns[..., None] * d + columns[:, None]
            block = precision[atoms].reshape(-1, d * d)[:, cells]
            conditional = np.linalg.inv(block)[:, pattern]
            unseen, row = columns[pattern], np.arange(len(pattern))[:, None]
            gap[:, unseen, row] = 0
            pull = (precision[atoms] @ gap)[:, unseen, row]
            gap[:, unseen, row] = -np.vecdot(conditional, pull[..., None, :])
            hidden = -0.5 * np.linalg.slogdet(block)[1][:, pattern]
            yield atoms, index, gap, (unseen, conditional), hidden


def _patterns(x: Array) -> list[tuple[Any, Array, Array | None, Array | None]]:
    """Rows grouped by how many columns they miss: (index, xᵀ, patterns, each row's pattern)."""
    missing = np.isnan(x)
    if not missing.any():
        return [(slice(None), np.ascontiguousarray(x.T), None, None)]
    groups, absent = [], missing.sum(axis=1)
    for q in np.unique(absent):
        index = np.flatnonzero(absent == q)
        columns = pattern = None
        if q:
            listed = np.nonzero(missing[index])[1].reshape(-1, q)
            columns, pattern = np.unique(listed, axis=0, return_inverse=True)
        groups.append((index, np.ascontiguousarray(x[index].T), columns, pattern))
    return groups
