"""How well the default learner decides, beyond the scoreboard.

python benchmarks/decisions.py [unseen|order|smooth|optima|calibration|plot ...]
"""

import sys
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import ebayes as eb
from ebayes import families

sys.path.insert(0, str(Path(__file__).parent / "scoreboard"))
import cases
import peers
from regret import learner_for

WARM_UP = cases.WARM_UP


def npmle(likelihood, counts):
    """Weights on a grid, by Wang's (2007) constrained Newton method."""
    weights = np.full(likelihood.shape[1], 1 / likelihood.shape[1])

    def value(p):
        return counts @ np.log(likelihood @ p + 1e-300)

    for _ in range(60):
        slopes = np.sqrt(counts)[:, None] * (likelihood / (likelihood @ weights)[:, None] - 2)
        system = np.vstack([slopes, np.ones(len(weights))])
        goal = optimize.nnls(system, np.eye(len(system))[-1], maxiter=10_000)[0]
        move = goal / goal.sum() - weights
        while value(weights + move) < value(weights) and np.abs(move).max() > 1e-9:
            move /= 2
        gain, weights = value(weights + move) - value(weights), weights + move
        if gain < 1e-5:
            break
    return weights


def likelihood(x, grid, poisson):
    density = stats.poisson.pmf if poisson else stats.norm.pdf
    return density(x[:, None], grid) + 1e-300


def grid_estimates(x, times, poisson):
    """Claims means under a 100-point NPMLE that is refitted at each of the times."""
    estimates = x.astype(float)
    for a, b in pairwise([*times, len(x)]):
        values, counts = np.unique(x[:a].round(2), return_counts=True)
        grid = np.linspace(x[:a].min(), x[:a].max(), 100)
        weights = npmle(likelihood(values, grid, poisson), counts)
        joint = likelihood(x[a:b], grid, poisson) * weights
        estimates[a:b] = joint @ grid / joint.sum(axis=1)
    return estimates


def random_case(kind, i):
    rng, name = np.random.default_rng([2027, i, *kind.encode()]), f"unseen {kind} {i}"
    k = rng.integers(2, 6 if kind in ("normal", "mvn") else 4)
    weights = tuple(rng.dirichlet(np.full(k, 3)) * (1 - 0.03 * k) + 0.03)
    places = np.cumsum(rng.uniform(2.2, 5.5, k))
    if kind == "normal":
        return cases.normal(name, weights, tuple(places), tuple(rng.lognormal(0, 0.3, k)), n=3000)
    if kind == "means":
        return cases.normal_means(name, weights, tuple(places), n=3000)
    if kind == "poisson":
        return cases.poisson(name, weights, tuple((places / 2.5 - 0.4) ** 2), n=3000)
    d = (2, 3, 4, 6, 10)[i % 5]
    return cases.mvn(name, weights, d, 4.5 / d**0.5, n=3000)


def unseen():
    """Random mixtures that nothing was tuned on, against the peers that Python has."""
    for kind in ("normal", "mvn", "poisson", "means"):
        ratios = []
        for case in (random_case(kind, i) for i in range(5)):
            totals = []
            for x in (case.sample(seed) for seed in range(3)):
                actions = [learner_for(case).process_many(x)[WARM_UP:]]
                if kind in ("normal", "mvn"):
                    fits = (peers.sklearn_bic, peers.sklearn_bayes)
                    actions += [peers.in_python(fit, case, x) for fit in fits]
                else:
                    times = peers.refit_times(len(x))[:-1]
                    actions.append(grid_estimates(x, times, kind == "poisson")[WARM_UP:])
                totals.append([case.regret(x[WARM_UP:], a).sum() for a in actions])
            ours, *theirs = np.mean(totals, axis=0)
            ratios.append(ours / min(theirs))
        print(f"{kind:8} regret / best peer {np.round(ratios, 2)}: {stats.gmean(ratios):.2f}")


def order():
    for case in cases.CASES:
        found = []
        for seed in range(20):
            learner = learner_for(case)
            learner.learn_many(case.sample(seed, 100_000))
            found.append(learner.steps[-1].order == len(case.weights))
        print(f"{case.name:14} true order at n = 100,000 in {sum(found)} of 20 seeds")


def smooth():
    """G is not finite."""
    priors = {
        "means, N(0, 1)": stats.norm(0, 1),
        "means, N(0, 9)": stats.norm(0, 3),
        "means, Laplace(1)": stats.laplace(0, 1),
        "counts, gamma(2, 2)": stats.gamma(2, scale=2),
        "counts, gamma(1, 0.4)": stats.gamma(1, scale=0.4),
    }
    for name, prior in priors.items():
        poisson, totals = name.startswith("counts"), []
        edges = np.linspace(*prior.ppf([1e-9, 1 - 1e-9]), 1001)
        grid, mass = (edges[1:] + edges[:-1]) / 2, np.diff(prior.cdf(edges))
        for rng in map(np.random.default_rng, range(10, 16)):
            theta = prior.rvs(10_000, random_state=rng)
            x = rng.poisson(theta) if poisson else rng.normal(theta)
            joint = likelihood(x, grid, poisson) * mass
            learner = eb.Learner(families.Poisson() if poisson else families.NormalMeans())
            ours = learner.process_many(x)
            theirs = grid_estimates(x, [step.n for step in learner.steps], poisson)
            errors = np.array([ours, theirs]) - joint @ grid / joint.sum(axis=1)
            totals.append(np.square(errors[:, WARM_UP:]).sum(axis=1))
        ours, theirs = np.mean(totals, axis=0)
        print(f"{name:22} regret {ours:6.1f}, grid NPMLE {theirs:6.1f}: {ours / theirs:.2f}")


