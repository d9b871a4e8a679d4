"""Asks of each of the classifier's experts whether it pays.

python benchmarks/tune_experts.py [EXPERT,... ...] [--labels few|all] [--seeds N] [--first S]

An expert is dropped by silencing it and sharing its starting weight among the rest. A figure is the
cost without it as a share of the cost with it: the geometric mean over the real streams of
`few_labels.py` and two more, with its standard error over the draws of the labels.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import few_labels
import numpy as np
from few_labels import HELD_OUT, from_r, plain
from threadpoolctl import threadpool_limits

import ebayes as eb
from ebayes.estimators.classifier import weighting

# In these the rare class overlaps the common one, so that the classes' shares matter.
STREAMS = few_labels.STREAMS | {
    "default": (lambda: from_r("ISLR", "Default", "default"), plain, 0.02),
    "attrition": (lambda: from_r("modeldata", "attrition", "Attrition"), plain, 0.1),
}
START, TEMPERED = weighting.START.copy(), weighting.tempered


@cache
def table(name):
    return STREAMS[name][0]()


def trial(dropped, every_label, case):
    name, seed = case
    heard = ~np.isin(weighting.EXPERTS, dropped)
    weighting.START[:] = START * np.where(heard, START.sum() / START[heard].sum(), 1)
    weighting.tempered = lambda scores: TEMPERED(scores * heard[:, None])
    (x, y), (_, price, share) = table(name), STREAMS[name]
    costs, rng = price(y.max() + 1), np.random.default_rng([seed, 1])
    loss = eb.losses.CostMatrix({a: dict(enumerate(c)) for a, c in enumerate(costs.tolist())})
    labels = np.where(rng.random(len(y)) < (1 if every_label else share), y, None)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return costs[eb.MixtureClassifier(loss, seed=seed).process_many(x, labels), y].mean()


def compare(executor, groups, every_label, seeds):
    cases = [(name, seed) for name in STREAMS for seed in seeds]

    def costs(dropped):
        found = executor.map(partial(trial, dropped, every_label), cases)
        return np.reshape(list(found), (len(STREAMS), -1))

    usual, held_out = costs([]), np.isin(list(STREAMS), list(HELD_OUT))
    print(f"{'without':16}{'cost':>13}  held out" + "".join(f"{name:>10}" for name in STREAMS))
    for group in groups:
        found = costs(group.split(","))
        ratios = np.log(found.mean(axis=1) / usual.mean(axis=1))
        error = np.log(found / usual).mean(axis=0).std() / max(len(seeds) - 1, 1) ** 0.5
        print(
            f"{group:16}{np.exp(ratios.mean()):6.3f} ±{error:5.3f}"
            f"{np.exp(ratios[held_out].mean()):10.3f}"
            + "".join(f"{r:10.2f}" for r in np.exp(ratios)),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=weighting.EXPERTS)
    parser.add_argument("--labels", choices=["few", "all"], default="few")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    with ProcessPoolExecutor(arguments.jobs) as executor:
        compare(executor, arguments.groups, arguments.labels == "all", seeds)
