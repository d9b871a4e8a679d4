"""What has been learnt, in plain words."""

import math
from typing import Any

import numpy as np

from ..dependence import Level
from ..keyed import Keyed
from ..limits import Budget, Discoveries
from .canvas import percent
from .kinds import Labelled, Whole
from .scene import Scene


def counted(n: float, noun: str) -> str:
    return f"{n:,.{0 if n == int(n) else 1}f} {noun}{'s' * (n != 1)}"


def listed(items: list[str], most: int = 8) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def summary(scene: Scene) -> list[str]:
    learner = scene.learner
    seen = f"The learner has seen {counted(learner.n, 'row')}"
    seen += f" of {listed(scene.names)}." if learner.n else "."
    if learner.skipped:
        seen += f" It skipped {counted(learner.skipped, 'row')} with no value."
    if learner.units:
        seen += f" It remembers {counted(learner.units, 'unit')}."
    if not (scene.steps and scene.drawable):
        return [seen, "That is too few for a first fit, so there are no groups to show yet."]
    order = scene.rule.dependence.in_words() if scene.rule.dependence else ""
    lines = [seen + _groups(scene), order, _features(scene), _changes(scene)]
    lines += [_limit(scene), _actions(scene), _cost(scene)]
    return [line for line in lines if line]


def of_fit(scene: Whole) -> list[str]:
    fit, family = scene.fit, type(scene.family).__name__
    seen = f"The fit is of {counted(fit.n, 'row')} of {listed(scene.names)}."
    if fit.skipped:
        seen += f" It skipped {counted(fit.skipped, 'row')} with no value."
    if scene.rule.regression is None:
        seen += f" They look like {counted(fit.order, f'{family} group')}."
    score = (
        f"Its log-likelihood is {fit.log_likelihood:.8g}, with "
        f"{counted(fit.parameters, 'parameter')}, and its BIC is {fit.bic:.8g}."
    )
    order = fit.dependence.in_words() if fit.dependence else ""
    return [line for line in (seen, order, _features(scene), score) if line]


def of_keys(keyed: Keyed, records: list[dict[str, Any]]) -> list[str]:
    seen = f"The learners have seen {counted(keyed.n, 'row')} under {counted(len(keyed), 'key')}."
    if keyed.skipped:
        seen += f" They skipped {counted(keyed.skipped, 'row')} with no value."
    lines = [seen]
    findings = {"misfit": "No mixture of the family fits", "changes": "A change came in"}
    for field, what in findings.items():
        if found := [f"“{record['key']}”" for record in records if record.get(field)]:
            lines.append(f"{what} the rows of {counted(len(found), 'key')}: {listed(found)}.")
    return lines


def warning(scene: Scene) -> str:
    if scene.rule.regression is not None:  # the rule does not act on the mixture that was tested
        return ""
    if isinstance(scene, Whole) and not scene.fit.accepted:
        return (
            f"No mixture of {type(scene.family).__name__} distributions fits these rows, but the "
            "estimates and intervals below take the best one as right. Try another family."
        )
    if not (scene.steps and scene.steps[-1].misfit):
        return ""
    step = scene.steps[-1]
    return (
        f"No mixture of {type(scene.family).__name__} distributions fits these rows: the best one "
        f"misses the share of rows below some value by {100 * step.distance:.2g} percentage "
        f"points, where chance explains {50 * step.delta:.2g}. Actions go on from that fit, but "
        "the losses and regret below take it as right. Try another family."
    )


def _groups(scene: Scene) -> str:
    step, family = scene.steps[-1], type(scene.family).__name__
    rows = "The latest rows" if scene.learner.changes else "They"
    shares = [percent(weight) for weight in sorted(step.best.weights, reverse=True)]
    text = f" {rows} look like one {family} group."
    if step.order > 1:
        text = f" {rows} look like {step.order} {family} groups, with shares of {listed(shares)}."
    if isinstance(scene, Labelled) and scene.model.family is None:
        text = (
            f" {rows} are covered by {counted(step.order, 'atom')}: with no family given, a "
            "classifier fits more atoms than there may be groups."
        )
    if step.accepted and not isinstance(step.dependence, Level):
        text += " The fit is as close to the rows as chance allows."
    return text


