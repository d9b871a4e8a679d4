"""The time of a row with two features and a unit, through each call.

python benchmarks/one_case.py
"""

import time

import numpy as np

import ebayes as eb

N, LEARNT = 12_000, 11_000
rng = np.random.default_rng(0)
age, region = rng.normal(size=N), rng.choice(["n", "s", "w"], N)
unit, exposure = rng.integers(2000, size=N), rng.uniform(0.5, 2, N)
x = rng.poisson(exposure * np.exp(age / 2 + 0.4 * (region == "s") + rng.normal(0, 0.5, 2000)[unit]))


def many(rows):
    features = {"age": age[rows], "region": region[rows]}
    return {"exposure": exposure[rows], "features": features, "unit": unit[rows]}


def timed(name, job, rows):
    start = time.perf_counter()
    job()
    print(f"{name:44}{(time.perf_counter() - start) / rows * 1e6:8.1f} µs a row")


learner, first, rest = eb.Learner(eb.families.Poisson()), slice(LEARNT), range(LEARNT, N)
singles = [(float(x[i]), many(i)) for i in rest]
screen = eb.Discoveries(eb.Learner(eb.families.NormalMeans()))
timed(
    "process_many, from the first row",
    lambda: learner.process_many(x[first], **many(first)),
    LEARNT,
)
timed("predict_many", lambda: learner.predict_many(x, **many(slice(N))), N)
timed("intervals", lambda: learner.posterior(x, **many(slice(N))).interval(), N)
timed("predict_one", lambda: [learner.predict_one(v, **k) for v, k in singles], len(rest))
timed("process_one", lambda: [learner.process_one(v, **k) for v, k in singles], len(rest))
timed(
    "one interval", lambda: [learner.posterior_one(v, **k).interval() for v, k in singles[:50]], 50
)
timed(
    "Discoveries.process_many, from the first row", lambda: screen.process_many(age[first]), LEARNT
)
timed("Discoveries.process_one", lambda: [screen.process_one(age[i]) for i in rest], len(rest))
