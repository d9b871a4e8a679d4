"""The rule for one row under a dependence. Whatever is in doubt goes to the general rule."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from ..dependence import Dependence, Level, Markov
from ..dependence.residuals import Mixture
from ..inference import RowPrior
from ..losses import AbsoluteError, Loss, NextObservation, Policy, Quantile, SquaredError
from .one_row import floor_of

type ActAfter = Callable[[Any, Any, float], Any]  # from `ahead`, x and known


def following(
    dependence: Dependence, row_prior: RowPrior, loss: Loss, policy: Policy, general: ActAfter
) -> ActAfter:
    if isinstance(dependence, Markov):
        return _by_regime(dependence, row_prior, policy, general)
    assert isinstance(dependence, Level)
    if not (type(loss) is SquaredError and loss.target is None):
        return general
    mean = dependence.residuals.mean_one

    def act(ahead: Any, x: Any, known: float) -> Any:
        action = mean(x, known, ahead)
        return general(ahead, x, known) if action is None else action

    return act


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
    if residuals.ratios:
        ratio = general((1.0, 1.0))
        return lambda ahead: ahead[0] * ratio
    score = general((0.0, 1.0))
    return lambda ahead: ahead[0] + ahead[1] * score


def _by_regime(markov: Markov, row_prior: RowPrior, policy: Policy, general: ActAfter) -> ActAfter:
    score, floor, choose, exp = markov.scorer, floor_of(row_prior), policy.choose_one, math.exp

    def act(ahead: list[float], x: Any, known: float) -> Any:
        top, action = max(scores := score(x, known)), None
        if top > -1e6:
            odds = [w * exp(s - top) for w, s in zip(ahead, scores)]  # noqa: B905
            action = choose(odds) if top + math.log(sum(odds)) > floor(x, known) else None
        return general(ahead, x, known) if action is None else action

    return act
