"""What a saved estimator holds."""

from typing import Any, ClassVar

from ..state import SavedLearner
from ..state.files import Saved
from ..state.values import Floats


class SavedEstimator(Saved):
    format: ClassVar = "ebayes estimator"

    kind: str
    arguments: dict[str, Any]
    learner: SavedLearner
    values: dict[str, Any] = {}  # noqa: RUF012  # pydantic copies defaults
    arrays: dict[str, Floats] = {}  # noqa: RUF012
