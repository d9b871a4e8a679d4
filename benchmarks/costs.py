"""What the learner costs: pauses, growth with n, d and order, and each public entry.

python benchmarks/costs.py [latency|growth|entries|surprises|soak ...]
"""

import subprocess
import sys
import time
import warnings

import numpy as np

import ebayes as eb
from ebayes import families, losses

LINE = eb.Prior(families.Normal(), [0.5, 0.3, 0.2], mean=[0, 3.5, 8], sd=[1, 0.8, 1.4])


def space(d, k):
    rng = np.random.default_rng([d, k])
    roots = np.eye(d) + rng.normal(size=(k, d, d)) * 0.5 / np.sqrt(d)
    mean = rng.normal(size=(k, d)) * 4.5 / np.sqrt(d) * (k / 5) ** (1 / 2)
    weights = np.arange(k, 2 * k) / np.arange(k, 2 * k).sum()
    return eb.Prior(families.MultivariateNormal(), weights, mean=mean, cov=roots @ roots.mT)


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def latency():
    for name, truth, n in (("1-D", LINE, 2_000_000), ("8-D", space(8, 5), 400_000)):
        act, rows = eb.Learner().process_one, truth.sample(n, 0)
        took = np.array([seconds(act, row) for row in (rows if rows.ndim == 2 else rows.tolist())])
        median, rare = np.quantile(took, [0.5, 0.999]) * 1e6
        spans = np.maximum.reduceat(took, [0, 1000, 10_000, 100_000]) * 1e3
        print(
            f"{name}: median {median:.1f} µs, 99.9% {rare:.0f} µs; longest from rows "
            f"0, 1000, 10⁴ and 10⁵ on: {spans.round().astype(int)} ms"
        )
    script = "import time; t = time.perf_counter(); import ebayes; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    print(f"import ebayes: {np.median(times):.2f} s")


def growth():
    comb = eb.Prior(families.Normal(), np.full(50, 0.02), mean=np.arange(50) * 6, sd=1)
    runs = [(LINE, 10**6), (LINE, 10**7), (comb, 10**6)]
    runs += [(space(8, 5), 200_000), (space(8, 5), 2_000_000)]
    runs += [(space(64, 5), 200_000), (space(8, 50), 200_000)]
    for truth, n in runs:
        learner = eb.Learner()
        took = seconds(learner.process_many, truth.sample(n, 0))
        print(
            f"d = {truth.dimension:2}, order {len(truth):2}, n = {n:10,}: {took:6.2f} s, order "
            f"{learner.steps[-1].order:2}, state {len(learner.to_bytes()) / 1e3:,.0f} kB"
        )


def entries():
    """Each loss, the regret report, saving and merging: on a short stream and on a long one."""
    kinds = {
        "SquaredError": losses.SquaredError(),
        "Quantile": losses.Quantile(0.9),
        "ZeroOne": losses.ZeroOne(),
        "Threshold": losses.Threshold(2, miss=5, abstain=0.3),
        "Custom, 20 actions": losses.Custom(lambda a, t: abs(a - t.mean), actions=range(20)),
        "Custom, interval": losses.Custom(lambda a, t: (a - t.mean) ** 4, bounds=(-5, 15)),
        "NextObservation": losses.NextObservation(losses.Quantile(0.9)),
    }
    x = LINE.sample(220_000, 1)
    print(f"{'':20}{'1000 rows':>12}{'200,000':>10}{'one row':>10}{'regret':>10}")
    for name, loss in kinds.items():
        learner = eb.Learner(loss=loss)
        short, long = (seconds(learner.process_many, part) for part in (x[:1000], x[1000:200_000]))
        one = seconds(list, map(learner.process_one, x[200_000:].tolist())) / 20_000
        report = seconds(lambda learner=learner: repr(learner.regret()))
        print(f"{name:20}{short:10.2f} s{short + long:8.2f} s{one * 1e6:7.1f} µs{report:8.2f} s")
    for name, truth in (("1-D", LINE), ("8-D", space(8, 5))):
        for n in (1000, 200_000):
            a, b = eb.Learner(), eb.Learner()
            a.learn_many(truth.sample(n, 0)), b.learn_many(truth.sample(n, 1))
            times = {
                "save": seconds(a.to_bytes),
                "load": seconds(eb.Learner.from_bytes, a.to_bytes()),
                "merge": seconds(a.merge, b),
                "regret": seconds(lambda a=a: a.regret().upper),
                "its history": seconds(lambda a=a: a.regret().cumulative),
                "fit": seconds(eb.fit, truth.sample(n, 0)),
            }
            print(
                f"{name}, n = {n:7,}:", ", ".join(f"{k} {v * 1e3:.0f} ms" for k, v in times.items())
            )


def surprises():
    """Deciding rows, in µs each: ordinary ones, and far ones."""
    x = LINE.sample(20_000, 0)
    for name, loss in (("SquaredError", None), ("Threshold", eb.losses.Threshold(2))):
        learner = eb.Learner(loss=loss)
        learner.learn_many(x)
        for kind, rows in (("ordinary", x), ("far", x + 1000)):
            one = seconds(list, map(learner.predict_one, rows[:2000].tolist())) / 2000
            many = seconds(learner.predict_many, rows) / len(rows)
            print(
                f"{name:14}{kind:10}predict_one {one * 1e6:7.1f}   predict_many {many * 1e6:7.2f}"
            )


def soak():
    import resource

    truth = eb.Prior(families.Normal(), [0.5, 0.5], mean=[0, 2.5], sd=1)
    learner, start = eb.Learner(), time.perf_counter()
    for part in range(1, 1001):
        learner.process_many(truth.sample(100_000, part))
        if part in (1, 10, 100, 300, 1000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            print(
                f"n = {learner.n:11,}: regret {learner.regret(truth).current:.1e}, order "
                f"{learner.steps[-1].order}, accepted {learner.steps[-1].accepted}, "
                f"{len(learner.changes)} alarms, state {len(learner.to_bytes()) / 1e3:.0f} kB, "
                f"peak memory {peak:.0f} MB, {time.perf_counter() - start:.0f} s"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["latency", "growth", "entries", "surprises"]:
        globals()[name]()
