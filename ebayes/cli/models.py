"""One face for the three things that can decide rows: a learner, one a key, and a classifier."""

import copy
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from .. import families, losses
from ..data import Array
from ..keyed import Keyed
from ..learner import Learner
from ..schedule import Schedule
from ..state import Envelope, Format, StateError
from . import specs
from .reading import Roles, Values, folded
from .request import Request
lazy from ..estimators import MixtureClassifier

NATURAL = {"se": "NormalMeans", "exposure": "Poisson", "trials": "Binomial"}


@dataclass(frozen=True)
class Frame:
    """The least that a learner takes as a table with named columns."""

    columns: dict[Hashable, Array]

    def __getitem__(self, name: Hashable) -> Array:
        return self.columns[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.columns)


class Decider:
    """Over a `Learner`."""

    role: ClassVar[str | None] = None

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.ahead: Self | None = None  # has learnt a whole frequency table, and decides its rows

    @property
    def learner(self) -> Learner:
        return self.inner

    @property
    def counts(self) -> tuple[float, int]:
        """The weight learnt, and the rows skipped."""
        return self.learner.n, self.learner.skipped

    @property
    def loss(self) -> Any:
        return self.learner.loss

    @property
    def own_names(self) -> tuple[Hashable, ...]:
        """In the learner's order, which for a classifier is not the order they were given in."""
        return self.learner.reader.columns or ()

    def matched(self, names: Sequence[str]) -> list[Hashable] | None:
        """The learner's spelling of each name, if all its columns are among them."""
        own = self.own_names
        spelling = {folded(name): name for name in own}
        found = [name if name in own else spelling.get(folded(name), name) for name in names]
        return found if set(own) <= set(found) else None

    def ordered(self, names: Sequence[str]) -> Sequence[str]:
        """The names in the learner's order. Names that it does not know go by position."""
        if not (self.own_names and (found := self.matched(names))):
            return names
        return [names[found.index(name)] for name in self.own_names]

    def frame(self, values: Values, names: Sequence[str]) -> Frame:
        return Frame(dict(zip(self.matched(names) or self.own_names, values.x, strict=True)))

    def decide(self, values: Values, names: Sequence[str]) -> dict[str, pa.Array]:
        """Act, then learn. Gives the columns to add."""
        frame = self.frame(values, names)
        if self.ahead is None:
            actions, expected = self._process(frame, values)
        else:
            self.learn(frame, values)
            actions, expected = self.ahead._assess(frame, values)
        if len(names) > 1 and all(np.isnan(column).all() for column in values.x):
            actions = self._widened(actions, len(names))
        if actions.ndim == 1:
            added = {"action": _arrow(actions)}
        else:
            width = actions.shape[1]
            parts = self.ordered(names) if width == len(names) else range(1, width + 1)
            added = {f"action_{part}": _arrow(actions[:, i]) for i, part in enumerate(parts)}
        return added | {"expected_loss": _arrow(expected)}

    def copied(self) -> Self:
        return type(self)(copy.deepcopy(self.inner))

    def learn(self, frame: Frame, values: Values) -> None:
        self.inner.learn_many(frame, **values.given)

    @property
    def learners(self) -> list[Learner]:
        """Those that decide rows."""
        return [self.inner]

    def _process(self, frame: Frame, values: Values) -> tuple[Array, Array]:
        return self.inner.process_many(frame, **values.given, expected=True)

    def _assess(self, frame: Frame, values: Values) -> tuple[Array, Array]:
        return self.inner.rule.assess_many(frame, **values.given)

    def _widened(self, actions: Array, dimension: int) -> Array:
        """Empty rows do not tell a learner its dimension, but the header must suit later rows."""
        if self.role == "label" or self.learner.reader.dimension:
            return actions
        shape = self.learner.predict_many(np.ones((1, dimension))).shape[1:]
        return np.full((len(actions), *shape), np.nan) if shape else actions


class ByKey(Decider):
    """Over a `Keyed`."""

    role = "key"
    _checked = False  # that a state made in Python has keys which a file can name

    @property
    def learner(self) -> Learner:
        return self.inner.shared

    @property
    def counts(self) -> tuple[float, int]:
        return self.inner.n, self.inner.skipped

    @property
    def learners(self) -> list[Learner]:
        return [self.inner[row["key"]] for row in self.inner.table() if not row["young"]]

    def learn(self, frame: Frame, values: Values) -> None:
        self.inner.learn_many(self._keys(values), frame, **values.given)

    def _process(self, frame: Frame, values: Values) -> tuple[Array, Array]:
        return self.inner.process_many(self._keys(values), frame, **values.given, expected=True)

    def _assess(self, frame: Frame, values: Values) -> tuple[Array, Array]:
        return self.inner.predict_many(values.keys, frame, **values.given, expected=True)

    def _keys(self, values: Values) -> Any:
        if not self._checked:
            if any(not isinstance(row["key"], str | None) for row in self.inner.table()):
                raise ValueError("the state has keys that are not text, and a file's keys are text")
            self._checked = True
        return values.keys


