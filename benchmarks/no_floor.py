"""Regret on long streams whose structure a sample of 4,000 rows would miss, and after merges.

python benchmarks/no_floor.py [line|space|merge ...] [NAME=value ...]

A NAME is a constant of ebayes/summary/rivals.py, such as BLOCK=2048, so that it can be tuned again.
"""

import sys
import warnings

import numpy as np

import ebayes as eb
from ebayes import families
from ebayes.summary import rivals

PROBE = 20_000  # rows on which actions are compared with the Bayes rule's


def regret(rule, truth, x, **known):
    x, known = x[:PROBE], {name: values[:PROBE] for name, values in known.items()}
    bayes = eb.Rule(truth, eb.losses.SquaredError()).predict_many(x, **known)
    return np.square(rule.predict_many(x, **known) - bayes).sum() / len(x)


def both(name, truth, x, unit=1.0, **known):
    learner = eb.Learner(truth.family)
    learner.learn_many(x, **known)
    fit = eb.fit(x, truth.family, **known)
    ours, batch = (regret(rule, truth, x, **known) / unit for rule in (learner, fit.rule()))
    print(f"{name:44}learner {ours:.4f} ({learner.steps[-1].order} atoms)", end="")
    print(f"   fit {batch:.4f} ({fit.order} atoms)", flush=True)


def line():
    """As a share of the regret of one atom."""
    rng, n, grid = np.random.default_rng(0), 500_000, np.linspace(-4, 4, 41)
    se, bell = rng.uniform(0.5, 2, n), np.exp(-(grid**2) / 2)
    years, trials = rng.lognormal(0.5, 0.8, n), np.ceil(rng.lognormal(3, 1, n))
    means, rare = families.NormalMeans(), [0.99, 0.01]
    cases = {
        "means, 1% at 2": (eb.Prior(means, rare, mean=[0, 2]), se),
        "N(0, 0.03)": (eb.Prior(means, bell / bell.sum(), mean=grid * 0.03**0.5), se[:100_000]),
        "rates, 1% doubled": (eb.Prior(families.Poisson(), rare, rate=[1, 2]), years),
        "shares, 1% doubled": (eb.Prior(families.Binomial(), rare, p=[0.1, 0.2]), trials),
    }
    for name, (truth, values) in cases.items():
        x, known = truth.sample(len(values), rng, values), {truth.family.known: values}
        blind = eb.Prior.of(truth.family, np.ones(1), (truth.weights @ truth.theta)[None])
        unit = regret(eb.Rule(blind, eb.losses.SquaredError()), truth, x, **known)
        both(name, truth, x, unit, **known)


def space():
    """10⁶ rows. The groups' noise is 1 in every direction, unless said otherwise."""
    for name, d, weights, places, wider in [
        ("1.8 apart in 10 columns", 10, [1, 1], [[0, 0], [1.8, 0]], 1),
        ("1.8 apart in 20 columns", 20, [1, 1], [[0, 0], [1.8, 0]], 1),
        ("1.3 apart in 10 columns", 10, [1, 1], [[0, 0], [1.3, 0]], 1),
        ("1.8 apart, 9 to 1", 10, [9, 1], [[0, 0], [1.8, 0]], 1),
        ("1.8 apart, one with 1.5 times the variance", 10, [1, 1], [[0, 0], [1.8, 0]], 1.5),
        ("1.8 apart, beside a far group", 10, [1, 1, 1], [[0, 0], [1.8, 0], [0, 9]], 1),
        ("three, each 1.8 apart, in 6 columns", 6, [1, 1, 1], [[0, 0], [1.8, 0], [0.9, 1.56]], 1),
        ("one group", 10, [1], [[0, 0]], 1),
    ]:
        rng = np.random.default_rng(0)
        plane = np.linalg.qr(rng.normal(size=(d, 2)))[0].T
        cov = np.tile(np.eye(d), (len(weights), 1, 1))
        cov[-1] += (wider - 1) * np.outer(plane[0], plane[0])
        shares, mean = np.divide(weights, sum(weights)), places @ plane
        truth = eb.Prior(families.MultivariateNormal(), shares, mean=mean, cov=cov)
        both(name, truth, truth.sample(10**6, rng))


def merge():
    """Six shards of 20,000 rows, one group each, against one learner of them all; three seeds."""
    w, places = np.full(6, 1 / 6), np.random.default_rng(8).normal(size=(6, 8)) / 8**0.5
    vectors = families.MultivariateNormal()
    for name, truth in {
        "one column, 4 apart": eb.Prior(families.Normal(), w, mean=4 * np.arange(6), sd=1),
        "varied se, 4 apart": eb.Prior(families.NormalMeans(), w, mean=4 * np.arange(6)),
        "8 columns, about 5 apart": eb.Prior(vectors, w, mean=3.5 * places, cov=np.eye(8)),
        "8 columns, about 3 apart": eb.Prior(vectors, w, mean=2.2 * places, cov=np.eye(8)),
    }.items():
        totals, family = np.zeros(2), truth.family
        for rng in map(np.random.default_rng, range(3)):
            source, se = rng.integers(6, size=120_000), rng.uniform(0.5, 2, 120_000)
            known, shards = {"se": se} if family.known else {}, []
            x = np.empty((len(se), *truth.sample(1).shape[1:]))
            for i, own in enumerate(source == np.arange(6)[:, None]):
                atom = eb.Prior.of(family, np.ones(1), truth.theta[[i]])
                x[own] = atom.sample(own.sum(), rng, se[own])
                shards.append(eb.Learner(family))
                shards[-1].summarise_many(x[own], **dict.fromkeys(known, se[own]))
            one = eb.Learner(family)
            one.learn_many(x, **known)
            merged = shards[0].merge(*shards[1:])
            totals += [regret(each, truth, x, **known) for each in (merged, one)]
        print(f"{name:44}{totals[0] / totals[1]:.2f} times one learner's regret", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, value in (word.split("=") for word in sys.argv[1:] if "=" in word):
        setattr(rivals, name, type(getattr(rivals, name))(value))
    for part in [word for word in sys.argv[1:] if "=" not in word] or ["line", "space", "merge"]:
        globals()[part]()
