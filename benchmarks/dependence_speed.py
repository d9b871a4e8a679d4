"""What regimes and levels cost, beside peers in the same run. It needs hmmlearn.

python benchmarks/dependence_speed.py [stream|many|one|order|independent|entries ...]
"""

import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from river.time_series import SNARIMAX

import ebayes as eb
from ebayes import families, losses

sys.path.insert(0, str(Path(__file__).parent / "scoreboard"))
import cases
import regimes
import series
from regret import learner_for


def seconds(work, *arguments, **settings):
    start = time.process_time()
    work(*arguments, **settings)
    return time.process_time() - start


def each(call, rows):
    for row in rows:
        call(row)


def stream():
    """A whole stream, beside hmmlearn refitted by BIC at every 25% of growth."""
    for case in regimes.CASES:
        for n in (5000, 50_000) if case.name in ("two-regimes", "traffic-regimes") else (5000,):
            x = case.sample(100, n)
            ours = seconds(learner_for(case).process_many, x)
            peer = seconds(regimes.refitted, case, x, "hmmlearn")
            print(f"{case.name:16}{n:7,} rows{ours:7.2f} s{peer:7.2f} s{peer / ours:6.1f} times")


def many():
    """10⁶ further rows, learnt and decided, beside a fitted hmmlearn's predict_proba."""
    for case in (regimes.CASES[i] for i in (0, 1, 5, 6)):
        x, learner = case.sample(100, 1_200_000), learner_for(case)
        learner.learn_many(x[:200_000])
        table = x.reshape(len(x), -1).astype(int if case.kind == "poisson" else float)
        model = regimes.candidates(case, len(case.weights), "hmmlearn")[-1].fit(table[:5000])
        ours, quick = seconds(learner.process_many, x[200_000:]), []
        for model.implementation in "log", "scaling":
            quick.append(seconds(model.predict_proba, table[200_000:]))
        print(
            f"{case.name:16}{ours:5.2f} µs a row; hmmlearn {quick[0]:.2f} at its default, "
            f"{quick[1]:.2f} with scaling: {quick[0] / ours:.1f} and {quick[1] / ours:.1f} times"
        )


def one():
    """process_one under a level, steps included, beside SNARIMAX's forecast and learn_one."""
    rng, t = np.random.default_rng(0), np.arange(300_000)
    walk, seasonal = rng.normal(0.3 * rng.normal(size=len(t)).cumsum()), {"m": 48, "sp": 1}
    kinds = {
        "random walk": (walk, {"p": 1, "d": 1, "q": 1}),
        "season of 48": (walk + 5 * np.sin(t * np.pi / 24), {"p": 2, "d": 1, "q": 1, **seasonal}),
    }
    for name, (x, orders) in kinds.items():
        learner, model = eb.Learner(), SNARIMAX(**orders)
        each(model.learn_one, x[:200].tolist())
        for start, end in (0, 10_000), (10_000, 100_000), (100_000, 300_000):
            rows = x[start:end].tolist()
            ours = seconds(each, learner.process_one, rows) / len(rows)
            peer = seconds(each, lambda v, m=model: (m.forecast(1), m.learn_one(v)), rows) / len(
                rows
            )
            print(f"{name:14}to {end:7,}{ours * 1e6:7.1f} µs{peer * 1e6:6.1f} µs{peer / ours:5.1f}")


def order():
    """A real series in its order, over the same rows shuffled: in one call, and row by row."""
    for name, source in series.SERIES.items():
        x = series.load(*source)
        both = x, np.random.default_rng(0).permutation(x)
        whole = [seconds(eb.Learner().process_many, rows) for rows in both]
        singly = [seconds(series.with_ebayes, rows) for rows in both]
        print(
            f"{name:14}" + "".join(f"{a:7.2f} s{b:6.2f} s{a / b:5.1f}" for a, b in (whole, singly))
        )


def independent():
    """Independent rows: the time under "auto", over that under None."""
    three, eight = cases.CASES[1], cases.CASES[7]
    works = [
        ("1,000 rows", [three.sample(seed, 1000) for seed in range(8)], False),
        ("10⁶ rows", [three.sample(seed, 10**6) for seed in range(2)], False),
        ("200,000 in 8-D", [eight.sample(0, 200_000)], False),
        ("200,000 one by one", [three.sample(seed, 200_000).tolist() for seed in range(2)], True),
    ]
    for name, streams, singly in works:
        took = {"auto": 0.0, None: 0.0}
        for x in streams:
            for kind in took:
                learner = eb.Learner(dependence=kind)
                work = (each, learner.process_one) if singly else (learner.process_many,)
                took[kind] += seconds(*work, x)
        print(f"{name:20}{took['auto']:6.2f} s{took[None]:6.2f} s{took['auto'] / took[None]:6.2f}")


def entries():
    """Other losses and families, in µs a row after 20,000: many, one, and the unseen next row."""
    rng = np.random.default_rng(0)
    walk = 0.03 * rng.normal(size=24_000).cumsum()
    walk -= np.convolve(walk, np.ones(500) / 500)[: len(walk)]
    streams = {
        "regimes": (None, regimes.CASES[1].sample(0, len(walk))),
        "level": (None, rng.normal(5 * walk)),
        "level, counts": (families.Poisson(), rng.poisson(20 * np.exp(walk))),
        "level, 4-D": (
            None,
            rng.normal(5 * np.column_stack([np.roll(walk, 999 * i) for i in range(4)])),
        ),
    }
    kinds = {
        "SquaredError": losses.SquaredError(),
        "Threshold": losses.Threshold(1),
        "next Quantile": losses.NextObservation(losses.Quantile(0.9)),
        "Custom, 2 actions": losses.Custom(lambda a, t: abs(a - t.mean), actions=[0, 2]),
    }
    for name, (family, x) in streams.items():
        for kind, loss in list(kinds.items())[: 1 if x.ndim == 2 else None]:
            learner = eb.Learner(family, loss)
            learner.learn_many(x[:21_200])  # just past a step
            took = [
                seconds(learner.process_many, x[21_200:23_200]) / 2000,
                seconds(each, learner.process_one, x[23_200:].tolist()) / 800,
                seconds(each, learner.predict_one, [None] * 800) / 800,
            ]
            report = seconds(lambda learner=learner: repr(learner.regret()))
            shown = "".join(f"{1e6 * v:8.1f}" for v in took)
            print(f"{name:15}{kind:19}{shown}   report {report:.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ["stream", "many", "one", "order", "independent", "entries"]:
        print(f"\n{globals()[name].__doc__}")
        globals()[name]()
