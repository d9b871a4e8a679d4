"""The open prior on rows that the atoms do not explain.

python benchmarks/surprises.py [far|wide|heavy|first|tune ...]
"""

import sys
import warnings
from itertools import product

import numpy as np
from scipy import stats

import ebayes as eb
from ebayes import families as F
from ebayes.inference import opening, tails

SEEDS = range(10)


def far():
    """The estimate for one row after an ordinary stream: its least and greatest over the seeds."""
    two = lambda rng, n=2000: rng.normal(rng.choice([0, 4], n))  # noqa: E731
    plane = lambda rng: rng.normal(size=(2000, 8)) + 4 * rng.integers(2, size=(2000, 1))  # noqa: E731
    cases = [
        ("Normal, 1000", F.Normal(), two, 1000, {}),
        ("Normal, 20", F.Normal(), two, 20, {}),
        ("Normal, 12", F.Normal(), two, 12, {}),
        ("Normal, 1000 after 30 rows", F.Normal(), lambda rng: two(rng, 30), 1000, {}),
        ("Normal, 50 after 100 rows", F.Normal(), lambda rng: two(rng, 100), 50, {}),
        ("NormalMeans, 50", F.NormalMeans(), lambda rng: rng.normal(0, 1.1, 2000), 50, {"se": 0.1}),
        ("Poisson, 200", F.Poisson(), lambda rng: rng.poisson(rng.choice([1, 5], 2000)), 200, {}),
        ("Binomial, 40 of 50", F.Binomial(50), lambda rng: np.zeros(500), 40, {}),
        ("Exponential, 500", F.Exponential(), lambda rng: rng.exponential(1, 2000), 500, {}),
        ("Gamma, 500", F.Gamma(), lambda rng: rng.gamma(5, 1, 2000), 500, {}),
        ("NegativeBinomial, 500", F.NegativeBinomial(), lambda r: r.geometric(0.3, 2000), 500, {}),
        ("Laplace noise, 100", F.Translation(stats.laplace()), two, 100, {}),
        ("8 columns, 100", F.MultivariateNormal(), plane, [100] + [0] * 7, {}),
    ]
    for name, family, draw, x, known in cases:
        found = []
        for seed in SEEDS:
            learner = eb.Learner(family)
            learner.learn_many(draw(np.random.default_rng(seed)))
            found.append(np.ravel(learner.predict_one(x, **known))[0])
        print(f"{name:32}{min(found):10.4g}{max(found):10.4g}")


def wide():
    """Squared error over that of the raw rows, where G is wide: the whole stream, and eb.fit."""

    def cases(rng, n):
        rate, exposure = rng.lognormal(5, 1.5, n), rng.lognormal(0, 1, n)
        yield "Poisson, lognormal rates", F.Poisson(), rate, (x := rng.poisson(rate)), x, {}
        x = rng.poisson(rate * exposure)
        yield "  with exposure", F.Poisson(), rate, x, x / exposure, {"exposure": exposure}
        p = rng.random(n)
        yield (
            "Binomial, 10⁵ trials",
            F.Binomial(10**5),
            p,
            (x := rng.binomial(10**5, p)),
            x / 1e5,
            {},
        )
        for sd in 10, 30, 100, 10_000:
            mean = rng.normal(0, sd, n)
            yield f"means of sd {sd}", F.NormalMeans(), mean, (x := rng.normal(mean)), x, {}
        mean = rng.normal(0, 100, n)
        x = rng.laplace(mean)
        yield "  100, Laplace noise", F.Translation(stats.laplace()), mean, x, x, {}
        mean = rng.normal(0, 100, (n, 2))
        family = F.Product(F.NormalMeans(), F.NormalMeans())
        yield "  100, two columns", family, mean, (x := rng.normal(mean)), x, {}
        mean = 30.0 * rng.integers(100, size=n)
        yield "100 groups, known noise", F.NormalMeans(), mean, (x := rng.normal(mean)), x, {}
        mean, se = rng.normal(0, 1, n), 10 ** rng.uniform(-3, 0, n)
        yield "se 0.001 to 1", F.NormalMeans(), mean, (x := rng.normal(mean, se)), x, {"se": se}

    for name, family, theta, x, raw, known in cases(np.random.default_rng(0), 5000):
        found = [eb.Learner(family).process_many(x, **known)]
        found.append(eb.fit(x, family, **known).rule().predict_many(x, **known))
        ratios = [np.square(each - theta).sum() / np.square(raw - theta).sum() for each in found]
        moved = [np.mean(np.abs(each - x) > 5 * known["se"]) for each in found if "se" in known]
        shown = "".join(f"  moved over 5 se: {share:.2%}" for share in moved)
        print(f"{name:32}{ratios[0]:8.3f}{ratios[1]:8.3f}{shown}")


