"""Fits the penalty's constants again, and asks of each term whether it pays.

python benchmarks/tune.py [drop | refit | NAME=VALUE,... ] [--kinds KIND ...] [--seed S]

drop            the regret without each term in turn
refit           each constant moved to where the regret is least, one after another
NAME=VALUE,...  the regret with those constants set together

It draws its own mixtures. A figure is the cumulative regret as a share of that at the constants in
the source: the geometric mean over the mixtures, with its standard error. `tune_experts.py` drops
the classifier's experts.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import ebayes as eb
from ebayes import families
from ebayes.methods.hathaway import penalty

# Each term's constant, and the value at which the term is gone.
TERMS = {
    "PLACE_IN_COLUMNS": 0.0,
    "A_COLUMN": 0.0,
    "VECTOR": 0.0,
    "LEAST_A_COLUMN": -100.0,
    "OVERFIT": 0.0,
    "BLURRED": 0.0,
    "RARE": 1.0,
    "PLACE": 0.0,
    "WEIGHT": 0.0,
    "SCALE": 0.0,
    "TEMPERATURE": 1.0,
}
FITTED = "PLACE", "WEIGHT", "WEIGHT_ROWS", "SCALE", "TEMPERATURE", "SHRINK"
FITTED += "PLACE_IN_COLUMNS", "A_COLUMN", "VECTOR", "LEAST_A_COLUMN", "OVERFIT"
SOURCE = {name: getattr(penalty, name) for name in {*TERMS, *FITTED}}
STEP = 1.4  # the factor by which `refit` tries a constant on either side
WARM_UP = 20  # rows that are not scored, as on the scoreboard


def shares(rng, k):
    return rng.dirichlet(np.full(k, 2)) * (1 - 0.02 * k) + 0.02


def places(rng, k):
    """Neighbours from heavily overlapping to well apart."""
    return np.cumsum(rng.uniform(1.8, 6, k))


def normal(rng):
    k = rng.integers(1, 7)
    sd = rng.lognormal(0, rng.choice([0, 0.35]), k)
    return eb.Prior(families.Normal(), shares(rng, k), mean=places(rng, k), sd=sd), 3000


def apart(rng):
    """Groups that are narrow beside the range of the rows."""
    k = rng.integers(2, 7)
    mean = np.cumsum(rng.choice([3, 5, 60, 1000], k))
    return eb.Prior(families.Normal(), shares(rng, k), mean=mean, sd=rng.lognormal(0, 0.5, k)), 3000


def means(rng):
    k = rng.integers(1, 5)
    return eb.Prior(families.NormalMeans(), shares(rng, k), mean=places(rng, k)), 3000


def counts(rng):
    k = rng.integers(1, 5)
    return eb.Prior(
        families.Poisson(), shares(rng, k), rate=(places(rng, k) / 2.2 - 0.5) ** 2
    ), 3000


def in_columns(rng, d, weights, gap):
    k = len(weights)
    roots = np.eye(d) + rng.normal(size=(k, d, d)) * rng.choice([0, 0.3, 0.6]) / d**0.5
    mean = rng.normal(size=(k, d)) * gap / (2 * d) ** 0.5
    return eb.Prior(families.MultivariateNormal(), weights, mean=mean, cov=roots @ roots.mT)


def plane(rng):
    return in_columns(rng, 2, shares(rng, rng.integers(2, 7)), rng.uniform(4, 9)), 3000


def vectors(rng):
    d, weights = rng.choice([2, 2, 3, 4, 6, 8, 12]), shares(rng, rng.integers(2, 7))
    return in_columns(rng, d, weights, rng.uniform(4, 9)), 3000


def wide(rng):
    d, weights = rng.choice([20, 32, 48, 64]), shares(rng, rng.integers(2, 6))
    return in_columns(rng, d, weights, rng.uniform(7, 18)), 2000


def nested(rng):
    """Long enough for cells to merge, with a narrow group inside a wide one."""
    mean, sd = rng.normal(size=2), [10 ** rng.uniform(-2.5, -1), 5]
    return eb.Prior(families.Normal(), shares(rng, 2), mean=mean, sd=sd), 200_000


def long(rng):
    """Long enough for the sample to be thinned, with one rare group."""
    weights = np.append(shares(rng, 2) * 0.999, 0.001)
    return in_columns(rng, rng.choice([2, 4, 8]), weights, rng.uniform(5, 9)), 100_000


KINDS = {
    normal: 30,
    apart: 10,
    nested: 10,
    means: 10,
    counts: 10,
    plane: 40,
    vectors: 50,
    wide: 10,
    long: 10,
}  # mixtures


def trial(constants, case):
    """One stream's cumulative regret, and whether it ended at the true order."""
    kind, seed = case
    vars(penalty).update(SOURCE | constants)
    truth, n = kind(rng := np.random.default_rng([*seed, *kind.__name__.encode()]))
    x, learner = truth.sample(n, rng), eb.Learner(truth.family, detector=None)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        excess = learner.process_many(x) - eb.Rule(truth, learner.loss).predict_many(x)
    # A group's first row costs about its squared distance, whatever the penalty.
    paid = np.minimum(np.square(excess[WARM_UP:]).reshape(n - WARM_UP, -1).sum(axis=1), 100)
    return paid.sum(), learner.steps[-1].order == len(truth)


class Trials:
    def __init__(self, executor, names, seed):
        self.executor, self.names = executor, names
        kinds = [kind for kind in KINDS if kind.__name__ in names]
        self.cases = [(kind, (seed, i)) for kind in kinds for i in range(KINDS[kind])]
        self.kinds = np.array([kind.__name__ for kind, _ in self.cases])
        self.usual, right = self.run({})
        names = "".join(f"{name:>8}" for name in names)
        print(f"{len(self.cases)} mixtures; {right.sum():.0f} end at the true order")
        print(f"{'':34}{'regret':>13}{names}  true order", flush=True)

    def run(self, constants):
        return np.transpose(list(self.executor.map(partial(trial, constants), self.cases)))

    def compared(self, label, constants):
        """Prints one line, and gives the mean log ratio."""
        regret, right = self.run(constants)
        logs = np.log(regret / self.usual)
        each = [np.exp(logs[self.kinds == name].mean()) for name in self.names]
        print(
            f"{label:34}{np.exp(logs.mean()):6.3f} ±{logs.std() / len(logs) ** 0.5:6.3f}"
            f"{''.join(f'{ratio:8.3f}' for ratio in each)}{right.sum():12.0f}",
            flush=True,
        )
        return logs.mean()


def drop(trials):
    for name, gone in TERMS.items():
        trials.compared(f"without {name}", {name: gone})


def refit(trials):
    best, least = {}, 0.0
    for name in FITTED:
        for factor in STEP, 1 / STEP:
            while True:
                tried = best | {name: (value := (SOURCE | best)[name] * factor)}
                if (found := trials.compared(f"{name}={value:.3g}", tried)) >= least:
                    break
                best, least = tried, found
            if name in best:
                break
    print("best:", " ".join(f"{name}={value:.3g}" for name, value in best.items()) or "as they are")
    print("That figure flatters them: try them again under another --seed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("parts", nargs="*", default=["drop", "refit"])
    parser.add_argument("--kinds", nargs="+", default=[kind.__name__ for kind in KINDS])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs) as executor:
        trials = Trials(executor, arguments.kinds, arguments.seed)
        for part in arguments.parts:
            if "=" in part:
                given = (pair.split("=") for pair in part.split(","))
                trials.compared(part, {name: float(value) for name, value in given})
            else:
                {"drop": drop, "refit": refit}[part](trials)
