"""Regimes and levels: how well they are followed, and when an alarm is raised.

python benchmarks/dependence.py [kalman|alarms|long|independent|bound|series|tune ...]
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import ebayes as eb
from ebayes import families
from ebayes.memory import contest, memory, signs, window
from ebayes.methods.hathaway import penalty
from ebayes.model import model

sys.path.insert(0, str(Path(__file__).parent / "scoreboard"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import cases
import regimes
import series as board
import streams
from regret import learner_for

OTHER_SERIES = {
    "demand": ("fpp2", "elecdemand", "Demand"),
    "tree rings": ("datasets", "treering", "value"),
    "humidity": ("nycflights13", "weather", "humid"),
    "pressure": ("nycflights13", "weather", "pressure"),
    "precipitation": ("nycflights13", "weather", "precip"),
    "births": ("mosaicData", "Births", "births"),
    "gasoline": ("fpp2", "gasoline", "value"),
    "page views": ("fpp2", "hyndsight", "value"),
    "cafes": ("fpp2", "auscafe", "value"),
    "FTSE": ("datasets", "EuStockMarkets", "FTSE"),
    "BMW": ("evir", "bmw", "dat"),
    "faithful": ("datasets", "faithful", "waiting"),
}


def drawn_chain(seed, n=2000):
    """Two to four regimes that nothing was tuned on."""
    rng = np.random.default_rng([seed, 13])
    k = int(rng.integers(2, 5))
    weights, places = tuple(rng.dirichlet(np.full(k, 4))), rng.uniform(1.3, 3.5, k).cumsum()
    case = (
        cases.normal(f"drawn {seed}", weights, tuple(places), tuple(rng.uniform(0.7, 1.4, k))),
        cases.poisson(f"drawn {seed}", weights, tuple((0.4 + places / 2) ** 2)),
        cases.normal_means(f"drawn {seed}", weights, tuple(places)),
    )[seed % 3]
    stay = 1 - 10 ** rng.uniform(-2.1, -0.6)
    return regimes.chain(case, stay * np.eye(k) + (1 - stay) * rng.dirichlet(np.full(k, 3), k), n)


def kalman():
    """A walk in noise of sd 1: squared error over the Kalman filter's, from rows 20 and 1,000."""
    for family in families.Normal(), families.NormalMeans():
        for step in 0.03, 0.1, 0.3, 1, 3:
            totals = np.zeros((2, 2))
            for level, x in (streams.walk(5000, seed, step) for seed in range(4)):
                found = eb.Learner(family).process_many(x), streams.kalman(x, step)
                totals += [[np.square(a - level)[t:].sum() for t in (20, 1000)] for a in found]
            print(f"{type(family).__name__:12} step {step:<5}", (totals[0] / totals[1]).round(2))


def alarms():
    """Regime streams of 5,000 rows with any alarm, and the alarms on each real series."""
    kinds = {
        "the scoreboard's chains": [
            (case, seed) for case in regimes.CASES for seed in range(20, 28)
        ],
        "drawn chains": [(drawn_chain(seed, 5000), 0) for seed in range(100, 130)],
    }
    for name, runs in kinds.items():
        alarmed = 0
        for case, seed in runs:
            (learner := learner_for(case)).learn_many(case.sample(seed))
            alarmed += bool(learner.changes)
        print(f"{name}: {alarmed} of {len(runs)}")
    counts = {}
    for name, source in board.SERIES.items():
        (learner := eb.Learner()).learn_many(board.load(*source))
        counts[name] = len(learner.changes)
    print(counts, "median", np.median(list(counts.values())))


