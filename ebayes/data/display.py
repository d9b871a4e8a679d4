"""Values and tables as people read them."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np


def brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, threshold=16).replace("\n", "")
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def html_table(caption: str, records: Sequence[Mapping[str, Any]]) -> str:
    names = list(dict.fromkeys(name for record in records for name in record))
    head, lines = "".join(f"<th>{escape(str(name))}</th>" for name in names), []
    for record in records:
        lines.append("".join(f"<td>{escape(brief(record.get(name, '')))}</td>" for name in names))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    parts = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>" if records else ""
    return f"<table><caption>{escape(caption)}</caption>{parts}</table>"
