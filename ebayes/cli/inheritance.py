"""What a run takes over from a saved state, and what it may not change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import checks, specs
from .models import Decider
from .progress import Note
from .reading import Roles, Source, folded
from .request import Request


def roles(request: Request, note: Note, model: Decider | None, source: Source) -> Roles:
    """A saved state supplies the roles that are not given, and keeps to its own columns."""
    given = request.roles
    if model is None:
        return given
    saved = note.roles.columns or tuple(name for name in model.own_names if isinstance(name, str))
    present = set(map(folded, saved)) <= set(map(folded, source.names))
    columns = given.columns
    if saved and present:
        if columns and sorted(map(folded, columns)) != sorted(map(folded, saved)):
            raise ValueError(f"the state has learnt from {', '.join(map(repr, saved))}")
        columns = saved
    elif not columns and source.headed and saved != ("column1",):
        columns = saved
    others = note.roles.others | given.others | _features(request, note, model)
    return Roles.model_validate(others | {"columns": columns})


def check(model: Decider, request: Request, roles: Roles, note: Note) -> None:
    """What the user gives must be what a saved state was made with."""
    state, learner = request.state, model.learner
    for role in "key", "label":
        if (role in roles.others) != (role == model.role):
            raise _fixed(state, f"with{'out' * (role != model.role)} --{role}")
    if learner.units and not roles.unit:
        raise ValueError(f"{state} has learnt from units: give --unit")
    if roles.unit and note.roles.columns and not note.roles.unit:
        raise _fixed(state, "without --unit")
    options = learner.options
    saved: dict[str, Any] = {
        "almost_sure": options.schedule.almost_sure,
        "drift": options.detector is not None,
        "frequencies": options.frequencies,
        "seed": options.seed,
        "max_units": options.max_units,
        "max_unit_age": options.max_unit_age,
        **dict.fromkeys(["fdr", "null", "budget"]),
        **model.limit,
    }
    if model.role not in ("key", "label"):
        saved["known_as_feature"] = options.known_as_feature
    for name, value in saved.items():
        if getattr(request, name) not in (None, value):
            raise _fixed(state, _as_typed(name.replace("_", "-"), value))
    if (
        request.dependence is not None
        and specs.dependence(request.dependence) != options.dependence
    ):
        made = str(options.dependence).lower().replace("season=none", "").removesuffix("()")
        raise _fixed(state, f"with --dependence {made}")
    checks.together(request, roles, model.role)
    dimension = learner.reader.dimension
    own = [name for name in model.own_names if isinstance(name, str)]
    if model.role == "label" and own:
        if model.matched(roles.columns):  # a column that was empty so far may still join
            dimension = None
        elif len(own) > 1:
            raise ValueError(f"a classifier knows its columns by name: {', '.join(map(repr, own))}")
    checks.family_suits(learner.family, dimension, roles)


def _features(request: Request, note: Note, model: Decider) -> dict[str, Sequence[str]]:
    """The state's own, in its own spelling and order, by which its learner knows them."""
    given, saved, kinds = request.roles, note.roles, model.categories
    if not saved.columns:  # it was made in Python
        if not all(isinstance(name, str) for name in kinds):
            raise ValueError("the state has features with no names, and a file's have names")
        saved = Roles(features=tuple(map(str, kinds))) if kinds else given
    if given.inputs and set(map(folded, given.inputs)) != set(map(folded, saved.inputs)):
        listed = ", ".join(map(repr, saved.inputs))
        raise _fixed(request.state, f"with the features {listed}" if listed else "without features")
    if saved is not given:
        texts = {folded(name) for name in saved.inputs if kinds.get(name)}
        for name in given.categories:
            if folded(name) not in texts | set(map(folded, saved.categories)):
                raise _fixed(request.state, f"with --feature {name}")
    return {"features": saved.features, "categories": saved.categories}


def _as_typed(option: str, value: Any) -> str:
    if value is None:
        return f"without --{option}"
    if isinstance(value, bool):
        return f"with --{'no-' * (not value)}{option}"
    return f"with --{option} {'='.join(map(str, value)) if isinstance(value, tuple) else value}"


def _fixed(state: Path | None, made: str) -> ValueError:
    return ValueError(f"{state} was made {made}, which cannot be changed")
