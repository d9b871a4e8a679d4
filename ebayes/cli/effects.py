"""What was learnt of each feature, in a line."""

from collections.abc import Hashable
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ..decision.features import Features

SHOWN = 4  # values of one feature
WIDER = 1.2  # times; a smaller difference in spread is not worth its words


def lines(records: list[dict[str, Any]], features: Features) -> list[str]:
    levels: dict[Hashable, tuple[str, ...] | None] = dict(features)
    text = []
    for name, group in groupby(records, itemgetter("feature")):
        own, kind = list(group), ""
        if name in levels:
            count = len(levels[name] or ())
            kind = f" ({count:,} level{'s' * (count != 1)})" if count else " (numbers)"
        text.append(f"  {name}{kind}: {_effect(own)}")
    return ["Effects, as the mean of a row that is average in all else:", *text] if text else []


def _effect(records: list[dict[str, Any]]) -> str:
    if not records[0]["used"]:
        return "no effect found"
    if records[0]["mean"] is None:
        return "used"
    shown = [record for record in records if record["value"] is not None]
    if category := any(isinstance(record["value"], str) for record in shown):
        shown.sort(key=itemgetter("mean"))
    many = len(shown) > SHOWN
    if many:  # the ends, and of numbers some values between
        places = np.linspace(0, len(shown) - 1, 2 if category else SHOWN)
        shown = [shown[round(place)] for place in places]
    parts = list(map(_mean, shown))
    parts = [f"from {parts[0]} to {parts[1]}"] if many and category else parts
    parts += [_mean(record) for record in records if record["value"] is None]
    spreads = [record["spread"] for record in records]
    wider = max(spreads) / min(spreads)
    return ", ".join(parts) + f"; the spread varies {wider:.1f}-fold" * (wider > WIDER)


def _mean(record: dict[str, Any]) -> str:
    mean, value = "/".join(f"{part:.4g}" for part in np.ravel(record["mean"])), record["value"]
    if value is None:
        return f"{mean} if missing"
    return f"{mean} for {value!r:.40}" if isinstance(value, str) else f"{mean} at {value:.5g}"
