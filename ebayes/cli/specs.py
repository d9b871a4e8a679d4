"""Families, losses and dependences, from the words that name them."""

import ast
import inspect
import re
import sys
import tomllib
from collections.abc import Sequence
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from .. import dependence as dependences
from .. import families, losses
from ..data import Settings

OWN = re.compile(r"([\w.]+):([\w.]+)")


class Costs(Settings):
    """What each action costs below the first cut, between cuts, and above the last."""

    cuts: tuple[float, ...] = Field(min_length=1)
    costs: dict[str, tuple[float, ...]] = Field(min_length=1)
    target: str = "mean"

    @model_validator(mode="after")
    def _shaped(self) -> Costs:
        if np.any(np.diff(self.cuts) <= 0):
            raise ValueError("cuts must increase")
        for action, row in self.costs.items():
            if len(row) != len(self.cuts) + 1:
                raise ValueError(f"{action!r} needs {len(self.cuts) + 1} costs, not {len(row)}")
        return self

    def cost(self, action: str, theta: Any) -> float:
        return self.costs[action][np.searchsorted(self.cuts, getattr(theta, self.target))]


def names(module: ModuleType, base: type) -> dict[str, type]:
    """The built-in kinds, by the names that the command gives them."""
    kinds = (getattr(module, name) for name in module.__all__)
    return {
        re.sub("(?<!^)(?=[A-Z])", "-", kind.__name__).lower(): kind
        for kind in kinds
        if inspect.isclass(kind) and issubclass(kind, base) and not inspect.isabstract(kind)
        if kind not in (losses.Custom, losses.CostMatrix)  # these come from the user's files
    }


def family(spec: str) -> families.Family:
    found = _own(spec) if OWN.fullmatch(spec) else _built(spec, families, families.Family)
    if not isinstance(found, families.Family):
        raise ValueError(f"{spec} is not a family")
    return found


def dependence(spec: str) -> Any:
    if (word := spec.strip().lower()) in ("auto", "none"):
        return None if word == "none" else word
    try:
        return _built(spec, dependences, dependences.Dependence)
    except ValueError as error:
        raise ValueError(str(error).replace("choose from", "choose from auto, none,")) from None


def loss(spec: str, actions: Sequence[str] = (), bounds: Sequence[float] | None = None) -> Any:
    if spec.lower().endswith(".toml"):
        table = toml(Path(spec))
        costs = table["costs"] if list(table) == ["costs"] else None
        if isinstance(costs, dict) and all(isinstance(row, dict) for row in costs.values()):
            found: Any = losses.CostMatrix(**table)
        else:
            ranges = Costs(**table)
            found = losses.Custom(ranges.cost, actions=list(ranges.costs))
    else:
        found = _own(spec) if OWN.fullmatch(spec) else _built(spec, losses, losses.Loss)
    if isinstance(found, losses.Loss):
        if actions or bounds:
            raise ValueError("--action and --bounds go only with a loss that is a function")
        return found
    if not callable(found):
        raise ValueError(f"{spec} is neither a loss nor a function")
    if bool(actions) == bool(bounds):
        raise ValueError(f"{spec} needs either --action, once for each, or --bounds LOW HIGH")
    return losses.Custom(found, actions=list(map(plain, actions)) or None, bounds=bounds)


def file_of(spec: str | None) -> Path | None:
    """The user's file that a spec stands for, once it has been read."""
    if spec and (own := OWN.fullmatch(spec)):
        path = getattr(sys.modules.get(own[1]), "__file__", None)
        return Path(path) if path and Path(path).is_file() else None
    return Path(spec) if spec and spec.lower().endswith(".toml") else None


def toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML: {error}") from None


def plain(action: str) -> Any:
    return ast.literal_eval(action) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", action) else action


def _own(spec: str) -> Any:
    module, name = spec.split(":")
    if "" not in sys.path:
        sys.path.append("")  # the working folder, where a user's own module usually is
    try:
        return attrgetter(name)(import_module(module))
    except Exception as error:
        raise ValueError(f"cannot import {spec}: {error}") from None


def _built(spec: str, module: ModuleType, base: type) -> Any:
    """From a name or a call, such as `threshold(2, miss=20)`. Nothing in it is run as code."""
    kinds = names(module, base)
    by_letters = {name.replace("-", ""): kind for name, kind in kinds.items()}
    unknown = ValueError(
        f"{spec!r} is not a {base.__name__.lower()}: choose from {', '.join(kinds)}, "
        "with any settings in brackets"
    )

    def value(node: ast.expr) -> Any:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if not isinstance(call.func, ast.Name):
            try:
                return ast.literal_eval(node)
            except ValueError:
                raise unknown from None
        if (kind := by_letters.get(call.func.id.replace("_", "").lower())) is None:
            if node is call:
                raise unknown
            return call.func.id  # a word needs no quotes
        settings = {str(keyword.arg): value(keyword.value) for keyword in call.keywords}
        try:
            return kind(*map(value, call.args), **settings)
        except TypeError as error:
            raise ValueError(f"{spec}: {str(error).partition('() ')[2] or error}") from None

    # A hyphen in a name is no minus sign. Quoted text is left alone.
    code = re.sub(r"""("[^"]*"|'[^']*')|(?<=[a-zA-Z])-(?=[a-zA-Z])""", lambda m: m[1] or "_", spec)
    try:
        found = value(ast.parse(code.strip(), mode="eval").body)
    except SyntaxError:
        raise unknown from None
    if not isinstance(found, base):
        raise unknown
    return found