def heavy():
    """Heavy-tailed noise round 0: summed squared error from row 20 on, open and closed."""
    laws = {f"t{df}": stats.t(df) for df in (5, 3, 2)} | {"Laplace": stats.laplace()}
    laws["t3, 4 columns"] = stats.multivariate_t(np.zeros(4), 0.3 * np.eye(4) + 0.7, df=3)
    for name, law in laws.items():
        totals = []
        for seed in SEEDS:
            x, learner = law.rvs(5000, random_state=seed), eb.Learner()
            errors, closed = learner.process_many(x)[20:] ** 2, np.zeros(x.shape)
            for step in learner.steps:
                closed[step.n :] = eb.Rule(step.prior, learner.loss).predict_many(x[step.n :])
            totals.append((errors.sum(), np.square(closed[20:]).sum()))
        middle, most = np.median(totals, axis=0), np.max(totals, axis=0)
        print(
            f"{name:16}median {middle[0]:8.1f}{middle[1]:8.1f}   most {most[0]:9.1f}{most[1]:9.1f}"
        )


def first_rows(seeds):
    """For each kind of stream: the expected and the paid squared error of its first 50 rows."""
    kinds = {
        "NormalMeans, one": (F.NormalMeans(), lambda r: np.zeros(50), "normal"),
        "NormalMeans, 0 and 3": (F.NormalMeans(), lambda r: r.choice([0, 3], 50), "normal"),
        "NormalMeans, smooth": (F.NormalMeans(), lambda r: r.normal(size=50), "normal"),
        "NormalMeans, wide": (F.NormalMeans(), lambda r: r.normal(0, 5, 50), "normal"),
        "Poisson, 1 and 5": (F.Poisson(), lambda r: r.choice([1, 5], 50), "poisson"),
        "Poisson, smooth": (F.Poisson(), lambda r: r.gamma(2, 2, 50), "poisson"),
        "Normal, one": (F.Normal(), lambda r: np.zeros(50), "normal"),
        "Normal, 0 and 2.5": (F.Normal(), lambda r: r.choice([0, 2.5], 50), "normal"),
        "Normal, 0 and 4": (F.Normal(), lambda r: r.choice([0, 4], 50), "normal"),
        "Normal, rare 4": (F.Normal(), lambda r: 4.0 * (r.random(50) < 0.05), "normal"),
        "Normal, 0, 5 and 10": (F.Normal(), lambda r: r.choice([0, 5, 10], 50), "normal"),
        "2 columns, 0 and 4": (None, lambda r: r.choice([0, 4], (50, 1)) * [1, 1], "normal"),
    }
    for name, (family, draw, noise) in kinds.items():
        expected, paid = np.zeros(50), np.zeros(50)
        for rng in map(np.random.default_rng, seeds):
            x = getattr(rng, noise)(theta := draw(rng))
            actions, each = eb.Learner(family).process_many(x, expected=True)
            expected += each
            paid += np.square(actions - theta).reshape(50, -1).sum(axis=1)
        yield name, expected / len(seeds), paid / len(seeds)


def first():
    """Expected over paid squared error, in the first rows of a stream."""
    print(
        f"{'expected / paid, in rows':28}     1-5    6-10   11-20   21-50    1-20    1-50    paid"
    )
    for name, expected, paid in first_rows(range(24)):
        spans = [slice(*ends) for ends in ((0, 5), (5, 10), (10, 20), (20, 50), (20,), (50,))]
        ratios = "".join(f"{expected[s].sum() / paid[s].sum():8.2f}" for s in spans)
        print(f"{name:28}{ratios}{paid.sum():8.1f}")


def tune():
    """Each tuned number, halved and doubled: the first rows' loss, and its forecast's error."""
    seeds = range(100, 124)
    tried = [(tails, "UNTOLD"), (tails, "MOST_DOUBT"), (opening, "LEAST_NOVEL"), (opening, "OPEN")]
    for (module, name), factor in [(tried[0], 1), *product(tried, (0.5, 2))]:
        setattr(module, name, (value := getattr(module, name)) * factor)
        _, expected, paid = map(np.array, zip(*first_rows(seeds), strict=True))
        setattr(module, name, value)
        errors = np.log([expected[:, :n].sum(axis=1) / paid[:, :n].sum(axis=1) for n in (20, 50)])
        usual, most = np.exp([np.sqrt(np.mean(errors**2)), np.abs(errors).max()])
        print(
            f"{name:12}{value * factor:7.3g}   loss {stats.gmean(paid.sum(axis=1)):6.2f}   expected"
            f" / paid is off by {usual:.2f}, at most {most:.2f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["far", "wide", "heavy", "first"]:
        print(f"\n{globals()[part].__doc__}")
        globals()[part]()
