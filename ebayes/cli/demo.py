"""`ebayes demo`: the main job, on a year of real insurance claims."""

from collections.abc import Iterator

import numpy as np

from .. import families, methods
from ..learner import Learner
from . import summary
from .models import Decider

# How many of 9,461 motor policies had 0, 1, … 7 claims in a year: Table 6.1 of Efron and Hastie,
# Computer Age Statistical Inference (2016).
POLICIES = np.array([7840, 1317, 239, 42, 14, 4, 4, 1])


def lines() -> Iterator[str]:
    claims = np.arange(len(POLICIES))
    stream = np.random.default_rng(0).permutation(np.repeat(claims, POLICIES))
    yield f"One year's claims on {len(stream):,} motor policies (Efron and Hastie 2016, Table 6.1)."
    yield "Each holder has a rate of claims that is never seen. What should we expect next year?"
    yield "The policies arrive in random order; each gets an estimate, and is then learnt from.\n"
    learner = Learner(families.Poisson())
    actions = learner.process_many(stream)
    yield f"{'policy':>7} {'claims':>7} {'estimate':>9}"
    for row in [0, 1, 10, 100, 1000, *np.flatnonzero(stream > 1)[-2:], len(stream) - 1]:
        yield f"{row + 1:>7,} {stream[row]:>7} {actions[row]:>9.3f}"
    yield "\n" + "\n".join(summary.lines(Decider(learner)))
    yield "\nThe rule now, beside Robbins's formula, which is erratic where policies are few:"
    yield f"{'claims':>7} {'policies':>9} {'ebayes':>7} {'Robbins':>8}"
    robbins = methods.robbins(claims, POLICIES)
    for x, ours in zip(claims, learner.predict_many(claims), strict=True):
        yield f"{x:>7} {POLICIES[x]:>9,} {ours:>7.3f} {robbins[x]:>8.3f}"
    yield "\nOn your own file: ebayes run claims.csv --family poisson"
