"""Regions where the experts leave no doubt. A row inside one gets its belief, for speed."""

from dataclasses import dataclass

import numpy as np

from ...data import Array
from ...fitting.geometry import k_means
from .experts import distances, lifted, ruler

REGIONS = 96
LEAST_ROWS = 5  # of the sample, that must agree
LEAST_LABELS = 20  # before any region may be settled
NEAR = 4.0  # a label against a region reopens those within twice their own radius of it


@dataclass(frozen=True)
class Settled:
    centres: Array  # as `ruler` gives them
    beliefs: Array  # (regions, classes) the mean over each one's rows
    reach: Array  # (regions,) the squared distance of its furthest row; 0 if it is not settled

    @classmethod
    def nowhere(cls, d: int, classes: int) -> Settled:
        return cls(ruler(np.zeros((1, d)), 1), np.zeros((1, classes)), np.zeros(1))

    @classmethod
    def fit(cls, u: Array, beliefs: Array, z: Array, y: Array, doubt: float) -> Settled:
        """From the sample `u` and the experts' beliefs on it, and rows `z` labelled `y`."""
        means = k_means(u, REGIONS)
        centres = ruler(means, np.median(distances(u, means).min(axis=1)) + 1e-2)
        apart, k = lifted(u) @ centres, len(means)
        region = apart.argmin(axis=1)
        counts = np.bincount(region, minlength=k)
        mean = np.eye(k)[region].T @ beliefs / np.maximum(counts, 1)[:, None]
        likeliest, reach = mean.argmax(axis=1), np.zeros(k)
        np.maximum.at(reach, region, 1.001 * apart.min(axis=1))
        reach[counts < LEAST_ROWS] = 0
        reach[region[beliefs[np.arange(len(u)), likeliest[region]] < 1 - doubt]] = 0
        named = (lifted(z) @ centres).argmin(axis=1)
        reach[named[likeliest[named] != y]] = 0
        return cls(centres, mean, reach)

    def belief(self, lift: Array) -> list[float] | None:
        """Of the settled region that one row lies in."""
        region = (apart := lift.dot(self.centres)).argmin()
        return self.beliefs[region].tolist() if apart[region] < self.reach[region] else None

    def over(self, lift: Array, beliefs: Array) -> Array:
        """Many rows' beliefs, with those in settled regions replaced."""
        region = (apart := lift @ self.centres).argmin(axis=1)
        inside = apart.min(axis=1) < self.reach[region]
        return np.where(inside[:, None], self.beliefs[region], beliefs)

    def reopen(self, lift: Array) -> None:
        self.reach[lift.dot(self.centres) < NEAR * self.reach] = 0
