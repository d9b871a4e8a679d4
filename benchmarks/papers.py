"""The bound (18) over seeded streams, the search for δⱼ, and the paper's other estimators."""

import time
import warnings

import numpy as np

import ebayes as eb
from ebayes import families, methods
from ebayes.data.rows import Rows
from ebayes.distances import levy
from ebayes.inference import log_density

STREAMS, STAGES = 60, 8
FAMILY = families.Finite(families.Normal(), mean=[0, 2, 4], sd=1)


def certified(almost_sure: bool) -> None:
    schedule, errors = eb.Schedule.certified(FAMILY, almost_sure=almost_sure), []
    counts = [schedule.threshold(stage) for stage in schedule.stages(STAGES)]
    for seed in range(STREAMS):
        rng = np.random.default_rng(seed)
        truth = eb.Prior(FAMILY, rng.dirichlet(np.ones(3)), mean=[0, 2, 4], sd=1)
        learner = eb.Learner(FAMILY, schedule=schedule)
        learner.learn_many(truth.sample(counts[-1] + 1, rng))
        assert [step.guarantee for step in learner.steps] == ["certified"] * STAGES
        errors.append([levy(step.prior, truth) for step in learner.steps])
    print(f"\nCertified, almost_sure={almost_sure}, κ = {schedule.kappa:.3f}, {STREAMS} streams")
    print(" j    rows  largest L    1/j  streams over 1/j  allowed")
    for j in range(3, STAGES + 1):  # from 3 on, G is a member of 𝔊(Bⱼ, j)
        worst = np.array(errors)[:, j - 1 : None if almost_sure else j].max(axis=1)
        allowed = STREAMS * (2.0 ** (1 - j) if almost_sure else 1 / j)
        over = (worst > 1 / j).sum()
        print(f"{j:2} {counts[j - 1]:7} {worst.max():10.3f} {1 / j:6.3f} {over:17} {allowed:8.1f}")


def witnesses() -> None:
    print("\nN(θ, 1) on [−j, j]\n j  δ at most  sup norm  N at least")
    for j in range(2, 6):
        found = eb.Schedule.witness(families.NormalMeans(), j, mean=(-j, j))
        print(
            f"{j:2} {found.delta_at_most:10.1e} {found.sup_norm:9.1e} {found.rows_at_least:11.0e}"
        )


def estimators() -> None:
    family = families.NormalMeans()
    truth = eb.Prior(family, [0.6, 0.4], mean=[0, 2.5])
    listed = families.Finite(family, mean=np.linspace(-2.5, 5, 7))
    cases = {
        "Hathaway": (family, methods.Hathaway()),
        "MaximumLikelihood": (family, methods.MaximumLikelihood(order=2)),
        "MinimumDistance": (family, methods.MinimumDistance(order=2)),
        "MinimumDistance, sup": (family, methods.MinimumDistance(order=2, metric="sup")),
        "AsPrinted": (family, methods.AsPrinted(sets={"mean": (-10, 10)})),
        "Boes, 7 candidates": (listed, methods.Boes()),
        "DeelyKruse": (family, methods.DeelyKruse()),
        "NPMLE": (family, methods.NPMLE()),
    }
    x = np.linspace(-7, 10, 2001)
    chance = np.exp(log_density(truth, Rows.of(x))) * (x[1] - x[0])
    bayes = eb.Rule(truth, eb.losses.SquaredError()).predict_many(x)
    print("\neb.fit on 2,000 rows of 0.6 N(0, 1) + 0.4 N(2.5, 1), the mean of 10 samples")
    print(f"{'':22}  L(Gₙ, G)   regret  atoms      ms")
    for name, (given, method) in cases.items():
        results = []
        for seed in range(10):
            rows, start = truth.sample(2000, seed), time.perf_counter()
            prior = eb.fit(rows, given, method=method).prior
            seconds = time.perf_counter() - start
            error = eb.Rule(prior, eb.losses.SquaredError()).predict_many(x) - bayes
            results.append([levy(prior, truth), chance @ error**2, len(prior), 1e3 * seconds])
        print("{:22} {:9.3f} {:8.5f} {:6.1f} {:7.1f}".format(name, *np.mean(results, axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", eb.MisfitWarning)
    certified(almost_sure=False)
    certified(almost_sure=True)
    witnesses()
    estimators()