def _features(scene: Scene) -> str:
    paid = {str(record["feature"]): record["used"] for record in scene.effects}
    parts = []
    if used := [f"“{name}”" for name in paid if paid[name]]:
        parts.append(f"Each row has a prior of its own, from {listed(used)}.")
    if unused := [f"“{name}”" for name in paid if not paid[name]]:
        parts.append(f"No effect was found of {listed(unused)}.")
    return " ".join(parts)


def _limit(scene: Scene) -> str:
    if isinstance(limit := scene.limit, Discoveries):
        text = (
            f"At a false discovery rate of {100 * limit.fdr:g}%, {limit.found:,} of "
            f"{counted(limit.n, 'row')} were found to differ from {limit.null:g}."
        )
        false = f" At most {percent(limit.expected_fdr)} of those are expected to be false."
        return text + false * bool(limit.found)
    if isinstance(limit, Budget):
        return (
            f"The budget allows “{limit.action}” for {100 * limit.share:g}% of the rows, and it "
            f"was taken for {limit.taken:,} of {counted(limit.n, 'row')}. The actions, losses and "
            "regret below are those of the rule with no budget."
        )
    return ""


def _changes(scene: Scene) -> str:
    changes, half_life, parts = scene.learner.changes, scene.learner.options.half_life, []
    if changes:
        times = "once," if len(changes) == 1 else f"{len(changes):,} times, most recently"
        moved = [scene.names[scene.place(name)] for name in changes[-1].columns]
        where = f", in {listed(moved)}" if moved and len(scene.names) > 1 else ""
        parts.append(
            f"The stream changed {times} at about row {changes[-1].start:,.0f}{where}, which was "
            f"noticed at row {changes[-1].n:,.0f}. The groups and the rule describe the rows since "
            "then."
        )
    if half_life:
        parts.append(f"Old rows fade: their weight halves every {counted(half_life, 'row')}.")
    return " ".join(parts)


def _actions(scene: Scene) -> str:
    if not scene.actions:
        return ""
    rows = scene.judged
    shares = np.bincount(scene.codes(rows), rows.w) / rows.w.sum()
    order = [code for code in np.argsort(-shares, kind="stable") if shares[code] > 0]
    taken = [f"“{scene.actions[code]}” for {percent(shares[code])}" for code in order]
    return f"On rows like these, the rule now in force chooses {listed(taken)}."


def _labels(scene: Labelled) -> str:
    model = scene.model
    if not model.classes:
        return "No row has had a label yet."
    text = f"The classes are {listed([f'“{label}”' for label in model.classes])}."
    if model.cost.n:
        realised, predicted, n = model.cost
        what = "cost a row" if model.loss else "error rate"
        text += (
            f" On {counted(n, 'labelled row')}, each judged before its label was learnt, the "
            f"{what} was {realised:.3g}, where the model expected {predicted:.3g}."
        )
    return text


def _cost(scene: Scene) -> str:
    if isinstance(scene, Labelled):
        return _labels(scene)
    regret = scene.regret
    if math.isnan(regret.current):
        return ""
    exact = regret.source == "exact"
    what = "the groups" if scene.rule.regression is None else "the rows' priors"
    text = (
        f"Even knowing {what} exactly, the best rule would lose {'' if exact else 'about '}"
        f"{regret.bayes_risk:.3g} a row (the Bayes risk). Having to learn them now adds "
        f"{'' if exact else 'an estimated '}{regret.current:.2g} a row (the regret)"
    )
    if not exact:
        text += f", with a 90% bound of {regret.upper:.2g}"
    text += f", and has added {float(f'{regret.cumulative:.3g}'):,g} "
    text += f"since row {regret.since:,.0f}." if regret.since else "in all."
    if regret.realised:
        paid, predicted, n = regret.realised
        text += (
            f" On the {counted(n, 'row')} whose loss is known, it was {paid:.3g} a row, where the "
            f"model expected {predicted:.3g}."
        )
    return text
