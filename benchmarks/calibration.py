"""Is the estimated regret calibrated? python benchmarks/calibration.py

It fails if the bound covers too seldom, or if the estimate is out by a factor of 2.
"""

import numpy as np

import ebayes as eb
from ebayes import families

TRUTHS = (
    eb.Prior(families.Normal(), [0.5, 0.5], mean=[0, 2.5], sd=[1, 1]),
    eb.Prior(families.Normal(), [0.5, 0.3, 0.2], mean=[0, 3, 7], sd=[1, 0.7, 1.5]),
    eb.Prior(families.Poisson(), [0.6, 0.3, 0.1], rate=[0.5, 4, 12]),
)

figures = []
for seed in range(45):
    truth, n = TRUTHS[seed % 3], (1000, 4000, 20_000)[seed // 3 % 3]
    learner = eb.Learner(truth.family, schedule=eb.Schedule(first=100))
    learner.learn_many(truth.sample(n, seed))
    report = learner.regret()
    figures.append(np.array([learner.regret(truth).current, report.current, report.upper]) * n)
exact, estimate, upper = np.transpose(figures)
covered, ratio = np.mean(exact <= upper), np.median(estimate) / np.median(exact)
print(f"the bound covers {covered:.0%} of runs; the median estimate is {ratio:.2f} times the exact")
assert covered >= 0.88
assert 0.5 < ratio < 2
