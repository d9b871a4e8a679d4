"""The posterior over the atoms, as clusters and as features."""

from typing import Any

import numpy as np
from river import base

from ..state import Estimator
from . import frames
from .base import MixtureEstimator, Row


class Posteriors(MixtureEstimator):
    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        self._learn(x, w)

    def learn_many(self, X: Any, *, w: Any = None) -> None:
        self._learn_batch(*self._checked(X, w))

    @property
    def ids(self) -> tuple[int, ...]:
        """Of the atoms. An atom keeps its id for as long as it claims much the same rows."""
        return (0,) if self.learner.prior is None else self.learner.prior.ids

    def _posterior(self, x: Row) -> list[float]:
        return self.learner.rule.shares_one(np.atleast_1d(self._values(x))).tolist()


class MixtureClusterer(Posteriors, base.Clusterer):
    """Clusters whose number is learnt, and whose ids persist from step to step.

    >>> model = MixtureClusterer()
    >>> rng = np.random.default_rng(0)
    >>> for value in rng.normal(rng.choice([0, 9], 200)):
    ...     model.learn_one({"x": value})
    >>> len(model.centers), model.predict_one({"x": 0.5}) == model.predict_one({"x": 8.0})
    (2, False)
    """

    tag = Estimator.CLUSTERER

    @property
    def centers(self) -> dict[int, dict[Any, float]]:
        prior = self.learner.prior
        if prior is None:
            return {}
        names = self.learner.rule.reader.columns or range(prior.dimension)
        centres = prior.family.centre(prior.theta, prior.family.default_known or 1.0)
        atoms = zip(prior.ids, centres.reshape(len(prior), -1).tolist(), strict=True)
        return {atom: dict(zip(names, centre, strict=True)) for atom, centre in atoms}

    def predict_one(self, x: Row) -> int:
        rule = self.learner.rule
        if (row := rule.quick(x, None, None, None)) is not None:
            return rule.act(*row)
        return self.ids[int(np.argmax(self._posterior(x)))]

    def predict_proba_one(self, x: Row) -> dict[int, float]:
        return dict(zip(self.ids, self._posterior(x), strict=True))

    def predict_many(self, X: Any) -> Any:
        posterior = self.learner.rule.shares(self._rows(X))
        return frames.series(np.array(self.ids)[posterior.argmax(axis=0)], X)

    def predict_proba_many(self, X: Any) -> Any:
        return frames.table(self.learner.rule.shares(self._rows(X)).T, self.ids, X)


class MixtureTransformer(Posteriors, base.Transformer):
    """Turns a row into its posterior probabilities, one feature `atom_<id>` an atom.

    >>> model = MixtureTransformer()
    >>> rng = np.random.default_rng(0)
    >>> model.learn_many([{"x": v} for v in rng.normal(rng.choice([0, 9], 200))])
    >>> sorted(round(p, 3) for p in model.transform_one({"x": 8.0}).values())
    [0.0, 1.0]
    """

    tag = Estimator.TRANSFORMER

    def transform_one(self, x: Row) -> dict[str, float]:
        return dict(zip(self._features(), self._posterior(x), strict=True))

    def transform_many(self, X: Any) -> Any:
        return frames.table(self.learner.rule.shares(self._rows(X)).T, self._features(), X)

    def _features(self) -> list[str]:
        return [f"atom_{atom}" for atom in self.ids]
