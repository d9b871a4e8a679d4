"""The rule for one row under a dependence. Whatever is in doubt goes to the general rule."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..data import TINY
from ..dependence import Dependence, Level, Markov
from ..dependence.residuals import Mixture
from ..inference import RowPrior
from ..losses import AbsoluteError, Loss, NextObservation, Policy, Quantile, SquaredError, Threshold
from ..regression.one_row import Parts
from .one_row import floor_of

type ActAfter = Callable[[Any, Any, float], Any]  # from `ahead`, x and known


def following(
    dependence: Dependence, row_prior: RowPrior, loss: Loss, policy: Policy, general: ActAfter
) -> ActAfter:
    if isinstance(dependence, Markov):
        return _by_regime(dependence, row_prior, policy, general)
    assert isinstance(dependence, Level)
    believed, vectors = dependence.residuals.believed_one, dependence.family.multivariate
    if (choose := choosing(loss, vectors)) is None:
        return general

    def act(ahead: Any, x: Any, known: float) -> Any:
        parts = believed(x, known, ahead)
        action = None if parts is None else choose(parts)
        return general(ahead, x, known) if action is None else action

    return act


def choosing(loss: Loss, vectors: bool) -> Callable[[Parts], Any] | None:
    """From a belief to the action, or to None if in doubt; for the losses that allow it."""
    if type(loss) is SquaredError and loss.target is None:
        return _mean_vector if vectors else _mean
    return _side(loss) if type(loss) is Threshold and loss.target is None and not vectors else None


def foreseeing(
    dependence: Dependence | None, loss: Loss, policy: Policy, general: Callable[[Any], Any]
) -> Callable[[Any], Any]:
    """For a row that has not been seen."""
    if dependence is None:
        return cache(general)
    if isinstance(dependence, Markov):
        return lambda ahead: general(ahead) if (a := policy.choose_one(ahead)) is None else a
    assert isinstance(dependence, Level)
    inner, residuals = (
        loss.loss if isinstance(loss, NextObservation) else loss,
        dependence.residuals,
    )
    moves_with_rows = (
        isinstance(inner, SquaredError | Quantile | AbsoluteError) and not inner.target
    )
    if not (moves_with_rows and isinstance(residuals, Mixture)) or dependence.family.multivariate:
        return general
    ratios = residuals.ratios
    unit = general((float(ratios), 1.0, 0.0))

    def act(ahead: Any) -> Any:
        forecast, scale, doubt = ahead
        return general(ahead) if doubt else forecast * unit if ratios else forecast + scale * unit

    return act


def _by_regime(markov: Markov, row_prior: RowPrior, policy: Policy, general: ActAfter) -> ActAfter:
    score, floor, choose, exp = markov.scorer, floor_of(row_prior), policy.choose_one, math.exp

    def act(ahead: list[float], x: Any, known: float) -> Any:
        top, action = max(scores := score(x, known)), None
        if top > -1e6:
            odds = [w * exp(s - top) for w, s in zip(ahead, scores)]  # noqa: B905
            action = choose(odds) if top + math.log(sum(odds)) > floor(x, known) else None
        return general(ahead, x, known) if action is None else action

    return act


def _mean(parts: Parts) -> Any:
    total = level = 0.0
    for odds, mean, _ in parts:
        total, level = total + odds, level + odds * mean
    return level / total


def _mean_vector(parts: Parts) -> Any:
    return _mean(parts).tolist()


def _side(loss: Threshold) -> Callable[[Parts], Any]:
    """The action, if it is the same for any chance of being above that Cantelli's bound allows."""
    threshold = loss.threshold
    choose = loss.on(np.array([-np.inf, np.inf])).choose_one

    def side(parts: Parts) -> Any:
        below = above = doubt = 0.0
        for odds, mean, sd in parts:
            far = (mean - threshold) / (sd + TINY)
            doubt += (unsure := odds / (1 + far * far))
            above, below = (
                (above + odds - unsure, below) if far > 0 else (above, below + odds - unsure)
            )
        action = choose([below + doubt, above])
        return action if action == choose([below, above + doubt]) else None

    return side
