"""How far to believe each expert, learnt from what they said of labels before seeing them."""

from typing import Any

import numpy as np

from ...data import Array

# benchmarks/tune_experts.py asks whether each pays.
EXPERTS = "shared", "own", "process", "atoms", "shares"
START = np.array([0.35, 0.3, 0.8, 0.65, 0.1])
LEAST = np.array([0, 0, 0, 0.05, 0])  # the atoms hear of each label at once
FIRMNESS = 8.0  # the precision of the weights about their start
TOGETHER = 0.4  # the relative standard deviation of a factor common to them all
PATIENCE = 2.0  # log odds beyond this count only by their logarithm
# The odds that a row is a stranger are exp(level) · labels^−FADING · (1 + remoteness)^RISING.
LEVEL, FADING, RISING = -0.5, 1.45, 2.2
LEVEL_FIRMNESS = 0.5
UNSEEN = 4.0  # how much likelier a stranger is to be of a class with no label yet
STEPS = 3


def tempered(scores: Array) -> Array:
    """No expert has a veto: the models are wrong, and most wrong where they are surest."""
    return -PATIENCE * np.log(np.maximum.reduce(scores, -1, keepdims=True) + PATIENCE - scores)


def strangeness(labels: float, remote: Any) -> Any:
    """The odds, at level 0, that the labelled rows say nothing of a row so unlike them."""
    return labels**-FADING * (1 + remote) ** RISING


def learnt(
    weights: Array, level: float, said: Array, strange: Array, y: Array, w: Array
) -> tuple[Array, float]:
    """The most probable weights and level of doubt, by Fisher scoring.

    `said` is (labels, experts, classes), and NaN for a class that had no label at the time.
    """
    closed = np.where(np.isnan(said[:, 0]), -np.inf, 0)
    said, row = np.nan_to_num(said), np.arange(len(y))
    share = 1 / np.where(np.isinf(closed), UNSEEN, 1).sum(axis=1)
    precision = np.linalg.inv(np.eye(len(START)) / FIRMNESS + TOGETHER**2 * np.outer(START, START))
    for _ in range(STEPS):
        belief, odds = softmax(weights @ said + closed), strange * np.exp(level)
        doubts = odds / (1 + odds)
        heeded = w * belief[row, y] / (belief[row, y] + odds * share + 1e-300)
        centred = said - said @ belief[..., None]
        slope = heeded @ centred[row, :, y] - precision @ (weights - START)
        curve = ((centred * (belief * heeded[:, None])[:, None]) @ centred.mT).sum(axis=0)
        free = (weights > LEAST) | (slope > 0)
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve((curve + precision)[np.ix_(free, free)], slope[free])
        weights = np.maximum(weights + step / max(1, 2 * np.abs(step).max()), LEAST)
        pull = w @ (1 - doubts) - heeded.sum() - LEVEL_FIRMNESS * (level - LEVEL)
        curve = w @ (doubts * (1 - doubts)) + LEVEL_FIRMNESS
        level += float(np.clip(pull / curve, -1, 1))
    return weights, level


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - np.maximum.reduce(scores, -1, keepdims=True))
    odds /= np.add.reduce(odds, -1, keepdims=True)
    return odds