class Labelled(Decider):
    """Over a `MixtureClassifier`, which is imported only when needed, since river loads slowly."""

    role = "label"

    @property
    def learner(self) -> Learner:
        return self.inner.learner

    @property
    def loss(self) -> Any:
        return self.inner.loss

    def _process(self, frame: Frame, values: Values) -> tuple[Array, Array]:
        if not len(values.x[0]):
            return np.empty(0, object), np.empty(0)
        rows = [dict(zip(frame, row, strict=True)) for row in np.column_stack(values.x).tolist()]
        return self.inner.process_many(rows, values.labels, **values.given, expected=True)


def fresh(request: Request, roles: Roles) -> Decider:
    settings = {**request.own, "seed": request.seed or 0}
    known = [role for role in roles.others if role in NATURAL]
    if roles.label and (others := [*known, *["key"] * bool(roles.key)]):
        raise ValueError(f"--{others[0]} and --label cannot go together")
    if known:
        settings.setdefault("family", getattr(families, NATURAL[known[0]])())
    if request.drift is False:
        settings["detector"] = None
    if request.dependence is not None:
        if roles.label:
            raise ValueError("--dependence and --label cannot go together")
        settings["dependence"] = specs.dependence(request.dependence)
    if request.frequencies is False:
        if roles.label:
            raise ValueError("--no-frequencies and --label cannot go together")
        settings["frequencies"] = False
    if request.almost_sure:
        settings["schedule"] = Schedule(almost_sure=True)
    settings = _suited(settings, labelled=bool(roles.label))
    if roles.label:
        return Labelled(MixtureClassifier(**settings))
    learner = Learner(**settings)
    return ByKey(Keyed(learner)) if roles.key else Decider(learner)


def restored(saved: Envelope, own: dict[str, Any]) -> Decider:
    own = _suited(own, labelled=saved.format == Format.ESTIMATOR)
    try:
        if saved.format == Format.ESTIMATOR:
            return Labelled(saved.restored(MixtureClassifier, own))
        if saved.format == Format.KEYED:
            return ByKey(saved.restored(Keyed, own))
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


def check_against(model: Decider, request: Request, roles: Roles) -> None:
    """What the user gives must be what a saved state was made with."""
    for role in "key", "label":
        if (role in roles.others) != (role == model.role):
            made = "with" if role == model.role else "without"
            raise ValueError(f"{request.state} was made {made} --{role}, which cannot be changed")
    learner = model.learner
    options = learner.options
    saved = {
        "almost_sure": options.schedule.almost_sure,
        "drift": options.detector is not None,
        "frequencies": options.frequencies,
        "seed": options.seed,
    }
    for name, value in saved.items():
        if getattr(request, name) not in (None, value):
            flag = name.replace("_", "-")
            option = f"--seed {value}" if name == "seed" else f"--{'no-' * (not value)}{flag}"
            raise ValueError(f"{request.state} was made with {option}, which cannot be changed")
    if (
        request.dependence is not None
        and specs.dependence(request.dependence) != options.dependence
    ):
        made = str(options.dependence).lower().replace("season=none", "").removesuffix("()")
        raise ValueError(
            f"{request.state} was made with --dependence {made}, which cannot be changed"
        )
    family = learner.family or (families.Normal() if len(roles.columns) < 2 else None)
    takes, kind = family and family.known, type(family or families.MultivariateNormal()).__name__
    for role in NATURAL:
        if role in roles.others and role != takes:
            raise ValueError(f"the family {kind} takes no --{role}")
    if family and family.default_known is None and takes not in roles.others:
        raise ValueError(f"the family {kind} needs --{takes}")
    wanted = learner.reader.dimension or (family and family.columns)
    own = [name for name in model.own_names if isinstance(name, str)]
    if model.role == "label" and own:
        if model.matched(roles.columns):  # a column that was empty so far may still join
            wanted = family and family.columns
        elif len(own) > 1:
            raise ValueError(f"a classifier knows its columns by name: {', '.join(map(repr, own))}")
    if wanted and wanted != len(roles.columns):
        raise ValueError(
            f"the family {kind} takes {wanted} --column here, not {len(roles.columns)}"
        )


def _arrow(actions: Array) -> pa.Array:
    if actions.dtype == object:  # of mixed kinds, such as 0, 1 and "abstain"
        return pa.array([a if a is None else str(a) for a in actions.tolist()], pa.string())
    return pa.array(np.ascontiguousarray(actions), mask=actions != actions)
