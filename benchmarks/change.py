"""Change detection and merging: what they cost, and how good they are.

python benchmarks/change.py [cost] [alarms] [regret] [merge] [--times K]

`--times` multiplies the number of streams or seeds.
"""

import argparse
import copy
import time
import warnings

import numpy as np
from river.drift import ADWIN

import ebayes as eb
from ebayes import drift, families
from ebayes.data.rows import Rows

CHANGES = {
    "a mean moves by 1": ([0.5, 0.5], [0, 5]),
    "weights to 0.8, 0.2": ([0.8, 0.2], [0, 4]),
    "a 10% atom at 8": ([0.45, 0.45, 0.1], [0, 4, 8]),
}


def mixture(d, weights=(0.5, 0.5), means=(0, 4)):
    """In several dimensions the means lie along the diagonal, so no column shows much."""
    if d == 1:
        return eb.Prior(families.Normal(), weights, mean=means, sd=1)
    means = np.outer(means, np.full(d, d**-0.5))
    return eb.Prior(families.MultivariateNormal(), weights, mean=means, cov=np.eye(d))


def excess(truth, x, actions):
    return np.square(actions - eb.Rule(truth, eb.losses.SquaredError()).predict_many(x)).sum()


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def each(call, rows):
    for row in rows:
        call(row)


def cost(times):
    print("µs a row, on a steady stream")
    for d, n in ((1, 1_000_000), (8, 200_000)):
        rows = Rows.of(mixture(d).sample(n, 0))
        took = seconds(drift.Monitor().after, rows, drift.DEFAULT, mixture(d), 0)
        print(f"  the detector alone, {d}-D{took / n * 1e6:22.3f}")
    x = mixture(1).sample(600_000, 0)
    later = x[400_000:].tolist()
    for name, detector in (("on", drift.DEFAULT), ("off", None)):
        learner = eb.Learner(loss=eb.losses.Threshold(2.0), detector=detector)
        learner.learn_many(x[:400_000])
        took = min(seconds(each, copy.copy(learner).process_one, later) for _ in range(3))
        print(f"  process_one, detection {name:4}{took / len(later) * 1e6:18.3f}")
    took = seconds(each, ADWIN().update, later)
    print(f"  river's ADWIN alone{took / len(later) * 1e6:26.3f}")


def alarms(times):
    print("Steady streams that raised an alarm (the detector alone; the bound is 1%)")
    wrong = np.random.default_rng(0).standard_t
    for name, d, n, streams, draw in (
        ("1-D", 1, 1_000_000, 10, lambda n, seed: mixture(1).sample(n, seed)),
        ("1-D, t with 2 df", 1, 1_000_000, 10, lambda n, seed: wrong(2, n)),
        ("8-D, t with 3 df", 8, 1_000_000, 1, lambda n, seed: wrong(3, (n, 8))),
    ):
        raised = 0
        for seed in range(streams * times):
            rows = Rows.of(draw(n, seed))
            raised += drift.Monitor().after(rows, drift.DEFAULT, mixture(d), seed)[2] is not None
        print(f"  {name:20}{raised:4} of {streams * times} streams of {n:,} rows")


def regret(times):
    print("Regret over the 10,000 rows after a change at row 50,000, over a told learner's")
    print(f"  {'':28}{'default':>8}{'worst':>8}{'ADWIN':>8}{'none':>8}{'delay':>8}")
    for d in (1, 8):
        olds, history = [], mixture(d).sample(50_000, 0)
        for detector in (drift.DEFAULT, ADWIN(), None) if d == 1 else (drift.DEFAULT,):
            olds.append(eb.Learner(detector=detector))
            olds[-1].learn_many(history)
        for name, after in CHANGES.items():
            truth, table, delays = mixture(d, *after), [], []
            for seed in range(1, 1 + times * (2 if d == 1 else 1)):
                x = truth.sample(10_000, seed)
                learners = [eb.Learner(detector=None), *map(copy.copy, olds)]
                table.append([excess(truth, x, each.process_many(x)) for each in learners])
                delays.append(learners[1].changes[0].n - 50_000 if learners[1].changes else np.inf)
            told, ours, *others = np.transpose(table)
            ratios = [ours.sum() / told.sum(), max(ours / told)]
            ratios += [other.sum() / told.sum() for other in others]
            shown = "".join(f"{ratio:8.1f}" for ratio in ratios)
            print(f"  {d}-D, {name:23}{shown:32}{np.mean(delays):8.0f}", flush=True)


def merge(times):
    print("Regret of ten merged shards of 10,000 rows, over that of one learner on all")
    for d in (1, 8):
        truth, regrets = mixture(d, [0.5, 0.3, 0.2], [0, 3, 7]), []
        for seed in range(times * 8):
            rng = np.random.default_rng(seed)
            source = rng.choice(3, 100_000, p=truth.weights)
            centres = truth.family.centre(truth.theta, 1.0)
            x, probe = rng.normal(centres[source]), truth.sample(20_000, 99)
            one = eb.Learner()
            one.learn_many(x)
            learners = [one.pooled()]  # after a step on every row, as a merge is
            for rows in (x, x[source.argsort(kind="stable")]):
                shards = [eb.Learner(seed=i) for i in range(10)]
                for shard, part in zip(shards, np.split(rows, 10), strict=True):
                    shard.summarise_many(part)
                learners.append(shards[0].merge(*shards[1:]))
            regrets.append([excess(truth, probe, each.predict_many(probe)) for each in learners])
        one, alike, split = np.sum(regrets, axis=0)
        print(f"  {d}-D: alike {alike / one:.2f}, split by component {split / one:.2f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, alarms, regret, merge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--times", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", eb.ChangeWarning)
    for name in arguments.parts:
        parts[name](arguments.times)
