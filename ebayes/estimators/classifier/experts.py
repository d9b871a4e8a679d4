"""Ways to tell classes apart. Each gives log odds, up to a constant, for one row or for many."""

from dataclasses import dataclass

import numpy as np

from ...data import Array
from ...fitting.geometry import assigned, k_means
from .weighting import softmax

TAILS = 8.0  # degrees of freedom
SPHERE_ROWS = 0.35  # pseudo-rows a column that pull a covariance toward a sphere
TRUST, HEAD_START = 3.0, 40.0  # all unlabelled rows weigh at most 3 times the labelled, plus 40
WILD = 4.0  # on the asinh scale: about 27 units from the median
SHARED_PASSES, OWN_PASSES = 4, 2
WIDTH = 0.4  # of the process's kernel, in median squared distances between rows
RIDGE, GAIN = 0.1, 5.0  # the process's noise variance, and the log odds of a unit of its mean


def within_classes(z: Array, y: Array, u: Array) -> tuple[Array, Array]:
    """The labelled rows' covariance about their classes' means, and what it is shrunk toward.

    `y` (m, classes) holds weights. The target is a sphere as wide as small groups of `u` are.
    """
    y = y * _heed(z)
    d, counts = z.shape[1], y.sum(axis=0)
    centres = k_means(u, min(len(u) // 8, 20))
    sphere = (np.mean(_heed(u) * (u - centres[assigned(u, centres)]) ** 2) + 1e-4) * np.eye(d)
    gaps = z - (y.T @ z / counts[:, None])[y.argmax(axis=1)]
    freedom = max(counts.sum() - len(counts), 0)
    cov = ((gaps.T * y.sum(axis=1)) @ gaps + d * SPHERE_ROWS * sphere) / (freedom + d * SPHERE_ROWS)
    return _sound(cov), sphere


@dataclass(frozen=True)
class Shapes:
    """One Student's t a class, fitted by EM to all rows, with the labelled ones held to theirs.

    It is two experts: the classes share a covariance in the first, and not in the second.
    """

    whiten: Array  # (d, 2 · classes · d)
    shift: Array  # (2 · classes · d,)
    height: Array  # (2 · classes,)

    @classmethod
    def fit(cls, z: Array, y: Array, u: Array, cov: Array, sphere: Array) -> Shapes:
        d, x, trust = (
            z.shape[1],
            np.vstack([z, u]),
            min(1.0, (TRUST * y.sum() + HEAD_START) / len(u)),
        )
        y, heed = y * _heed(z), trust * _heed(u)
        means = y.T @ z / y.sum(axis=0)[:, None]
        whiten = whitening(cov)
        scores = _student(distances(u @ whiten, means @ whiten), d)
        for done in range(1, SHARED_PASSES + OWN_PASSES + 1):
            resp = np.vstack([y, heed * softmax(scores)])
            counts = resp.sum(axis=0)
            means = resp.T @ x / counts[:, None]
            scatter = (x.T * resp.sum(axis=1)) @ x - (means.T * counts) @ means
            cov = _sound((scatter + d * SPHERE_ROWS * sphere) / (counts.sum() + d * SPHERE_ROWS))
            if done <= SHARED_PASSES:
                whiten = whitening(cov)
                shared = means, np.broadcast_to(whiten, (len(means), d, d))
                scores = _student(distances(u @ whiten, means @ whiten), d)
            if done >= SHARED_PASSES:
                own = [((x - mean).T * r) @ (x - mean) for mean, r in zip(means, resp.T)]  # noqa: B905
                covs = _sound((own + d * cov) / (counts + d)[:, None, None])
                if done < SHARED_PASSES + OWN_PASSES:
                    scores = cls.of(means, whitening(covs)).scores(u)
        return cls.of(np.vstack([shared[0], means]), np.vstack([shared[1], whitening(covs)]))

    @classmethod
    def of(cls, means: Array, whiten: Array) -> Shapes:
        height = np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
        return cls(np.hstack(list(whiten)).copy(), (means[:, None] @ whiten).ravel(), height)

    def scores(self, z: Array) -> Array:
        gaps = (z.dot(self.whiten) - self.shift).reshape(*z.shape[:-1], len(self.height), -1)
        return self.height + _student(np.vecdot(gaps, gaps), z.shape[-1])


@dataclass(frozen=True)
class Process:
    """Gaussian-process regression on the labels, with a rational quadratic kernel."""

    points: Array  # as `ruler` gives them, in units of the kernel's width
    weights: Array  # (m, classes)
    typical: Array  # (1,) the squared distance from an unlabelled row to the nearest labelled one

    @classmethod
    def fit(cls, z: Array, y: Array, u: Array) -> Process:
        w, width = y.sum(axis=1), WIDTH * np.median(distances(u[:128], u[:128])) + 1e-2
        points = ruler(z, width) / width
        kernel = 1 / np.square(1 + distances(z, z) / width) + np.diag(RIDGE / w.clip(1e-9, 1e3))
        weights = GAIN * np.linalg.solve(kernel, y / w[:, None] - y.sum(axis=0) / w.sum())
        apart = distances(u[:256], z) / width
        apart[apart < 1e-9] = np.inf  # a labelled row is no neighbour of itself
        typical = np.median(apart.min(axis=1).clip(0, 10)) + 1e-3
        return cls(points, np.ascontiguousarray(weights), np.array([typical]))

    def scores(self, lift: Array) -> tuple[Array, Array]:
        """And how many times further than is typical the nearest labelled row is, squared."""
        apart = lift.dot(self.points)
        remote = abs(np.minimum.reduce(apart, -1) - 1) / self.typical[0]
        apart *= apart
        return np.reciprocal(apart, out=apart).dot(self.weights), remote

    def mark(self, lift: Array) -> Array:
        """`lifted(z) @ mark` is the remoteness of z from this row."""
        return ruler(lift[None, :-2], 0)[:, 0] * (self.points[-1, 0] / self.typical[0])


def _heed(z: Array) -> Array:
    """(m, 1) weights under which no wild row can drag a mean or a covariance."""
    return (WILD / np.abs(z).max(axis=1, keepdims=True).clip(WILD)) ** 4


def _student(squares: Array, d: int) -> Array:
    return -(d + TAILS) / 2 * np.log(squares + TAILS)


def _sound(cov: Array) -> Array:
    """Positive definite, whatever rounding has done to collinear columns."""
    size = np.trace(cov, axis1=-2, axis2=-1)[..., None, None]
    return cov + (1e-9 * size + 1e-9) * np.eye(cov.shape[-1])


def distances(a: Array, b: Array) -> Array:
    """(len(a), len(b)), squared."""
    squares = a @ (-2 * b.T)
    squares += np.vecdot(b, b)
    squares += np.vecdot(a, a)[:, None]
    return np.maximum(squares, 0, out=squares)


def lifted(z: Array) -> Array:
    """(z, 1, |z|²), in which squared distances are linear."""
    if z.ndim == 1:
        return np.array([*z.tolist(), 1.0, z.dot(z)])
    return np.column_stack([z, np.ones(len(z)), np.vecdot(z, z)])


def ruler(points: Array, extra: float) -> Array:
    """`lifted(z) @ ruler` is the squared distance from z to each point, plus `extra`."""
    return np.vstack(
        [-2 * points.T, np.vecdot(points, points) + extra, np.ones(len(points))]
    ).copy()


def whitening(cov: Array) -> Array:
    """W such that z @ W has unit covariance; it is triangular."""
    return np.linalg.inv(np.linalg.cholesky(cov)).mT
