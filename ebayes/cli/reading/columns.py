"""Which columns play which part, and their values as a learner takes them."""

from collections.abc import Hashable, Sequence
from itertools import chain
from operator import not_
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from ...data import Array, Settings
from ...decision import BadRow
from . import features
from .batches import Batch, as_text, folded
from .cells import absent, decimal_mark, number_like, numbers
from .sources import SAMPLE, Source

TEXTS = ("label", "key", "unit")  # the other roles hold numbers


class Roles(Settings):
    """Columns, by name."""

    columns: tuple[str, ...] = ()
    se: str | None = None
    exposure: str | None = None
    trials: str | None = None
    weight: str | None = None
    label: str | None = None
    key: str | None = None
    # Left out when unused, so that notes and recipes stay as earlier releases wrote them.
    unit: str | None = Field(default=None, exclude_if=not_)
    features: tuple[str, ...] = Field(default=(), exclude_if=not_)
    categories: tuple[str, ...] = Field(default=(), exclude_if=not_)

    @property
    def others(self) -> dict[str, str]:
        return {role: name for role, name in self if name and isinstance(name, str)}

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every feature. One that is given as a category too goes by that spelling."""
        texts = set(map(folded, self.categories))
        return *(name for name in self.features if folded(name) not in texts), *self.categories


class Values(NamedTuple):
    x: list[Array]
    given: dict[str, Any]  # w, se, exposure, trials, features, unit
    labels: list[str | None] | None
    keys: list[str | None] | None

    @classmethod
    def join(cls, parts: Sequence[Values]) -> Values:
        x = [np.concatenate(column) for column in zip(*(part.x for part in parts), strict=True)]
        return cls(x, _joined([part.given for part in parts]), None, None)


class Columns:
    """The roles, found among a source's columns with the help of its first rows."""

    def __init__(self, source: Source, sample: Batch, roles: Roles) -> None:
        self.names, self.sample = list(source.names), sample[:SAMPLE]
        self.others = {role: self._find(name) for role, name in roles.others.items()}
        self.inputs = {name: self._find(name) for name in roles.inputs}
        # Each feature's first level, or False for numbers, once that is settled.
        self.categories: dict[Hashable, str | Literal[False]] = {}
        if not roles.columns:
            roles = roles.model_copy(update={"columns": (self._only_numbers(source),)})
        self.roles, self.x = roles, [self._find(name) for name in roles.columns]
        used = [*self.x, *self.others.values()]
        every = [*used, *self.inputs.values()]
        if twice := [self.names[i] for i in every if every.count(i) > 1]:
            raise ValueError(f"the column {twice[0]!r} is given twice")
        self.sure, self.decimal = source.dialect.decimal is not None, source.dialect.decimal
        if source.format in ("csv", "tsv") and not self.decimal:
            self.decimal = self._mark(set(used) - {self.others.get(role) for role in TEXTS})
            if not self.decimal and source.delimiter != ",":
                free = (i for name, i in self.inputs.items() if name not in roles.categories)
                self.decimal = self._mark(free)
        if not self.decimal:  # semicolons go with decimal commas, so 1.250 may be either
            self.decimal = self._mark(range(len(self.names))) if source.delimiter == ";" else "."

    def read(self, batch: Batch) -> Values:
        x = [self._numbers(batch, index) for index in self.x]
        given: dict[str, Any] = {
            "w" if role == "weight" else role: self._numbers(batch, index)
            for role, index in self.others.items()
            if role not in TEXTS
        }
        if "w" in given:  # a row with no values needs no weight
            empty = np.isnan(np.stack([*x, given["w"]])).all(axis=0)
            given["w"] = np.where(empty, 1, given["w"])
        if self.inputs:
            given["features"] = {name: self._feature(batch, name) for name in self.inputs}
        if "unit" in self.others:
            given["unit"] = features.names(batch, self.others["unit"]).to_pylist()
        labels, keys = (self._texts(batch, self.others.get(role)) for role in ("label", "key"))
        if labels is not None:
            nothing = {label for label in set(labels) if label and absent(label)} - {"none", "None"}
            labels = [None if label in nothing else label for label in labels]
        return Values(x, given, labels, keys)

    def blame(self, bad: BadRow) -> str:
        """The columns that a learner's complaint is about."""
        roles = [role for role in self.others if bad.cause.startswith(f"its {role} ")]
        roles = roles or ["label"] * ("label" in self.others and "label" in bad.cause)
        at = [i for name, i in self.inputs.items() if bad.cause.startswith(f"its feature {name!r}")]
        at = at or [self.others[role] for role in roles] or self.x
        return f"column{'s' * (len(at) > 1)} {', '.join(repr(self.names[i]) for i in at)}"

    def _numbers(self, batch: Batch, index: int) -> Array:
        try:
            values = numbers(batch.column(index), self.decimal, self.sure)
            # An infinite se is a row that says nothing.
            if index != self.others.get("se") and (infinite := np.isinf(values)).any():
                raise BadRow(infinite.argmax(), f"{values[infinite][0]} is not finite")
        except BadRow as bad:
            raise BadCell(bad.index, f"column {self.names[index]!r}: {bad.cause}") from None
        return values

    def _feature(self, batch: Batch, name: str) -> Array | list[str | None]:
        index = self.inputs[name]
        if name in self.roles.categories:
            return features.names(batch, index, literal=True).to_pylist()
        if name not in self.categories:
            if (found := features.first_level(batch, index)) is None:
                return np.full(len(batch), np.nan)
            self.categories[name] = found
        try:
            if first := self.categories[name]:
                return features.levels(batch, index, first)
            return features.amounts(batch, index, self.decimal, self.sure)
        except BadRow as bad:
            hint = "if the column is a category, give it as --category"
            raise BadCell(
                bad.index, f"column {self.names[index]!r}: {bad.cause} ({hint})"
            ) from None

    def _texts(self, batch: Batch, index: int | None) -> list[str | None] | None:
        if index is None:
            return None
        cells = pc.utf8_trim_whitespace(as_text(batch.column(index)))
        return pc.if_else(pc.equal(cells, ""), None, cells).to_pylist()

    def _cells(self, index: int) -> list[str]:
        return as_text(self.sample.column(index)).fill_null("").to_pylist()

    def _mark(self, indices: Any) -> str | None:
        return decimal_mark(cell for index in indices for cell in self._cells(index))

    def _find(self, name: str) -> int:
        found = [i for i, other in enumerate(self.names) if other == name]
        found = found or [i for i, other in enumerate(self.names) if folded(other) == folded(name)]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}")
        if not found:
            raise ValueError(f"it has no column {name!r}, only {_listed(self.names)}")
        return found[0]

    def _only_numbers(self, source: Source) -> str:
        taken = {*self.others.values(), *self.inputs.values()}
        free = [i for i in range(len(self.names)) if i not in taken]
        if len(free) > 1:
            # A pipe's first row says too little to rule out a column that is empty there.
            early = source.live and len(self.sample) < 20
            cells = {i: self._cells(i) for i in free}
            free = [
                i
                for i in free
                if any(map(number_like, cells[i])) or (early and all(map(absent, cells[i])))
            ]
        if len(free) == 1:
            return self.names[free[0]]
        if not free:
            raise ValueError(f"no column of numbers is among {_listed(self.names)}: give --column")
        names = _listed([self.names[i] for i in free])
        shape = (source.format, source.delimiter, source.headed, len(self.names))
        halved = shape == ("csv", ",", False, 2)
        hint = " (if the comma is a decimal mark, give --decimal ,)" * halved
        raise ValueError(f"several columns may hold numbers, {names}: choose with --column{hint}")


class BadCell(BadRow):
    """A bad row whose cause names its column."""


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(parts))


def _listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in names[:12]) + ", …" * (len(names) > 12)