def long():
    """n × the exact regret a row, as a mean over 8 streams, and the largest state in kB."""
    learners, start = [eb.Learner() for _ in range(8)], 0
    rows = [streams.TWO.sample(10**6, seed) for seed in range(8)]
    for n in 10**3, 10**4, 10**5, 10**6:
        for learner, x in zip(learners, rows, strict=True):
            learner.learn_many(x[start:n])
        start, regrets = n, [learner.regret(streams.TWO).current for learner in learners]
        size, alarmed = (
            max(len(e.to_bytes()) for e in learners),
            sum(len(e.changes) for e in learners),
        )
        print(f"{n:10,}{n * np.mean(regrets):7.1f}{size / 1e3:6.0f} kB, {alarmed} alarms")


def independent():
    """regret.py's streams: regret under "auto" over that under None, and dependent steps."""
    ratios, chosen = [], []
    for case in cases.CASES:
        totals = np.zeros(2)
        for x in map(case.sample, range(case.seeds)):
            auto = learner_for(case)
            plain = eb.Learner(auto.family, auto.loss, dependence=None)
            totals += [case.regret(x, each.process_many(x))[20:].sum() for each in (auto, plain)]
            chosen += [step.dependence is not None for step in auto.steps]
        ratios.append(totals[0] / totals[1])
    print(np.round(ratios, 3), f"in {sum(chosen)} of {len(chosen)} steps")


def bound():
    """Under regimes: how often `upper` covers the exact regret, and the median estimate / exact."""
    for n in 500, 3000, 30_000:
        found = []
        for seed in range(12):
            case = drawn_chain(seed)
            learner = learner_for(case)
            fields = {"mean": case.means, "sd": [each.std() for each in case.components]}
            fields = {"rate": case.means} if case.kind == "poisson" else fields
            fields = {name: fields[name] for name in learner.family.fields}
            truth = eb.Chain(eb.Prior(learner.family, case.weights, **fields), case.transition)
            learner.learn_many(truth.sample(n, seed))
            report, exact = learner.regret(), learner.regret(truth).current
            found.append((report.upper > exact, report.current / exact))
        covered, ratios = np.transpose(found)
        print(f"{n:7,} rows: {covered.sum():.0f} of 12; {np.median(ratios):.2f}")


def series():
    """series.py, on other real series."""
    board.report({name: board.load(*source) for name, source in OTHER_SERIES.items()})


def tune():
    """Each tuned number, moved: regret on drawn chains and on walks, and false choices."""
    chains = [drawn_chain(seed, 1000) for seed in range(24)]

    def trial():
        paid = [
            c.regret(x := c.sample(0), learner_for(c).process_many(x))[20:].sum() for c in chains
        ]
        walks = (streams.walk(1000, seed, 0.1) for seed in range(6))
        errors = [np.square(eb.Learner().process_many(x) - level)[20:].sum() for level, x in walks]
        false = []
        for case in cases.CASES[:6] * 3:
            (learner := learner_for(case)).learn_many(case.sample(50 + len(false), 300))
            false += [step.dependence is not None for step in learner.steps]
        return np.array([np.exp(np.log(paid).mean()), np.mean(errors)]), np.mean(false)

    usual, false = trial()
    print(f"as they stand: {false:.2%} of steps are false")
    for module, name, values in [
        (signs, "SIGN", (2.0, 3.0)),
        (window, "PARAMETER", (0.25, 1.0)),
        (contest, "MARGINS", ((0, 1.5), (2, 5))),
        (contest, "PREFERRED", (0.0, 6.0)),
        (penalty, "MOVES", (0.4, 1.0)),
        (memory, "YOUNG_MIXTURE", (125, 500)),
        (model, "NEW_REGIME", [model.NEW_REGIME._replace(limit=limit) for limit in (4.0, 1e9)]),
    ]:
        kept = getattr(module, name)
        for value in values:
            setattr(module, name, value)
            regrets, false = trial()
            print(f"{name} {kept} → {value}: {(regrets / usual).round(2)}, {false:.2%}", flush=True)
        setattr(module, name, kept)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["kalman", "alarms", "long", "independent", "bound", "series"]:
        print(f"\n{globals()[name].__doc__}", flush=True)
        globals()[name]()