def blobs(rng):
    centres = np.indices((4, 4)).reshape(2, -1).T * 7 + rng.normal(size=(16, 2)) / 2
    weights = rng.dirichlet(np.full(16, 2)) * 0.84 + 0.01
    cov = np.eye(2) * rng.uniform(0.4, 1.3, (16, 1, 1))
    return eb.Prior(families.MultivariateNormal(), weights, mean=centres, cov=cov), 20_000


def cigars(rng):
    turn = stats.special_ortho_group.rvs(2, random_state=rng)
    mean, cov = [[0, 0], turn @ [0, 5]], turn @ np.diag([400, 1]) @ turn.T
    return eb.Prior(families.MultivariateNormal(), [0.5, 0.5], mean=mean, cov=cov), 5000


def shoulder(rng):
    return eb.Prior(families.Normal(), [0.9, 0.1], mean=[0, 2.5], sd=1), 20_000


def rare(rng):
    return eb.Prior(families.Normal(), [0.5, 0.499, 0.001], mean=[0, 4, 9], sd=1), 10**6


def rare_in_the_plane(rng):
    weights, mean = [0.5, 0.499, 0.001], [[0, 0], [4, 0], [2, 5.5]]
    return eb.Prior(families.MultivariateNormal(), weights, mean=mean, cov=np.eye(2)), 10**6


def optima():
    """Found: the true order, each atom within Hellinger distance 0.2 and its weight within 0.02."""
    for make in (blobs, cigars, shoulder, rare, rare_in_the_plane):
        found = 0
        for seed in range(100, 120):
            truth, n = make(np.random.default_rng(seed))
            learner = eb.Learner()
            learner.learn_many(truth.sample(n, seed))
            best = learner.steps[-1].best
            apart = families.hellinger(truth.family, truth.theta, best.theta, 1.0)
            weighed = np.abs(best.weights[apart.argmin(axis=1)] - truth.weights).max() < 0.02
            found += len(best) == len(truth) and weighed and apart.min(axis=1).max() < 0.2
        print(f"{make.__name__:18} found in {found} of 20 seeds")


def truth_of(case):
    family, parts = learner_for(case).family, case.components
    fields = {
        "normal": lambda: {"mean": case.means, "sd": [part.std() for part in parts]},
        "mvn": lambda: {"mean": case.means, "cov": [part.cov for part in parts]},
        "poisson": lambda: {"rate": case.means},
        "means": lambda: {"mean": case.means},
    }[case.kind]()
    return eb.Prior(family, case.weights, **fields)


def calibration():
    """The estimate and its 90% bound against the exact regret, at n = 1000 and 20,000."""
    for case in cases.CASES:
        figures, truth = [], truth_of(case)
        for seed in range(12 if case.kind == "mvn" else 40):
            learner = learner_for(case)
            for part in np.split(case.sample(seed, 20_000), [1000]):
                learner.learn_many(part)
                report = learner.regret()
                found = [learner.regret(truth).current, report.current, report.upper]
                figures.append(np.multiply(found, learner.n))
        exact, estimate, upper = np.transpose(figures)
        print(
            f"{case.name:14} covered {np.mean(exact <= upper):.0%} of {len(exact)}, "
            f"median estimate / median exact {np.median(estimate) / np.median(exact):.2f}"
        )


def plot():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.2), layout="constrained")
    chosen = [case for case in cases.CASES if case.name in ("hathaway", "five", "plane")]
    for axes, case in zip(figure.subplots(1, 3), chosen, strict=True):
        runs = {
            "ebayes": lambda x, case=case: learner_for(case).process_many(x)[WARM_UP:],
            "scikit-learn, BIC": lambda x, case=case: peers.in_python(peers.sklearn_bic, case, x),
        }
        for name, run in runs.items():
            paid = [case.regret(x[WARM_UP:], run(x)) for x in map(case.sample, range(case.seeds))]
            axes.plot(np.arange(WARM_UP, case.n) + 1, np.mean(paid, axis=0).cumsum(), label=name)
        axes.set(title=case.name, xscale="log", xlabel="rows")
    figure.axes[0].set_ylabel("mean cumulative regret")
    figure.axes[1].legend(frameon=False, loc="center right")
    figure.savefig(Path(__file__).parent.parent / "docs/images/regret.png", dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["unseen", "order", "smooth", "optima", "calibration"]:
        globals()[part]()
