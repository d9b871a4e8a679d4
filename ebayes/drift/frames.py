"""Frames: fixed ways to sort rows into groups of like rows, and each group into cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..families import MultivariateNormal, NormalMeans
from ..inference import log_joint
from ..prior import Prior
from .bets import GRID, Design, bets, standard_bets

MOST_ATOMS = 12  # the heaviest get cells of their own
UNSUITED = 0.4  # the share of the rows that must have become unlike a frame's, for a new one


@dataclass(eq=False)
class Frame(ABC):
    """Made from a fit, and from what the rows were like at the time."""

    prior: Prior
    known: float  # the typical se, exposure or trials
    varied: bool  # are rows with another one compared too?
    present: Array  # the share of rows in which each column had a value
    surprise: Array  # several dimensions: the edges for how unlikely a row is
    design: Design
    joint = False  # is one bet laid on all the groups together?

    def __post_init__(self) -> None:
        ratios, self.groups = self._laid()
        self.cells, self.bets = ratios.shape
        self.nowhere = self.groups * self.cells  # the place of a row that has no like
        self.table = np.vstack([np.log(ratios.T), ratios.T, np.ones(self.cells)])

    def totals(self, places: Array) -> Array:
        """Σ log f and Σ f for each bet f, then the count; a column a group, if several."""
        counts = np.bincount(places.ravel(), minlength=self.nowhere + 1)[:-1]
        return self.table.dot(counts if self.groups == 1 else counts.reshape(self.groups, -1).T)

    @abstractmethod
    def _laid(self) -> tuple[Array, int]:
        """Marks out the cells. Gives the bets (cells, bets), and the number of groups."""

    @abstractmethod
    def places(self, rows: Rows, seed: tuple[int, int], ordered: bool = True) -> Array:
        """(m,) or (m, views): each row's group × the number of cells + its cell.

        Unless `ordered`, they may come in any order.
        """

    @abstractmethod
    def ranks(self, places: Array) -> Array:
        """(2, m), from 0 to 1: where each row that has a like lies, and how unlikely it is."""

    def suits(self, rows: Rows) -> bool:
        """Are the rows still like this frame's, in their columns and se, exposure or trials?"""
        unlike = ~self._alike(rows)
        return bool(np.count_nonzero(unlike) < UNSUITED * unlike.size)

    def _alike(self, rows: Rows) -> Array:
        return np.asarray(rows.known == self.known)


class LineFrame(Frame):
    """One dimension. The cells lie between each atom's quantiles.

    Where rows differ in se, exposure or trials, narrow bands of that are the groups, and a row is
    placed by the fit's cdf at it, which takes out what differs within a band.
    """

    def _laid(self) -> tuple[Array, int]:
        prior, known, family, design = self.prior, self.known, self.prior.family, self.design
        edges = np.unique(family.quantile(prior.theta, special.ndtr(design.grid), known))
        if family.discrete:
            edges = np.union1d(edges - 0.5, edges + 0.5)
        cdf = family.cdf(prior.theta, edges, known)
        groups = 2 * design.bands * design.octaves + 1 if self.varied else 1
        self.edges, self.levels, self.joint = edges, prior.weights @ cdf, self.varied
        middle = np.pad(cdf, ((0, 0), (1, 1)), constant_values=(0, 1))
        middle = (middle[:, 1:] + middle[:, :-1]) / 2
        self._ranks = np.stack([prior.weights @ middle, np.abs(2 * middle - 1).min(axis=0)])
        return bets(design, prior.weights, cdf, fine=not self.varied), groups

    def places(self, rows: Rows, seed: tuple[int, int], ordered: bool = True) -> Array:
        prior, known = self.prior, self.known
        if not self.joint:
            if type(rows.known) is float and rows.known == known:  # sorted keys are found sooner
                return self.edges.searchsorted(rows.x if ordered else np.sort(rows.x))
            return np.where(rows.known == known, self.edges.searchsorted(rows.x), self.nowhere)
        alike = self._alike(rows)
        each = np.where(alike, rows.each_known, known)
        level = prior.weights @ prior.family.cdf(prior.theta, rows.x, each)
        if prior.family.discrete:  # a point at random in the count's own step of the cdf
            below = prior.weights @ prior.family.cdf(prior.theta, rows.x - 1, each)
            level = below + np.random.default_rng(seed).random(len(rows)) * (level - below)
        bands, octaves = self.design.bands, self.design.octaves
        band = np.rint(bands * np.log2(each / known)).astype(int) + bands * octaves
        return np.where(alike, band * self.cells + self.levels.searchsorted(level), self.nowhere)

    def ranks(self, places: Array) -> Array:
        return self._ranks[:, places[places < self.nowhere] % self.cells]

    def _alike(self, rows: Rows) -> Array:
        if not self.joint:
            return super()._alike(rows)
        known, reach = self.known, 2**self.design.octaves
        return np.asarray((known / reach <= rows.known) & (rows.known <= known * reach))


