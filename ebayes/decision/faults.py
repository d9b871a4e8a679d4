"""A fault in one row of many."""

from typing import Any


class BadRow(ValueError):
    def __init__(self, index: Any, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = int(index), cause

    def __str__(self) -> str:
        return f"row {self.index}: {self.cause}"
