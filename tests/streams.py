"""Streams with memory, and filters for them that owe nothing to the package."""

import numpy as np

import ebayes as eb
from ebayes import families

COARSE = eb.Schedule(ratio=1.6)
TWO = eb.Chain(
    eb.Prior(families.Normal(), [0.5, 0.5], mean=[0, 2], sd=1), [[0.97, 0.03], [0.05, 0.95]]
)


def states(n, seed=0, stay=0.95, k=2):
    """Each is kept with the chance `stay`, and otherwise drawn afresh."""
    rng = np.random.default_rng(seed)
    return rng.integers(k, size=n + 1)[np.cumsum(rng.random(n) > stay)]


def forward(likelihoods, first, transition):
    """The posterior of each row (m, k), one row at a time."""
    found = []
    for row in likelihoods:
        found.append(first * row / (first @ row))
        first = found[-1] @ transition
    return np.array(found)


def walk(n, seed=0, step=0.3):
    """A random walk, and its rows under noise of sd 1."""
    rng = np.random.default_rng(seed)
    level = step * rng.normal(size=n).cumsum()
    return level, rng.normal(level)


def kalman(x, step, se=1.0):
    mean, variance, found = 0.0, 1e9, []
    for value, noise in zip(x, np.broadcast_to(se, len(x)) ** 2, strict=True):
        gain = (variance := variance + step**2) / (variance + noise)
        mean, variance = mean + gain * (value - mean), (1 - gain) * variance
        found.append(mean)
    return np.array(found)


def learnt(x, family=None, loss=None, schedule=COARSE, known=None, **settings):
    learner = eb.Learner(family, loss, schedule, **settings)
    learner.learn_many(x, **(known or {}))
    return learner
