"""What a command was asked to do, and the checks that come before any file is written."""

import hashlib
import os
import stat
import sys
from functools import cached_property
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import Any, BinaryIO

from ..data import Settings
from . import specs
from .reading import Dialect, Roles


class Request(Settings):
    """None stands for what the user left open, which a saved state then settles."""

    file: str
    roles: Roles = Roles()
    dialect: Dialect = Dialect()
    family: str | None = None
    loss: str | None = None
    actions: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    almost_sure: bool | None = None
    drift: bool | None = None
    dependence: str | None = None
    frequencies: bool | None = None
    known_as_feature: bool | None = None
    max_units: int | None = None
    max_unit_age: int | None = None
    interval: float | None = None  # 0 for none
    fdr: float | None = None
    null: float | None = None
    budget: tuple[str, float] | None = None  # an action, and its share
    seed: int | None = None
    output: Path | None = None
    state: Path | None = None
    report: Path | None = None
    config: Path | None = None
    checkpoint: float = 2.0
    quiet: bool = False

    @cached_property
    def own(self) -> dict[str, Any]:
        """The family and the loss, if given."""
        if (self.actions or self.bounds) and not self.loss:
            raise ValueError("--action and --bounds go with --loss module:function")
        family = self.family and specs.family(self.family)
        loss = self.loss and specs.loss(self.loss, self.actions, self.bounds)
        return {name: v for name, v in {"family": family, "loss": loss}.items() if v}

    def recipe(self, loss: object, roles: Roles, format: str | None, interval: float = 0.0) -> str:
        """A digest of what, beside the rows and the state, decides the output.

        Checkpoints hold it, so the text that it is made of must never change for the same request.
        """
        code = specs.file_of(self.loss)
        parts = [
            repr(part) for part in (self.actions, self.bounds, code and code.read_bytes(), loss)
        ]
        named = ", ".join(f"{role}={name!r}" for role, name in roles.model_dump().items())
        text = f"({', '.join(parts)}, Roles({named}), {format!r})"
        text += f", interval={interval!r}" * bool(interval)
        return hashlib.sha256(text.encode()).hexdigest()

    def check(self, source: BinaryIO) -> None:
        """No file that is written may be one that is read, or another that is written."""
        self.own  # noqa: B018  # imports the user's modules, so that their files are known
        written = {"--output": self.output, "--state": self.state, "--report": self.report}
        for option, path in written.items():
            if path and not path.resolve().parent.is_dir():
                raise ValueError(f"the folder for {option} {path} does not exist")
            if path and not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
                raise ValueError(f"{option} {path} cannot be written: permission denied")
        if self.state and self.state.exists() and not self.state.is_file():
            raise ValueError(f"--state {self.state} is not an ordinary file")
        writes = {option: _identity(path) for option, path in written.items() if path}
        if not self.output:
            writes["standard output"] = _identity(os.fstat(sys.stdout.fileno()))
        read = {"--config": self.config, "--loss": specs.file_of(self.loss)}
        read["--family"] = specs.file_of(self.family)
        reads = {"the input": _identity(os.fstat(source.fileno()))}
        reads |= {option: _identity(path) for option, path in read.items() if path}
        for (a, one), (b, other) in combinations((writes | reads).items(), 2):
            if a in writes and one is not None and one == other:
                raise ValueError(f"{a} is the same file as {b}, which it would overwrite")
        if self.report:  # so that a long run does not fail at its end, for want of an extra
            import_module("ebayes.report")


def _identity(file: Path | os.stat_result) -> object:
    """Equal for two names of one file. None for a pipe or a terminal, which holds nothing."""
    if isinstance(file, Path):
        if not file.exists():
            return file.resolve()
        file = file.stat()
    return (file.st_dev, file.st_ino) if stat.S_ISREG(file.st_mode) else None
