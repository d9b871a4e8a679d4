"""The base of every setting, and the limits past which input is refused."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]

MAX_DIMENSION = 256
MAX_ORDER = 200
MAX_ACTIONS = 10_000
MAX_STATE_BYTES = 2**30
MAX_MAGNITUDE = 1e100  # third moments of learnt values must stay finite

TINY = 1e-100  # keeps the quotients of an empty atom finite
EPSILON = float(np.finfo(float).eps)
BLOCK = 8000  # rows at a time, to stay in the cache; a power of two would collide in it


class Settings(BaseModel):
    """Immutable, and checked when made."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