class SpaceFrame(Frame):
    """Several dimensions. Each row goes to its likeliest atom, and is seen in several views.

    The groups are: each column within each atom; each column among the rows that miss other columns
    than usual; each atom against the rest; and how unlikely the row is.
    """

    def _laid(self) -> tuple[Array, int]:
        prior, known = self.prior, self.known
        k, d = len(prior), prior.dimension
        ratios, groups = standard_bets(self.design), (k + 1) * d + k + 1
        centre, spread = (f(prior.theta, known) for f in (prior.family.centre, prior.family.spread))
        middle = prior.weights @ centre
        extent = np.sqrt(prior.weights @ (spread**2 + (centre - middle) ** 2))
        self.centre, self.gain = np.vstack([centre, middle]), 2 / np.vstack([spread, extent])
        self.usual = self.present > 0.5
        firsts = np.arange(groups) * len(ratios)
        self.columns, self.last = firsts[: (k + 1) * d].reshape(k + 1, d), firsts[-1]
        # An atom's own rows go two standard scores above the others.
        self.middle = len(self.design.grid) // 2
        self.shares = firsts[(k + 1) * d : -1] + self.middle + np.where(np.eye(k + 1, k), 2, -2)
        self.shares[k] = groups * len(ratios)
        return ratios, groups

    def places(self, rows: Rows, seed: tuple[int, int], ordered: bool = True) -> Array:
        k, d = len(self.prior), len(self.usual)
        x = rows.x[:, :d]
        atom, surprise = _likeliest(self.prior, replace(rows, x=x, known=self.known))
        # Rounding at random: a value that many rows share may creep without jumping a cell.
        dither = np.random.default_rng(seed).random(len(x) * (d + 1))
        unlikely = self.last + self.surprise.searchsorted(surprise + dither[: len(x)])
        absent = np.isnan(x)
        if ragged := absent.any() or not self.usual.all():
            odd = (absent == self.usual).any(axis=1)
            atom[odd], unlikely[odd] = k, self.nowhere
        z = (x - self.centre.take(atom, 0)) * self.gain.take(atom, 0) + (self.cells - 1) / 2
        z += dither[len(x) :].reshape(z.shape)
        cells = np.fmin(np.fmax(z, 0.0), self.cells - 1.0).astype(int) + self.columns.take(atom, 0)
        if ragged:
            cells[absent] = self.nowhere
        places = np.concatenate([cells, self.shares.take(atom, 0), unlikely[:, None]], axis=1)
        alike = self._alike(rows)
        return places if alike.all() else np.where(alike.reshape(-1, 1), places, self.nowhere)

    def suits(self, rows: Rows) -> bool:
        moved = _present(rows)
        moved[: len(self.usual)] -= self.present
        return bool(np.abs(moved).max() < UNSUITED) and super().suits(rows)

    def ranks(self, places: Array) -> Array:
        places, weights = places[places[:, -1] < self.nowhere], self.prior.weights
        cells = places % self.cells
        atom = cells[:, len(self.usual) : -1].argmax(axis=1)
        z = (cells - self.middle) / 2
        within = special.ndtr(z[:, : len(self.usual)][:, self.usual].mean(axis=1))
        return np.stack([weights.cumsum()[atom] - weights[atom] * within, special.ndtr(z[:, -1])])


@cache
def standard(shape: tuple[int, ...]) -> Prior:
    """The law of rows of normal scores. Only each column's own is known."""
    if not shape:
        return Prior(NormalMeans(), 1, mean=0)
    return Prior(MultivariateNormal(), 1, mean=np.zeros(shape), cov=np.eye(shape[0]))


def laid_out(prior: Prior, rows: Rows) -> Frame:
    """From the best fit so far and the latest rows."""
    scores = prior is standard(rows.x.shape[1:])
    prior = prior.only(np.sort(np.argsort(-prior.weights, kind="stable")[:MOST_ATOMS]))
    known = replace(rows, known=rows.each_known).typical_known()
    present, edges = _present(rows), np.empty(0)
    if prior.family.multivariate and not scores:
        x = np.where(present > 0.5, rows.x, np.nan)
        surprise = np.nan_to_num(_likeliest(prior, replace(rows, x=x, known=known))[1])
        surprise = surprise.clip(-1e100, 1e100) + np.random.default_rng(0).random(len(x))
        edges = np.quantile(surprise, special.ndtr(GRID), method="inverted_cdf")
        # Go on past the last row seen.
        slope = max(np.interp(2.25, GRID, edges) - np.interp(1.25, GRID, edges), 0.5)
        edges += 2 * slope * np.maximum(np.subtract(GRID, 2.75), 0)
    kind = SpaceFrame if prior.family.multivariate else LineFrame
    return kind(prior, known, bool(np.any(rows.known != known)), present, edges, Design())


def _present(rows: Rows) -> Array:
    return 1 - np.ones(len(rows)) @ np.isnan(rows.columns) / len(rows)


def _likeliest(prior: Prior, rows: Rows) -> tuple[Array, Array]:
    """Each row's likeliest atom, and minus the log of their joint density."""
    with np.errstate(all="ignore"):  # a wild row only has to land in some cell
        joint = log_joint(prior.family.log_kernel(prior.theta, rows), prior.weights[:, None])
        return joint.argmax(axis=0), -joint.max(axis=0) - prior.family.log_base(rows)
