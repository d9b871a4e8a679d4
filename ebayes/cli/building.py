"""From a request, or from a saved state, to the thing that decides."""

import re
from collections.abc import Hashable
from typing import Any

from .. import losses
from ..keyed import Keyed
from ..learner import Learner
from ..limits import Budget, Discoveries
from ..schedule import Schedule
from ..state import Envelope, Format, StateError
from . import checks, specs
from .models import Budgeted, ByKey, Decider, Discovering, Labelled
from .reading import Roles
from .request import Request
lazy from ..estimators import MixtureClassifier


def settings(request: Request, roles: Roles) -> dict[str, Any]:
    """For a learner, a classifier or a fit: only what the user has asked for."""
    checks.together(request, roles)
    found = {**request.own, "seed": request.seed or 0}
    if known := [role for role in roles.others if role in checks.NATURAL]:
        found.setdefault("family", checks.NATURAL[known[0]]())
    if request.drift is False:
        found["detector"] = None
    if request.dependence is not None:
        found["dependence"] = specs.dependence(request.dependence)
    if request.almost_sure:
        found["schedule"] = Schedule(almost_sure=True)
    for name in "frequencies", "known_as_feature":
        if getattr(request, name) is False:
            found[name] = False
    for name in "max_units", "max_unit_age":
        if value := getattr(request, name):
            found[name] = value
    return _suited(found, labelled=bool(roles.label))


def fresh(request: Request, roles: Roles) -> Decider:
    given = settings(request, roles)
    if roles.label:
        return Labelled(MixtureClassifier(**given))
    if request.budget:
        return Budgeted(budget(request, given))
    learner = Learner(**given)
    if request.fdr:
        checks.null_suits(learner.family, request, roles)
        return Discovering(Discoveries(learner, request.fdr, request.null or 0.0))
    return ByKey(Keyed(learner)) if roles.key else Decider(learner)


def budget(request: Request, given: dict[str, Any]) -> Budget:
    assert request.budget is not None
    learner, (name, share) = Learner(**given), request.budget
    try:
        return Budget(learner, action_named(name, learner.loss), share)
    except ValueError as error:
        cause = str(error).replace("Threshold", "--loss 'threshold(2)'")
        raise ValueError(f"--budget: {cause}") from None


def action_named(name: str, loss: losses.Loss) -> Hashable:
    """On the command line, the actions 1 and "1" are written alike."""
    listed = getattr(getattr(loss, "loss", loss), "actions", None) or ()
    return next((action for action in listed if str(action) == name), specs.plain(name))


def restored(saved: Envelope, own: dict[str, Any]) -> Decider:
    own = _suited(own, labelled=saved.format == Format.ESTIMATOR)
    try:
        match saved.format:
            case Format.ESTIMATOR:
                return Labelled(saved.restored(MixtureClassifier, own))
            case Format.KEYED:
                return ByKey(saved.restored(Keyed, own))
            case Format.DISCOVERIES:
                return Discovering(saved.restored(Discoveries, own))
            case Format.BUDGET:
                return Budgeted(saved.restored(Budget, own))
        return Decider(saved.restored(Learner, own))
    except StateError as error:
        cause = re.sub(r"as (loss|family)=\.\.\.", r"with --\1", str(error))
        raise StateError(f"{saved.name}: {cause}") from None


def _suited(settings: dict[str, Any], labelled: bool) -> dict[str, Any]:
    loss = settings.get("loss")
    if loss is None or isinstance(loss, losses.CostMatrix) == labelled:
        return settings
    if not labelled:
        raise ValueError("this loss prices labels, so it needs --label")
    if not isinstance(loss, losses.ZeroOne):
        raise ValueError("with --label, the loss must be zero-one or a table of costs by label")
    return {name: value for name, value in settings.items() if name != "loss"}
