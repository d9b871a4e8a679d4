"""Results in the kind of table that the rows came in, with its index."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from ..data import Array


def series(values: Array, like: Any) -> Any:
    if not hasattr(like, "columns"):
        return values
    frame = into_frame(like)
    if values.dtype != object or frame.implementation.is_pandas_like():
        return to_native_series(values, name=None, like=frame)
    items = values.tolist()
    mixed = len(set(map(type, items)) - {type(None)}) > 1
    dtype = nw.Object() if mixed else None
    return nw.new_series("", items, dtype, backend=frame.implementation).to_native()


def table(values: Array, columns: Sequence[Hashable], like: Any) -> Any:
    if not hasattr(like, "columns"):
        return values
    return to_native_frame(np.asarray(values), like=into_frame(like), columns=columns)
