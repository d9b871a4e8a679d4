"""One of every kind of saved thing, made through the public names so that any release can run it.

To record a release, run this under it:  python tests/saved_models.py tests/saved/<commit>
The folder gets each state, the rows that come next, and what that release did with them.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
from family_table import CASES
from mixtures import APART, COUNTS, PLANE, SPARSE
from river.drift import PageHinkley

import ebayes as eb
from ebayes import families, losses, methods
from ebayes.cli import main

FEW = eb.Schedule(ratio=2)
NEXT = 200  # rows
LISTED = families.Finite(families.Normal(), mean=[0, 3, 6], sd=1)
COSTS = losses.CostMatrix({"a": {"a": 0, "b": 1}, "b": {"a": 2, "b": 0}, 0: {"a": 0.4, "b": 0.4}})


def above_three(action, theta):
    return action != (theta.mean > 3)


OWN = {
    "own-loss": {"loss": losses.Custom(above_three, actions=[False, True])},
    "own-delta": {"schedule": eb.Schedule(delta=lambda j: 2 / j**1.5)},
    "own-detector": {"detector": PageHinkley()},
}
SETTINGS = OWN | {
    "hathaway": {"method": methods.Hathaway(c=0.1, fixed=[{"mean": 0}], start=APART)},
    "maximum-likelihood": {"method": methods.MaximumLikelihood(order=2, min_weight=0.1)},
    "em": {"method": methods.EM(start=APART, c=(1, 0.1))},
    "minimum-distance": {"method": methods.MinimumDistance(order=2, metric="sup")},
    "as-printed": {"method": methods.AsPrinted(sets={"mean": (-9, 9), "sd": (0.1, 9)})},
    "boes": {"family": LISTED, "method": methods.Boes()},
    "deely-kruse": {"family": families.NormalMeans(), "method": methods.DeelyKruse(points=20)},
    "npmle": {"family": families.NormalMeans(), "method": methods.NPMLE(points=20)},
    "almost-sure": {"schedule": eb.Schedule(almost_sure=True, ratio=2)},
    "certified": {"family": LISTED, "schedule": eb.Schedule.certified(LISTED), "detector": None},
    "listed-delta": {"schedule": eb.Schedule(delta=[1, 0.5, 0.3, 0.2], bound="massey")},
    "last-stage": {"schedule": eb.Schedule(delta=[1, 0.5])},
    "devroye": {"schedule": eb.Schedule(delta=[2, 1.2, 0.6], bound="devroye", dimension=1)},
    "half-life": {"half_life": 40, "detector": eb.drift.TwoSample(false_alarms=0.1), "seed": 3},
    "absolute-error": {"loss": losses.AbsoluteError("mean"), "resolution": 0.01},
    "next-quantile": {"loss": losses.NextObservation(losses.Quantile(0.9))},
    "threshold": {"loss": losses.Threshold(3, miss=5, abstain=0.3, actions=(0, 1, 2))},
    "zero-one": {"loss": losses.ZeroOne()},
}


def named(x):
    return [{"u": u, ("v", 1): v} for u, v in x.tolist()]


def go_on(model, rows):
    """Act on the rows and learn them. `rows` has x, and perhaps group and the keywords."""
    rows = dict(rows)
    x, group = rows.pop("x"), rows.pop("group", None)
    if isinstance(model, eb.Learner):
        return model.process_many(named(x) if group is not None else x, **rows)
    if isinstance(model, eb.Keyed):
        return model.process_many([("key", int(key)) for key in group], x)
    if isinstance(model, eb.MixtureClassifier):
        labels = [(None, "a", "b")[int(label)] for label in group]
        return np.array([action == "a" for action in model.process_many(named(x), labels)])
    answers = []
    for row in named(x):
        if isinstance(model, eb.MixtureAnomalyDetector):
            answers.append(model.score_one(row))
        elif isinstance(model, eb.MixtureClusterer):
            answers.append(model.predict_one(row))
        else:
            answers.append(max(model.transform_one(row).values()))
        model.learn_one(row)
    return np.array(answers)


def facts(model):
    """What has been learnt, as a flat list of numbers."""
    if isinstance(model, eb.Keyed):
        keys = [[row["key"][1], row["n"], row["young"]] for row in model.table()]
        return [model.n, model.skipped, *np.ravel(keys), *facts(model.shared)]
    if isinstance(model, eb.MixtureClassifier):
        shares = [share for row in model.shares.values() for share in row.values()]
        return [*np.nan_to_num(model.cost), len(model.classes), *shares, *facts(model.learner)]
    if not isinstance(model, eb.Learner):
        return facts(model.learner)
    found = [model.n, model.n_current, model.skipped, *(v for c in model.changes for v in c[:2])]
    for step in model.steps:
        found += [step.j, step.n, step.delta, step.distance, step.slack, step.accepted]
        for prior in step.best, step.prior:
            found += [*prior.ids, *prior.weights, *prior.theta.ravel()]
    if model.summary is not None:
        kept = model.summary.points()
        found += [
            len(kept),
            kept.w.sum(),
            np.nansum(kept.x.T * kept.w),
            np.sum(kept.known * kept.w),
        ]
    return found


def course(model):
    """The counts at which it has run steps and raised alarms."""
    learner = model.shared if isinstance(model, eb.Keyed) else getattr(model, "learner", model)
    return [[step.n for step in learner.steps], [change.n for change in learner.changes]]


def streams():
    """(name, model, rows, how many of them it has had when it is saved)"""
    rng = np.random.default_rng(0)
    for case in CASES:
        name = case.name.replace(" ", "-").replace(",", "")
        yield name, eb.Learner(case.family, schedule=FEW), {"x": case.sample(70 + NEXT)}, 70
    for name, settings in SETTINGS.items():
        learner = eb.Learner(**{"schedule": FEW} | settings)
        yield name, learner, {"x": APART.sample(150 + NEXT, 0)}, 150
    yield "unused", eb.Learner(schedule=FEW), {"x": APART.sample(NEXT, 0)}, 0
    yield "rounded", eb.Learner(schedule=FEW), {"x": APART.sample(300 + NEXT, 0).round()}, 300

    known = rng.uniform(0.5, 2, 400 + NEXT)
    rows = {"x": COUNTS.sample(len(known), 0, known), "exposure": known, "w": known.round()}
    yield "exposure", eb.Learner(COUNTS.family, schedule=FEW), rows, 400
    trials = rng.integers(5, 30, 400 + NEXT)
    rows = {"x": rng.binomial(trials, rng.choice([0.1, 0.6], len(trials))), "trials": trials}
    yield "trials", eb.Learner(families.Binomial(), schedule=FEW), rows, 400
    se = rng.choice([0.5, 1, 2], 8100 + NEXT)
    rows = {"x": SPARSE.sample(len(se), 0, se), "se": se}
    yield "thinned", eb.Learner(SPARSE.family, schedule=FEW), rows, 8100
    spread = families.Product(families.NegativeBinomial(), families.Poisson())
    rows = {"x": rng.negative_binomial(5, 0.1, 4000 + NEXT), "exposure": rng.uniform(1, 2, 4200)}
    rows["x"] = np.column_stack([rows["x"], rng.poisson(3 * rows["exposure"])])
    yield "product-exposure", eb.Learner(spread, schedule=FEW), rows, 4000

    line = APART.sample(700 + NEXT, 1) + 9 * (np.arange(700 + NEXT) >= 600)
    yield "changed", eb.Learner(schedule=FEW), {"x": line}, 700
    yield "changed-half-life", eb.Learner(schedule=FEW, half_life=200), {"x": line}, 700
    slight = APART.sample(1300 + NEXT, 1) + 0.5 * (np.arange(1300 + NEXT) >= 1200)
    yield "changing", eb.Learner(schedule=FEW), {"x": slight}, 1300

    plane = PLANE.sample(700 + NEXT, 0)
    moved = plane + np.outer(np.arange(len(plane)) >= 500, [0, 12])
    gaps = np.where(rng.random(plane.shape) < 0.1, np.nan, plane)
    labels = (1 + (plane[:, 0] > 2.5)) * (rng.random(len(plane)) < 0.2)
    yield "named-gaps", eb.Learner(schedule=FEW), {"x": gaps, "group": labels}, 300
    yield "changed-plane", eb.Learner(schedule=FEW), {"x": moved}, 700
    for name, model, x, had in [
        ("classifier", eb.MixtureClassifier(COSTS, schedule=FEW), plane, 300),
        ("classifier-changed", eb.MixtureClassifier(half_life=500), moved, 700),
        ("classifier-thin", eb.MixtureClassifier(family=PLANE.family, schedule=FEW), plane, 300),
        ("classifier-unused", eb.MixtureClassifier(), plane, 0),
        ("clusterer", eb.MixtureClusterer(schedule=FEW), gaps, 300),
        ("transformer", eb.MixtureTransformer(schedule=FEW, detector=None), plane, 300),
        ("anomalies", eb.MixtureAnomalyDetector(schedule=FEW), moved, 700),
    ]:
        yield name, model, {"x": x, "group": labels}, had
    plane = PLANE.sample(1200 + NEXT, 1)
    rows = {"x": plane, "group": (1 + (plane[:, 0] > 2.5)) * (rng.random(len(plane)) < 0.6)}
    yield "classifier-full", eb.MixtureClassifier(schedule=FEW), rows, 1200

    keys = np.where(rng.random(1200 + NEXT) < 0.3, 0, rng.integers(1, 90, 1200 + NEXT))
    rows = {"x": APART.sample(len(keys), 0) + rng.normal(0, 0.4, 90)[keys], "group": keys}
    yield "keyed-alike", eb.Keyed(eb.Learner(schedule=FEW)), rows, 1200
    rows = {"x": rng.poisson(3 + 20 * (keys % 3)), "group": keys % 3}
    yield "keyed-unlike", eb.Keyed(eb.Learner(COUNTS.family, schedule=FEW)), rows, 200


COMMANDS = {
    "plain": ["--family", "poisson", "--loss", "threshold(4, miss=3)"],
    "keys": ["--family", "poisson", "--key", "site"],
    "labels": ["--label", "kind"],
}


def command(name, quiet=True):
    files = ["--state", f"{name}.json", "-o", f"{name}.csv"]
    return main(["run", "rows.csv", "-c", "x", *files, *COMMANDS[name], *["-q"] * quiet])


def lines():
    counts = np.random.default_rng(0).poisson(np.tile([1, 9], 120))
    rows = (f"{x},{'pqr'[i % 3]},{'lh'[i % 2] * (i % 5 == 0)}\n" for i, x in enumerate(counts))
    return ["x,site,kind\n", *rows]


def write(folder):
    folder.mkdir()
    record, arrays = {}, {}
    for name, model, rows, had in streams():
        if had:
            go_on(model, {key: values[:had] for key, values in rows.items()})
        if name == "zero-one":
            model.record(1.0, 0, 1.0)
        model.save(folder / f"{name}.state.json")
        record[name] = {"kind": type(model).__name__}
        rows = {key: values[had : had + NEXT] for key, values in rows.items()}
        arrays |= {f"{name}/{key}": values for key, values in rows.items()}
        arrays[f"{name}/facts"] = np.array(facts(model), float)
        arrays[f"{name}/answers"] = np.array(go_on(model, rows), float)
        record[name]["course"] = course(model)
    (folder / "record.json").write_text(json.dumps(record))
    np.savez_compressed(folder / "next.npz", **arrays)
    (folder / "command").mkdir()
    os.chdir(folder / "command")
    Path("rows.csv").write_text("".join(lines()[:151]))
    for name in COMMANDS:
        assert command(name) == 0
    for lock in Path().glob(".*.lock"):
        lock.unlink()
    Path("rows.csv").write_text("".join(lines()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
