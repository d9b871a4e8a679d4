"""How often `regret().upper` covers the true regret, and its median ratio to it.

python benchmarks/regret_bound.py [unresolved] [ordinary] [--runs 30] [--only WORD]

Runs in which the truth has two or more atoms beyond the fit are left out, as the bound is not for
them. `short` is the share of runs in which the fit lacks one atom.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np

import ebayes as eb
from ebayes import families as F
from ebayes import losses


class Case(NamedTuple):
    truth: eb.Prior
    n: int
    known: tuple[float, float] | None = None  # the range of se, exposure or trials
    loss: losses.Loss | None = None


def normal(weights, mean, sd=1):
    return eb.Prior(F.Normal(), weights, mean=mean, sd=sd)


def means(weights, mean):
    return eb.Prior(F.NormalMeans(), weights, mean=mean)


def poisson(weights, rate):
    return eb.Prior(F.Poisson(), weights, rate=rate)


def space(d, weights, along, scales=1.0):
    """The means lie along the diagonal."""
    mean = np.outer(along, np.full(d, d**-0.5)) * scales
    return eb.Prior(F.MultivariateNormal(), weights, mean=mean, cov=np.eye(d) * np.square(scales))


def packed(family, weights, theta):
    return eb.Prior.of(family, np.array(weights), np.array(theta, float))


HALF = [0.5, 0.5]
PAIR = F.Product(F.Normal(), F.Poisson())
UNRESOLVED = {
    "normal, 1 apart": Case(normal(HALF, [0, 1]), 1000),
    "normal, 1.5 apart": Case(normal(HALF, [0, 1.5]), 1000),
    "normal, 2 apart, 200 rows": Case(normal(HALF, [0, 2]), 200),
    "normal, 1 apart, 20,000 rows": Case(normal(HALF, [0, 1]), 20_000),
    "normal, 0.8 and 0.2": Case(normal([0.8, 0.2], [0, 1.5]), 1000),
    "normal, unlike sd": Case(normal([0.6, 0.4], [0, 1.5], [1.2, 0.9]), 500),
    "normal, 10 rows in the tail": Case(normal([0.99, 0.01], [0, 2.8]), 1000),
    "normal, beside a third": Case(normal([0.3, 0.3, 0.4], [0, 1.6, 5]), 1000),
    "normal, a threshold": Case(normal(HALF, [0, 1.5]), 1000, loss=losses.Threshold(1.2)),
    "normal, naming atoms": Case(normal(HALF, [0, 1.5]), 1000, loss=losses.ZeroOne()),
    "means, 0.6 apart": Case(means(HALF, [0, 0.6]), 1000),
    "means, 5 rows in the tail": Case(means([0.995, 0.005], [0, 2.5]), 1000),
    "means, beside a third": Case(means([0.35, 0.35, 0.3], [0, 1, 3]), 1000),
    "means, varied se": Case(means([0.7, 0.3], [0, 0.5]), 1000, (0.5, 2)),
    "poisson": Case(poisson(HALF, [4, 5.2]), 1000),
    "poisson, beside a third": Case(poisson([0.4, 0.3, 0.3], [1, 4, 6]), 1000),
    "poisson, rare events": Case(poisson([0.8, 0.2], [0.1, 0.35]), 1000, (0.5, 2)),
    "binomial": Case(packed(F.Binomial(), HALF, [[0.3], [0.36]]), 500, (10, 30)),
    "exponential": Case(packed(F.Exponential(), HALF, [[1], [1.5]]), 500),
    "gamma": Case(eb.Prior(F.Gamma(), HALF, shape=[6, 10], scale=1), 500),
    "negative binomial": Case(packed(F.NegativeBinomial(), HALF, [[5, 20], [10, 20]]), 500),
    "cauchy": Case(packed(F.Cauchy(), HALF, [[0, 1], [1, 1]]), 500),
    "2 columns": Case(space(2, HALF, [0, 1.8]), 1000),
    "2 columns, beside a third": Case(space(2, [0.4, 0.2, 0.4], [0, 1.8, 7]), 1000),
    "4 columns, unlike units": Case(space(4, HALF, [0, 2], np.array([1, 1, 3, 0.2])), 1000),
    "10 columns": Case(space(10, HALF, [0, 2.2]), 1000),
    "10 columns, 0.85 and 0.15": Case(space(10, [0.85, 0.15], [0, 2.5]), 1000),
    "normal × poisson": Case(packed(PAIR, HALF, [[0, 1, 4], [0.8, 1, 5]]), 500),
}
ORDINARY = {
    "normal, 2.5 apart": Case(normal(HALF, [0, 2.5]), 4000),
    "normal, three": Case(normal([0.5, 0.3, 0.2], [0, 3, 7], [1, 0.7, 1.5]), 4000),
    "normal, 6 apart": Case(normal(HALF, [0, 6]), 1000),
    "normal, a threshold": Case(normal([0.9, 0.1], [0, 4]), 2000, loss=losses.Threshold(2)),
    "means, sparse": Case(means([0.9, 0.1], [0, 4]), 2000),
    "poisson, three": Case(poisson([0.6, 0.3, 0.1], [0.5, 4, 12]), 2000),
    "binomial": Case(packed(F.Binomial(), HALF, [[0.2], [0.5]]), 1000, (10, 30)),
    "2 columns": Case(space(2, HALF, [0, 4]), 2000),
    "10 columns": Case(space(10, HALF, [0, 5]), 2000),
}


def run(case, seed):
    """The atoms that the fit lacks, the true regret, and its bound."""
    rng, family = np.random.default_rng(seed), case.truth.family
    known = case.known and rng.uniform(*case.known, case.n)
    known = known.round() if family.known == "trials" else known
    learner = eb.Learner(family, case.loss)
    given = {family.known: known} if case.known else {}
    learner.learn_many(case.truth.sample(case.n, rng, known), **given)
    lacking = len(case.truth) - learner.steps[-1].order
    return lacking, learner.regret(case.truth).current, learner.regret().upper


if __name__ == "__main__":
    parts = {"unresolved": UNRESOLVED, "ordinary": ORDINARY}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        print(f"{part:32}{'runs':>6}{'short':>7}{'covered':>9}{'ratio':>8}")
        for name, case in parts[part].items():
            if arguments.only in name:
                runs = np.array([run(case, seed) for seed in range(arguments.runs)])
                lacking, exact, upper = runs[runs[:, 0] <= 1].T
                figures = f"{np.mean(lacking == 1):7.0%}{np.mean(exact <= upper):9.0%}"
                ratio = np.median(upper / np.maximum(exact, 1e-300))
                print(f"  {name:30}{len(exact):6}{figures}{ratio:8.1f}", flush=True)
