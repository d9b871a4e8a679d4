"""What a saved learner holds."""

from typing import Any, NamedTuple

from ..data import Rows
from ..drift import Monitor
from ..families import Family
from ..model import Model, Options
from ..regression import Histories
from ..regret import Ledger
from .values import Given, StateError, described, rebuilt, require_known, same_but_for_code


class State(NamedTuple):
    options: Options
    model: Model
    buffer: Rows | None = None
    n: float = 0.0
    skipped: int = 0
    ledger: Ledger = Ledger()
    monitor: Monitor = Monitor()
    filter: Any = None  # the state of the dependence in force
    histories: Histories | None = None  # once rows have brought features or units


def described_state(state: State) -> dict[str, Any]:
    options, family = state.options, state.model.reader.family
    given = _given(options, family)
    return {
        "options": {name: described(value) for name, value in options},
        "family": None if options.family else described(family),  # as the first row settled it
        **{name: described(getattr(state, name), given) for name in State._fields[1:]},
    }


def restored_state(saved: dict[str, Any], own: dict[str, Any]) -> State:
    require_known(saved, ["family", *State._fields])
    options = restored_options(saved["options"], own)
    given = _given(options, options.family or rebuilt(saved["family"], "family"))
    model = rebuilt(saved["model"], given=given)
    model = model.reopened(options)
    rest = {name: rebuilt(saved[name], given=given) for name in State._fields[2:] if name in saved}
    return State(options, model, **rest)


def restored_options(saved: dict[str, Any], own: dict[str, Any]) -> Options:
    """What the user passes again must be what was saved; only the loss may be another."""
    require_known(saved, Options.model_fields)
    own = {name: value for name, value in own.items() if value is not None}
    for name, value in own.items():
        fixed = name != "loss" and saved.get(name) is not None
        if fixed and not same_but_for_code(described(value), saved[name]):
            raise StateError(f"{name}={value!r} is not the saved {name}, {saved[name]}")
    family = {name: value for name, value in own.items() if name == "family"}
    rest = {name: rebuilt(value, name, family) for name, value in saved.items() if name not in own}
    return Options(**rest, **own)


def _given(options: Options, family: Family | None) -> Given:
    """These may hold the user's own code, and much that is learnt refers to them."""
    return {"family": family, "loss": options.loss, "initial": options.method.initial}
