"""Tiles where the experts leave no doubt. A row inside one gets the tile's belief, unasked."""

from dataclasses import dataclass

import numpy as np

from ...data import Array

LEAST_ROWS = 5  # of the sample, that must agree


@dataclass(frozen=True)
class Settled:
    beliefs: Array  # (tiles, classes) the mean over each tile's rows
    reach: Array  # (tiles,) how far its furthest row lies; 0 if it is not settled

    @classmethod
    def nowhere(cls, tiles: int, classes: int) -> Settled:
        return cls(np.zeros((tiles, classes)), np.zeros(tiles))

    @classmethod
    def fit(cls, apart: Array, beliefs: Array, labelled: Array, y: Array, doubt: float) -> Settled:
        """`apart` and `labelled` are the sample's and the labels' distances to the tiles."""
        tile, tiles = apart.argmin(axis=1), apart.shape[1]
        counts = np.bincount(tile, minlength=tiles)
        mean = np.eye(tiles)[tile].T @ beliefs / np.maximum(counts, 1)[:, None]
        likeliest, reach = mean.argmax(axis=1), np.zeros(tiles)
        np.maximum.at(reach, tile, 1.001 * apart.min(axis=1))
        reach[counts < LEAST_ROWS] = 0
        reach[tile[beliefs[np.arange(len(tile)), likeliest[tile]] < 1 - doubt]] = 0
        named = labelled.argmin(axis=1)
        reach[named[likeliest[named] != y]] = 0
        return cls(mean, reach)

    def tile(self, apart: Array) -> int | None:
        """The settled tile that one row lies in."""
        tile = int(apart.argmin())
        return tile if apart[tile] < self.reach[tile] else None

    def over(self, apart: Array, beliefs: Array) -> Array:
        """Many rows' beliefs, with those in settled tiles replaced."""
        tile = apart.argmin(axis=1)
        inside = apart.min(axis=1) < self.reach[tile]
        return np.where(inside[:, None], self.beliefs[tile], beliefs)
