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
from ..limits import Budget, Discoveries
from ..losses.finite import Table
from ..model import Fit, Truth
from ..prior import Prior
from ..summary import Sample, absorb
from ..summary.sample import SIZE
from .canvas import GREY, hue
from .scene import Columns, Scene, drawn


class Labelled(Scene):
    """A classifier's posterior is over its classes, and its costs price them."""

    def __init__(self, model: MixtureClassifier, columns: Columns) -> None:
        super().__init__(model.learner, columns)
        self.model = model

    @cached_property
    def policy(self) -> Table:
        if not self.model.classes:
            return Table(["no label yet"], np.zeros((1, 1)))
        return Decisions(self.model.loss, self.model.classes)

    @cached_property
    def actions(self) -> tuple[Hashable, ...]:
        return self.policy.actions

    def posterior(self, rows: Rows) -> Array:
        if not self.model.classes:
            return np.ones((1, len(rows)))
        return self.model.predict_proba_many(rows.x).T

    def codes(self, rows: Rows) -> Array:
        return self.policy.choose(self.posterior(rows))

    @cached_property
    def colours(self) -> list[str]:
        """Each atom has that of the action taken at its centre."""
        centres = np.quantile(self.typical, 0.5, axis=1, method="lower")
        codes = self.codes(self.rows_at(centres))
        return [hue(code) if self.model.classes else GREY for code in codes]


class Whole(Scene):
    """A fit has all its rows, and no steps."""

    def __init__(self, fit: Fit, columns: Columns) -> None:
        self.fit, self.rule, self.steps, self.resolution = fit, fit.rule(), (), None
        self.names, self.every = (
            self._names([columns] if isinstance(columns, str) else columns),
            fit.rows(),
        )
        self.numbers = np.flatnonzero(self.every.as_turns().w) + 1  # of the rows that were used
        used = self.every[self.numbers - 1]
        rows = Rows(used.x, w=used.mass, known=used.known).compact()
        if self.family.multivariate or np.ptp(rows.known):
            self.summary = Sample.whole(rows).thinned(None, np.random.default_rng(0), SIZE)
        else:
            self.summary = absorb(None, rows, None, (0,))

    @cached_property
    def best(self) -> Prior | None:  # type: ignore[override]
        """Where features decide, it takes a further fit, so only some pictures ask for it."""
        return self.fit.prior

    @cached_property
    def prior(self) -> Prior | None:  # type: ignore[override]
        return self.fit.average if self.rule.regression is None else self.best

    @property
    def drawable(self) -> bool:
        return True

    @property
    def effects(self) -> list[dict[str, Any]]:
        return self.fit.effects()

    @cached_property
    def sample(self) -> Rows:
        return drawn(self.every)


def stream_of(model: Any, columns: Columns = None, truth: Truth = None) -> Scene:
    """For a picture of the steps."""
    if isinstance(model, Fit):
        raise TypeError("a Fit has no steps: draw it with shrinkage, fit or decisions")
    return scene_of(model, columns, truth)


def scene_of(model: Any, columns: Columns = None, truth: Truth = None) -> Scene:
    if isinstance(model, Scene):
        return model
    if isinstance(model, MixtureClassifier):
        return Labelled(model, columns)
    if isinstance(model, Fit):
        return Whole(model, columns)
    if isinstance(model, Budget | Discoveries):
        scene = Scene(model.learner, columns, truth)
        scene.limit = model
        return scene
    learner = model.learner if isinstance(model, MixtureEstimator) else model
    if not isinstance(learner, Learner):
        raise TypeError(
            "a picture is of a Learner, a Fit, a Discoveries, a Budget or a river estimator, not "
            f"of a {type(model).__name__}; of a Keyed, draw keyed[key] or keyed.shared"
        )
    return Scene(learner, columns, truth)
