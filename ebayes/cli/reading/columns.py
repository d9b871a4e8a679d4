"""Which columns play which part, and their values as a learner takes them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...data import Array, Settings
from ...decision import BadRow
from .batches import Batch, as_text, folded
from .cells import absent, decimal_mark, number_like, numbers
from .sources import SAMPLE, Source

TEXTS = ("label", "key")  # the other roles hold numbers


class Roles(Settings):
    """Columns, by name."""

    columns: tuple[str, ...] = ()
    se: str | None = None
    exposure: str | None = None
    trials: str | None = None
    weight: str | None = None
    label: str | None = None
    key: str | None = None

    @property
    def others(self) -> dict[str, str]:
        return {role: name for role, name in self if role != "columns" and name}


class Values(NamedTuple):
    x: list[Array]
    given: dict[str, Array]  # w, se, exposure, trials
    labels: list[str | None] | None
    keys: list[str | None] | None


class Columns:
    """The roles, found among a source's columns with the help of its first rows."""

    def __init__(self, source: Source, sample: Batch, roles: Roles) -> None:
        self.names, self.sample = list(source.names), sample[:SAMPLE]
        self.others = {role: self._find(name) for role, name in roles.others.items()}
        if not roles.columns:
            roles = roles.model_copy(update={"columns": (self._only_numbers(source),)})
        self.roles, self.x = roles, [self._find(name) for name in roles.columns]
        used = [*self.x, *self.others.values()]
        if twice := [self.names[i] for i in used if used.count(i) > 1]:
            raise ValueError(f"the column {twice[0]!r} is given twice")
        self.sure, self.decimal = source.dialect.decimal is not None, source.dialect.decimal
        if source.format in ("csv", "tsv") and not self.decimal:
            self.decimal = self._mark(set(used) - {self.others.get(role) for role in TEXTS})
        if not self.decimal:  # semicolons go with decimal commas, so 1.250 may be either
            self.decimal = self._mark(range(len(self.names))) if source.delimiter == ";" else "."

    def read(self, batch: Batch) -> Values:
        x = [self._numbers(batch, index) for index in self.x]
        given = {
            "w" if role == "weight" else role: self._numbers(batch, index)
            for role, index in self.others.items()
            if role not in TEXTS
        }
        if "w" in given:  # a row with no values needs no weight
            empty = np.isnan(np.stack([*x, given["w"]])).all(axis=0)
            given["w"] = np.where(empty, 1, given["w"])
        labels, keys = (self._texts(batch, self.others.get(role)) for role in TEXTS)
        if labels is not None:
            nothing = {label for label in set(labels) if label and absent(label)} - {"none", "None"}
            labels = [None if label in nothing else label for label in labels]
        return Values(x, given, labels, keys)

    def blame(self, bad: BadRow) -> str:
        """The columns that a learner's complaint is about."""
        roles = [role for role in self.others if bad.cause.startswith(f"its {role} ")]
        roles = roles or ["label"] * ("label" in self.others and "label" in bad.cause)
        at = [self.others[role] for role in roles] or self.x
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
        free = [i for i in range(len(self.names)) if i not in self.others.values()]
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


def _listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in names[:12]) + ", …" * (len(names) > 12)
