"""What was learnt, in a few lines or as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data import brief
from ..keyed import Keyed
from ..learner import Learner
from ..model import Fit
from . import effects
from .answers import Answers
from .models import Budgeted, ByKey, Decider, Discovering, Labelled
from .request import Request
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
    if learner.units:
        text.append(f"{learner.units:,} units are remembered.")
    if isinstance(model, Discovering):
        found = model.inner
        text.append(_discoveries(found.found, found.n, found.null, found.expected_fdr, found.fdr))
    if isinstance(model, Budgeted):
        budget = model.inner
        text.append(_budget(budget.taken, budget.n, budget.action, budget.share))
    if not learner.steps:
        return [*text, "That is too few for a first step, so each row was decided alone."]
    if isinstance(model, Labelled) and model.inner.family is None:
        text.append("With no --family, a classifier fits more atoms than there may be groups.")
    text += _fit(learner)
    text += effects.lines(learner.effects(), learner.reader.features)
    if regret and not isinstance(model, Labelled):  # its learner's loss is not the user's
        report = learner.regret()
        text.append(
            "Without the budget: "
            * isinstance(model, Budgeted)
            + f"Bayes risk {report.bayes_risk:.4g}; estimated regret {report.current:.3g} a row "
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


def of_fit(fit: Fit, units: int, request: Request, found: Answers) -> list[str]:
    """`found` is what was written for its rows."""
    rule, n = fit.rule(), len(found["estimate"])
    text = [f"Learnt from {fit.n:,.12g} rows in all; {fit.skipped:,} skipped for a missing value."]
    text += [f"There are {units:,} units."] * bool(units)
    text.append(
        f"Log-likelihood {fit.log_likelihood:.8g}; BIC {fit.bic:.8g}, "
        f"with {fit.parameters} parameter{'s' * (fit.parameters != 1)}."
    )
    if rule.regression is None:  # or else the mixture is not what the estimates come from
        text.append(str(fit.prior))
        if fit.dependence is not None:
            text.append(fit.dependence.in_words())
        if not fit.accepted:
            text.append(
                f"Misfit: the best mixture of {type(fit.prior.family).__name__} is "
                f"{fit.distance:.3g} away from the rows' cdf. Try another --family."
            )
    text += effects.lines(fit.effects(), rule.reader.features)
    if request.fdr:
        chances = found["lfdr"][found["discovery"]]
        expected = float(chances.sum()) / max(len(chances), 1)
        text.append(_discoveries(len(chances), n, request.null or 0, expected, request.fdr))
    if request.budget:
        action, share = request.budget
        taken = int(np.count_nonzero(found["action"].astype(str) == action))
        text.append(_budget(taken, n, action, share))
    return text


def _discoveries(found: int, n: int, null: float, expected: float, fdr: float) -> str:
    text = f"Discoveries: {found:,} of {n:,} rows differ from {null:g}, at an FDR of {fdr:g}."
    return text + f" At most {expected:.1%} of them are expected to be false." * bool(found)


def _budget(taken: int, n: int, action: object, share: float) -> str:
    return (
        f"Budget: {str(action)!r} was taken for {taken:,} of {n:,} rows, or "
        f"{taken / max(n, 1):.2%}, where {100 * share:g}% was allowed."
    )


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
    if step.regression is not None:
        text.insert(0, "Each row has a prior of its own. All the rows together look like this:")
    if step.dependence is not None:
        text.append(step.dependence.in_words())
    if step.misfit and step.regression is None:  # a regression does not act on this mixture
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
