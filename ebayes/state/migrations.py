"""From each format to the next. They work on JSON alone, and never follow a change to the code."""

from typing import Any

import numpy as np

from .tags import Format
from .values import described, rebuilt

type Json = dict[str, Any]

# In format 1 the name of a field said what it held.
KINDS_1 = {"steps": "step", "fits": "fits", "aside": "shard"} | dict.fromkeys(
    ["rows", "buffer", "borrowed", "window"], "rows"
)
DESIGN_1 = {
    "kind": "design",
    "grid": [edge / 4 for edge in range(-17, 18, 2)],
    "limits": [0.02, 300.0],
    "shifts": [0.15, 0.4, 1.0, 2.0],
    "fine_shift": 0.05,
    "scales": [0.2, 0.5, 0.8, 1.25, 2.0],
    "births": [[2.5, 0.1], [4.5, 0.1], [4.5, 0.01]],
    "factors": [0.1, 0.6, 0.85, 1.2, 1.6, 4.0],
    "bands": 8,
    "octaves": 5,
}


def from_1(format: str, state: Json, note: Any) -> tuple[Json, Any]:
    """Objects get tags, and a file says which constants its parts were made with."""
    if isinstance(note, dict) and "files" in note:
        job = note["job"] or {}
        for place in *note["files"], *(job[name] for name in ("start", "done") if job):
            place["head_rows"] = min(place["rows"], 100)
    forms = {Format.LEARNER: _learner_1, Format.KEYED: _keyed_1, Format.ESTIMATOR: _estimator_1}
    return forms[Format(format)](state), note


MIGRATIONS = (from_1,)


def _learner_1(old: Json) -> Json:
    old = old | {"fits": old["pool"], "buffer": old["pending"]}
    if (method := old["options"]["method"]).get("max_order") == 64:  # it stood for "no limit"
        old["options"] = old["options"] | {"method": method | {"max_order": 200}}
    names = "summary", "fits", "steps", "batches", "j", "next_id", "warned", "since", "aside"
    model = {name: _tagged_1(name, old[name]) for name in (*names, "borrowed")}
    model["changes"] = [{"kind": "change", "n": n, "start": start} for n, start in old["changes"]]
    model["threshold"] = {"float": "inf"} if old["threshold"] is None else old["threshold"]
    reader = {"kind": "reader", "family": {"given": "family"}}
    reader |= {"dimension": old["dimension"], "columns": old["columns"]}
    rule = {"kind": "rule", "prior": {"given": "initial"}, "loss": {"given": "loss"}}
    for step in model["steps"][-1:]:
        rule |= {"prior": step["prior"] or step["best"], "resolution": step["resolution"]}
    monitor, window = old["monitor"], _tagged_1("window", old["monitor"]["window"])
    return {name: old[name] for name in ("options", "family", "n", "skipped")} | {
        "model": {"kind": "model", "rule": rule | {"reader": reader}, **model},
        "buffer": _tagged_1("buffer", old["buffer"]),
        "ledger": dict(
            zip(("kind", "paid", "predicted", "n"), ["ledger", *old["ledger"]], strict=True)
        ),
        "monitor": {
            "kind": "monitor",
            "age": monitor["age"],
            "looks": monitor["looks"],
            "cusums": list(map(_cusum_1, monitor["watches"])),
            "window": [window] if window else [],
            "held": len(rebuilt(window["x"])) if window else 0,
        },
    }


def _tagged_1(name: str, value: Any) -> Any:
    match value:
        case [guide, counts, sums] if name == "correction":
            parts = _tagged_1("fits", {"guide": guide, "counts": counts, "sums": sums})
            return parts | {"kind": "correction"}
        case list():
            return [_tagged_1(name, item) for item in value]
        case str() if name != "guarantee":
            return {"array": value}
        case {"weights": weights, "theta": theta, "ids": ids}:
            return {"prior": [{"given": "family"}, {"array": weights}, {"array": theta}, ids]}
        case dict():
            fields = {key: _tagged_1(key, item) for key, item in value.items()}
            if "x" in fields and fields["w"] is None:
                fields["w"] = described(np.ones(len(rebuilt(fields["x"]))))
            return {"kind": KINDS_1.get(name, "cells" if "table" in value else "sample"), **fields}
    return value


def _cusum_1(old: Json) -> Json:
    """Only the groups that had had rows were written."""
    frame = {
        name: _tagged_1(name, old[name])
        for name in ("prior", "known", "varied", "present", "surprise")
    }
    some, sums = (rebuilt({"array": old[name]}) for name in ("bag", "sums"))
    space = len(rebuilt(frame["surprise"])) > 0
    bag = np.full((len(some), sums.shape[1] if space else 81 if old["varied"] else 1), 1e-300)
    bag[:, old["groups"]] = some
    return {
        "kind": "cusum",
        "frame": {"kind": "space" if space else "line", "design": DESIGN_1, **frame},
        "born": old["born"],
        "bag": described(bag if bag.shape[1] > 1 else bag[:, 0]),
        "sums": described(sums),
    }


def _keyed_1(old: Json) -> Json:
    d, rows = old["shared"]["dimension"] or 1, rebuilt({"array": old["rows"]})
    heads, rows = rebuilt({"array": old["heads"]}), rows.reshape(-1, d + 2)
    fields = {"x": rows[:, :d], "w": rows[:, d], "known": rows[:, d + 1]}
    return old | {
        "shared": _learner_1(old["shared"]),
        "common": old["common"] and {k: _tagged_1(k, v) for k, v in old["common"].items()},
        "heads": described(heads / [1, 1, 8 * (d + 2)]),  # rows, where there were bytes
        "rows": {"kind": "rows"} | {name: described(values) for name, values in fields.items()},
        "learners": [[place, _learner_1(learner)] for place, learner in old["learners"]],
    }


def _estimator_1(old: Json) -> Json:
    kept = old["values"] | {name: {"array": text} for name, text in old["arrays"].items()}
    if "terms.weights" in kept:  # the tiles were the third expert
        kept["settled.centres"], left = kept["tiles.centres"], [0, 1, 3, 4, 5]
        kept = {name: v for name, v in kept.items() if not name.startswith("tiles.")}
        weights, said = rebuilt(kept["terms.weights"]), rebuilt(kept["record.0"])
        kept["terms.weights"] = described(weights[left] * weights.sum() / weights[left].sum())
        # The last row now counts before the tempering, in all but the last expert.
        scores = said[:, 6:] * [[1], [1], [1], [1], [0]] - np.exp(-said[:, left] / 2)
        top = np.fmax.reduce(scores, -1, keepdims=True)
        kept["record.0"] = described(-2 * np.log(top + 2 - scores))
    learner = _learner_1(old["learner"])
    return {"kind": old["kind"], "arguments": old["arguments"], "learner": learner, "kept": kept}
