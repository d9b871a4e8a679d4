"""Many groups far apart, where the noise is unknown.

One wide atom covers them about as well as two, so no split leads to them. The distances between
rows show them as soon as each has a few rows, and Ward's clustering then gives EM a start.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.cluster import hierarchy
lazy from scipy.spatial import distance

from ...data import TINY, Array, midpoints
from ...fitting import Allocation, Fits, single, started
from ...summary import Histogram
from .search import Search

PROBES, PLAIN = 16, 10  # rows that are looked at, and how many of them must lie in a clump
LEAST_ROWS = 3  # of a clump; about one probe in five then finds one by chance
EVEN = 3.0  # the squares between the halves of an even spread of rows, over those within
APART = 4.0  # root mean square radii between groups; slices of an even spread are √12 apart
FARTHEST = 100.0  # in the range of the bulk; an outlier must not take the digits
POINTS = 2000  # that are clustered: ten for each of the most atoms allowed


def groups(search: Search, order: int, most: int) -> Fits | None:
    """Fits with an atom for each group, if the rows show several times `order` of them."""
    data, problem = search.data, search.problem
    # Copies of one value are no group, unless rounding has made them.
    cells = (
        data.empirical.histogram if np.any(data.empirical.resolution) else data.empirical.distinct
    )
    if cells is not None:  # finer than the points that are fitted
        problem = replace(problem, rows=data.family.scorable(data.summary.points()), resolution=0.0)
    rows = problem.rows
    if len(rows) < 4 * order * LEAST_ROWS:
        return None
    x = data.family.position(rows).reshape(len(rows), -1)
    some = x[:: len(x) // POINTS + 1]
    if cells is not None:
        some = np.interp(_evenly(cells), np.sort(rows.x), np.sort(x[:, 0]))[:, None]
    some = some[~np.isnan(some).any(axis=1)]
    if (largest := len(some) // (4 * order)) < LEAST_ROWS:
        return None
    low, middle, high = np.quantile(some, [0.05, 0.5, 0.95], axis=0)
    unit = np.where(high > low, high - low, np.inf)
    z = np.clip((some - middle) / unit, -FARTHEST, FARTHEST)
    # Rounded values are no groups.
    grain = np.square(data.charted(data.empirical.resolution) / unit)
    # Groups that differ in one column alone are far closer in it than the noise of the others.
    d = z.shape[1]
    views = [slice(None), *(slice(i, i + 1) for i in range(d * (d > 1)))]
    view = next((v for v in views if _clumped(_seen(z, v), grain[v].sum(), largest)), None)
    most = min(most, int(1 / max(problem.min_weight, 1 / most))) - problem.fixed
    if view is None or most <= order:
        return None
    if (centres := _centres(z[:, view], grain[view].sum(), most)) is None:
        return None
    z = np.clip((x - middle) / unit, -FARTHEST, FARTHEST)[:, view]
    nearest = (~np.isnan(z) @ np.square(centres).T - 2 * np.nan_to_num(z) @ centres.T).argmin(1)
    share = np.tile(nearest == np.unique(nearest)[:, None], len(problem.nodes) // len(rows))
    one, fixed = single(problem, 1.0, 0.0), problem.fixed
    theta = one.theta[np.minimum(np.arange(fixed + len(share)), fixed)]
    resp = np.pad(share * problem.nodes.w, ((fixed, 0), (0, 0)))
    # Free scales are shrunk toward the last ones, so those must be the groups' first.
    theta = started(problem, [Allocation(theta, resp, 1.0, 0.0)]).theta[0]
    return started(problem, [Allocation(theta, resp, *each) for each in search.ladder])


def _evenly(cells: Histogram) -> Array:
    """Values in the place of the cells' rows, spread evenly within each."""
    ends = cells.mass.cumsum()
    levels = midpoints(int(min(max(ends[-1], len(ends)), POINTS))) * ends[-1]
    i = ends.searchsorted(levels)
    return cells.high[i] - (cells.high - cells.low)[i] * (ends[i] - levels) / cells.mass[i]


def _seen(z: Array, view: slice) -> Array:
    """Rows that share their value in one column, as a town's share its tax, count there once."""
    return z if view == slice(None) else np.unique(z[:, view])[:, None]


def _clumped(z: Array, grain: float, largest: int) -> bool:
    """Do most rows have near neighbours, and then few more in a ball of four times the size?"""
    if (largest := min(largest, (len(z) - 1) // 2)) < LEAST_ROWS:
        return False
    probes = z[(midpoints(PROBES) * len(z)).astype(int)]
    squares = np.vecdot(z, z) - 2 * probes @ z.T + np.vecdot(probes, probes)[:, None]
    squares = np.sort(squares, axis=1) + (grain + 1e-14 * z.shape[1])
    i = np.arange(LEAST_ROWS, largest + 1)
    growth = squares[:, 2 * i] / squares[:, i]
    # The usual growth tells the rows' own dimension, which may be less than their columns'.
    wider = growth > np.clip(np.median(growth) ** 2, 4, 16)
    return bool(wider.any(axis=1).sum() >= PLAIN)


def _centres(z: Array, grain: float, most: int) -> Array | None:
    """Of Ward's clusters, cut where Schwarz's criterion says for round groups of one width.

    That cuts wider groups too, so parts are joined again if no gap lies between them. There
    are none unless most of the clusters are filled, and stand apart.
    """
    (m, d), tree = z.shape, hierarchy.ward(z)
    pairs, sizes = tree[:, :2].astype(int), np.concatenate([np.ones(m), tree[:, 3]])
    terms, added = sizes * np.log(sizes), tree[:, 2] ** 2 / 2
    entropy, k = terms[m:] - terms[pairs].sum(axis=1), np.arange(m - 1, 0, -1)
    scores = entropy.cumsum() - m * d / 2 * np.log(added.cumsum() / (m - k) + grain + TINY)
    scores -= k * (d + 1) / 2 * np.log(m)
    cut = np.where(k <= min(most, m // 2), scores, -np.inf).argmax()
    squares, whole, labels = np.zeros(len(sizes)), np.ones(len(sizes), bool), np.arange(len(sizes))
    for i, pair in enumerate(pairs):
        squares[m + i] = squares[pair].sum() + added[i]
        whole[m + i] = i <= cut or (whole[pair].all() and added[i] < EVEN * squares[pair].sum())
    for i in np.flatnonzero(whole[m:])[::-1].tolist():
        labels[pairs[i]] = labels[m + i]
    nodes = np.unique(labels[:m])
    centres = (labels[:m] == nodes[:, None]) @ z / sizes[nodes, None]
    gaps = distance.cdist(centres, centres) + np.diag(np.full(len(nodes), np.inf))
    radii = np.sqrt(squares[nodes] / sizes[nodes] + grain)
    plain = (sizes[nodes] >= LEAST_ROWS) & (gaps.min(axis=1) > APART * radii)
    return centres if plain.mean() > 0.5 else None
