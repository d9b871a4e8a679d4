"""A line of numbers for each unit. Immutable, and yet cheap to add to.

New lines form a layer of their own, and layers of about one size are merged, so each line is copied
a logarithmic number of times.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import Array

MOST_UNITS = 2_000_000
LOOSE = 128  # lines that came one at a time, before they form a layer
SMALL, RATIO = 256, 4  # a layer takes in the next unless it has so many lines, and times as many


class Layer(NamedTuple):
    keys: Array  # (u, 2), sorted
    lines: Array  # each begins with the count at which its unit was last seen


@dataclass(frozen=True, eq=False)
class Units:
    layers: tuple[Layer, ...] = ()  # the latest is last
    since: float = 0.0  # a unit last seen before this count is forgotten
    loose: dict[complex, list[float]] = field(default_factory=dict)  # later still; never changed

    def __len__(self) -> int:
        return sum(len(layer.keys) for layer in self.whole.layers)

    @property
    def at_most(self) -> int:
        return sum(len(layer.keys) for layer in self.layers) + len(self.loose)

    @cached_property
    def whole(self) -> Units:
        """In one layer."""
        layers = self.settled.layers
        return Units((self._merged(layers),), self.since) if layers else Units(since=self.since)

    @property
    def settled(self) -> Units:
        """With no loose lines. Were it cached in itself, its layers would be freed late."""
        return self._settled if self.loose else self

    @cached_property
    def _settled(self) -> Units:
        width, keys = max(map(len, self.loose.values())), np.array(list(self.loose))
        lines = np.array([line + [np.nan] * (width - len(line)) for line in self.loose.values()])
        return Units(self.layers, self.since).plus(Layer(keys[:, None].view(float), lines))

    def line(self, key: complex) -> list[float] | None:
        line = self.loose.get(key)
        for keys, lines in () if line else reversed(self.layers):
            if (place := (known := ordered(keys)).searchsorted(key)) < len(known) and known[
                place
            ] == key:
                line = lines[place].tolist()
                break
        return line if line and line[0] >= self.since else None

    def plus_one(self, key: complex, line: list[float]) -> Units:
        units = self if len(self.loose) < LOOSE else self.settled
        return Units(units.layers, self.since, units.loose | {key: line})

    def lines(self, keys: Array, width: int) -> Array:
        """(m, width), with NaN where there is none."""
        found, wanted = np.full((len(keys), width), np.nan), ordered(keys)
        for layer in self.settled.layers:
            if len(known := ordered(layer.keys)):
                place = np.minimum(known.searchsorted(wanted), len(known) - 1)
                hit = (known[place] == wanted) & (layer.lines[place, 0] >= self.since)
                found[hit, : layer.lines.shape[1]] = layer.lines[place[hit], :width]
        return found

    def plus(self, new: Layer) -> Units:
        if self.loose:
            return self.settled.plus(new)
        first, size = len(self.layers), len(new.keys)
        while first and len(self.layers[first - 1].keys) <= max(RATIO * size, SMALL):
            first -= 1
            size += len(self.layers[first].keys)
        merged = self._merged((*self.layers[first:], new))
        return Units((*self.layers[:first], merged), self.since)

    def latest(self, most: int) -> Units:
        """Without all but so many, those that were seen last."""
        if self.at_most <= most or len(self) <= most:
            return self
        seen = self.whole.layers[0].lines[:, 0]
        return replace(self.whole, since=float(np.partition(seen, -most)[-most])).whole

    def _merged(self, layers: tuple[Layer, ...]) -> Layer:
        keys = np.concatenate([layer.keys for layer in layers])
        order = ordered(keys).argsort(kind="stable")
        ranked, width = ordered(keys)[order], max(layer.lines.shape[1] for layer in layers)
        alive = np.concatenate([layer.lines[:, 0] for layer in layers])[order] >= self.since
        alive[:-1] &= ranked[1:] != ranked[:-1]
        places, order = np.full(len(keys), -1), order[alive]
        places[order], start = np.arange(len(order)), 0
        lines = np.full((len(order) + 1, width), np.nan)  # the last takes all that is dropped
        for layer in layers:
            own = places[start : (start := start + len(layer.keys))]
            lines[own, : layer.lines.shape[1]] = layer.lines
        return Layer(keys[order], lines[:-1])


def ordered(keys: Array) -> Array:
    """Pairs as complex numbers, which NumPy sorts by one part and then the other."""
    return np.ascontiguousarray(keys).view(complex)[:, 0]
