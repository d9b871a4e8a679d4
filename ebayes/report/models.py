"""The scene of each kind of model."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..estimators import MixtureClassifier
from ..estimators.base import MixtureEstimator
from ..estimators.classifier.decisions import Decisions
from ..learner import Learner
from ..losses.finite import Table
from ..model import Truth
from .canvas import GREY, PALETTE
from .scene import Columns, Scene


def scene_of(model: Any, columns: Columns = None, truth: Truth = None) -> Scene:
    if isinstance(model, Scene):
        return model
    if isinstance(model, MixtureClassifier):
        return Labelled(model, columns)
    learner = model.learner if isinstance(model, MixtureEstimator) else model
    if not isinstance(learner, Learner):
        raise TypeError(
            f"a picture is of a Learner or a river estimator, not of a {type(model).__name__}; "
            "of a Keyed, draw keyed[key] or keyed.shared"
        )
    return Scene(learner, columns, truth)


class Labelled(Scene):
    """A classifier's posterior is over its classes, and its costs price them."""

    def __init__(self, model: MixtureClassifier, columns: Columns) -> None:
        super().__init__(model.learner, columns)
        self.model = model

    @cached_property
    def policy(self) -> Table:
        classes = self.model.classes
        return (
            Decisions(self.model.loss, classes)
            if classes
            else Table(["no label yet"], np.zeros((1, 1)))
        )

    @cached_property
    def actions(self) -> tuple[Hashable, ...]:
        return self.policy.actions

    def posterior(self, rows: Rows) -> Array:
        if not self.model.classes:
            return np.ones((1, len(rows)))
        return self.model.predict_proba_many(rows.x).T

    @cached_property
    def colours(self) -> list[str]:
        """Each atom has that of the action taken at its centre."""
        centres = np.quantile(self.typical, 0.5, axis=1, method="lower")
        codes = self.codes(self.rows_at(centres))
        return [PALETTE[code % len(PALETTE)] if self.model.classes else GREY for code in codes]
