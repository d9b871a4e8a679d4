"""What was learnt, in a few lines or as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data import brief
from ..keyed import Keyed
from ..learner import Learner
from .models import ByKey, Decider, Labelled
lazy from .. import report

SHOWN = 5  # changes, or keys


def lines(
    model: Decider, from_file: bool = False, regret: bool = True, cumulative: bool = False
) -> list[str]:
    """The cumulative regret judges every rule so far, which can take longer than a run."""
    learner, (n, skipped) = model.learner, model.counts
    text = [f"Learnt from {n:,.12g} rows in all; {skipped:,} skipped for a missing value."]
    if len(model.own_names) > 1:
        text.append(f"The columns are {', '.join(map(repr, model.own_names))}, in that order.")
    if isinstance(model, ByKey):
        return text + _keys(model.inner, learner, regret)
    if isinstance(model, Labelled) and (cost := model.inner.cost).n:
        text.append(
            f"On {cost.n:,.12g} labelled rows, each decided before its label was learnt, the mean "
            f"cost was {cost.realised:.4g}, where {cost.predicted:.4g} was expected."
        )
    if not learner.steps:
        return [*text, "That is too few for a first step, so each row was decided alone."]
    if isinstance(model, Labelled) and model.inner.family is None:
        text.append("With no --family, a classifier fits more atoms than there may be groups.")
    text += _fit(learner)
    if regret and not isinstance(model, Labelled):  # its learner's loss is not the user's
        report = learner.regret()
        text.append(
            f"Bayes risk {report.bayes_risk:.4g}; estimated regret {report.current:.3g} a row "
            f"(90% bound {report.upper:.3g})"
            + (f", {report.cumulative:.4g} in all." if cumulative else ".")
        )
    if not learner.changes:
        return text + ["No change was found."] * (learner.options.detector is not None)
    starts = [f"{change.start:,.0f}" for change in learner.changes]
    where = ", ".join(starts[-SHOWN:])
    where += f" and {len(starts) - SHOWN} earlier" * (len(starts) > SHOWN)
    what = "The file looks sorted, or changed midway" if from_file else "The stream changed"
    text.append(f"{what}: near row{'s' * (len(starts) > 1)} {where}.")
    text.append("The fit above is of the rows since then. The pooled fit, of all rows:")
    text += _fit(learner.pooled())
    return text + ["If the rows' order means nothing, give --no-drift."] * from_file


def _keys(keyed: Keyed, shared: Learner, regret: bool) -> list[str]:
    records = sorted(keyed.table(), key=lambda record: -record["n"])
    text = [f"There are {len(records):,} keys."]
    if shared.steps:
        text += ["The first rows of every key, pooled:", *_fit(shared)]
    shown = []
    for record in records[:SHOWN]:
        learner = keyed[record["key"]]
        row = {"key": f"{record['key']!r:.30}", "rows": record["n"]}
        row["atoms"] = learner.steps[-1].order if learner.steps else 0
        if regret:
            report = learner.regret()
            row |= {"Bayes risk": report.bayes_risk, "regret": report.current}
        row["misfit"] = "yes" if learner.steps and learner.steps[-1].misfit else "no"
        shown.append(row | {"changes": len(learner.changes)})
    return text + ["The keys with the most rows:", table(shown)] * bool(shown)


def _fit(learner: Learner) -> list[str]:
    step = learner.steps[-1]
    text = [str(step.best)]
    if step.dependence is not None:
        text.append(step.dependence.in_words())
    if step.misfit:
        text.append(
            f"Misfit: no mixture of {type(learner.family).__name__} is within {step.delta / 2:.3g} "
            f"of the rows' cdf; this one is {step.distance:.3g} away. Try another --family."
        )
    return text


def write_report(model: Decider, path: Path, columns: Sequence[str], title: str) -> None:
    report.write(model.inner, path, columns=model.ordered(columns) or None, title=title)


def table(records: Sequence[Mapping[str, Any]]) -> str:
    if not records:
        return ""
    rows = [list(records[0]), *([brief(value) for value in row.values()] for row in records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in rows)
