"""The order found in tables of several columns, by `eb.fit` and by a learner.

python benchmarks/columns.py [noise | wide | rounded | totals | levels ...] [--columns D ...]
                             [--seeds S] [--set NAME=VALUE ...]

noise    what a false atom gains from noise, a column: `LEAST_A_COLUMN` must stay above it
others   the true order, and those found on each seed
--set    tries other values of the constants in the penalty and in `families/numerics`
"""

import argparse
import warnings
from functools import partial
from itertools import product

import numpy as np

import ebayes as eb
from ebayes.data import Rows
from ebayes.families.numerics import covariances, levels, redundancy
from ebayes.fitting import Neighbours, Problem, cuts, expect, run_em, single, started
from ebayes.methods.hathaway import penalty

ROWS = 3000


def in_many(rng, d, shares, rho, spread):
    """Groups in a row, 9 sd apart, along one column or a random direction."""
    cov = rho ** np.abs(np.subtract.outer(range(d), range(d)))
    step = rng.normal(size=d) if spread else np.eye(d)[0]
    step *= 9 / np.sqrt(step @ np.linalg.solve(cov, step) if spread else 1)
    group = rng.choice(len(shares), (ROWS, 1), p=np.divide(shares, sum(shares)))
    return rng.multivariate_normal(np.zeros(d), cov, ROWS) + group * step


def two(rng, n=ROWS, d=2, rho=0.0, gap=5):
    group = rng.integers(0, 2, n)
    noise = rng.multivariate_normal(rng.random(d), (1 - rho) * np.eye(d) + rho, n)
    return noise + gap * group[:, None], group


def to_step(x, step):
    return step * np.round(x / step) if step else x


def in_steps(rng, n, d, rho, step):
    return to_step(two(rng, n, d, rho)[0], step)


def with_formula(rng, slopes, step, parts_step):
    x = two(rng, d=len(slopes))[0]
    return np.column_stack([to_step(x, parts_step), to_step(x @ slopes, step)])


def with_levels(rng, counts, copied, gap):
    """In a share `copied` of the rows, each further column is the group itself."""
    x, group = two(rng, gap=gap)
    more = rng.integers(0, counts, (ROWS, len(counts)))
    return np.column_stack([x, np.where(rng.random(more.shape) < copied, group[:, None], more)])


def cases(part, columns):
    """Each is the true order, and what draws the rows."""
    if part == "wide":
        shapes = [1], [1, 1], [1, 1, 1], [8, 2, 1]
        for d, shares, (rho, spread) in product(columns, shapes, [(0, 0), (0, 1), (0.8, 1)]):
            yield len(shares), partial(in_many, d=d, shares=shares, rho=rho, spread=spread)
    if part == "rounded":
        for n, d, rho, step in product([ROWS, 100_000], [2, 4], [0, 0.8], [1, 1.5]):
            yield 2, partial(in_steps, n=n, d=d, rho=rho, step=step)
    if part == "totals":
        formulas = [1, 1, 1], [0.25] * 4, [1, -1]
        for slopes, (step, parts) in product(formulas, [(1, 0), (0.01, 0), (0.1, 0.1), (1, 1)]):
            yield 2, partial(with_formula, slopes=slopes, step=step, parts_step=parts)
    if part == "levels":
        for counts, copied, gap in product([[2], [5], [12], [2, 2, 3, 7]], [0, 0.6], [2.5, 5]):
            yield 2, partial(with_levels, counts=counts, copied=copied, gap=gap)


def orders(part, columns, seeds):
    for order, draw in cases(part, columns):
        fitted, learnt = [], []
        for seed in range(seeds):
            x, learner = draw(np.random.default_rng(seed)), eb.Learner()
            learner.learn_many(x)
            fitted.append(eb.fit(x).order)
            learnt.append(learner.steps[-1].order)
        print(f"{part} {draw.keywords}: true {order}, fit {fitted}, learner {learnt}", flush=True)


def noise(columns):
    rng = np.random.default_rng(0)
    for d, rows_a_column in product(columns, [0.5, 2, 8, 32]):
        rows = Rows.of(rng.normal(size=(int(d * rows_a_column), d)))
        problem = Problem(eb.families.MultivariateNormal(), rows, 1e-9, pseudo_count=1)
        at, gains = expect(problem, started(problem, [single(problem, 1, penalty.SHRINK)])), []
        for _ in range(2):
            around = Neighbours.of(problem, at, 0, rng)
            fits = started(problem, [*around.splits(2, 9, 1), *around.births()])
            more = run_em(problem, expect(problem, fits), 8, 0.1)
            gains.append(f"{(more.value.max() - at.value[0]) / d:.2f}")
            at = more[[more.value.argmax()]]
        print(f"{d} columns, {len(rows)} rows: a second and a third atom gain", *gains, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("parts", nargs="*", default=["wide", "rounded", "totals", "levels"])
    parser.add_argument("--columns", nargs="+", type=int, default=[30, 64])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", nargs="+", default=[])
    arguments = parser.parse_args()
    for name, value in (pair.split("=") for pair in arguments.set):
        (module,) = (m for m in (penalty, covariances, levels, redundancy, cuts) if name in vars(m))
        setattr(module, name, type(getattr(module, name))(value))
    warnings.simplefilter("ignore", eb.MisfitWarning)
    for part in arguments.parts:
        if part == "noise":
            noise(arguments.columns)
        else:
            orders(part, arguments.columns, arguments.seeds)
