"""The Bayes rule against one prior."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data import BLOCK, MAX_MAGNITUDE, Array, Rows
from ..families import Normal
from ..inference import RowPrior
from ..inference.likelihood import SHARP
from ..losses import Loss, Policy
from ..losses.base import Targeted
from ..losses.finite import Table
from ..prior import Prior
from .one_row import Act, Cuts, compiled, cut_points, one_posterior
from .reader import Quick, Reader


@dataclass(frozen=True, eq=False)
class Rule:
    """Takes the action of least posterior expected loss. Immutable, so any thread may use it.

    Without a prior it takes the best action for each row alone.

    >>> from ebayes import Prior, families, losses
    >>> prior = Prior(families.NormalMeans(), weights=[0.5, 0.5], mean=[-1, 1])
    >>> Rule(prior, losses.Threshold(0.0)).predict_many([-0.2, 0.2]).tolist()
    [0, 1]
    """

    prior: Prior | None
    loss: Loss
    reader: Reader = field(default=Reader(), repr=False)
    resolution: float = 0.0  # if set, each row stands for an interval this wide

    def __post_init__(self) -> None:
        if self.prior is not None:
            reader = Reader(self.prior.family, self.prior.dimension, self.reader.columns)
            object.__setattr__(self, "reader", reader)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rule, (self.prior, self.loss, self.reader, self.resolution)

    # For users

    def predict_one(
        self, x: Any, *, se: Any = None, exposure: Any = None, trials: Any = None
    ) -> Any:
        row = self.quick(x, se, exposure, trials)
        if row is not None:
            return self.answer(x, self.act(*row))
        reader, rows = self.reader.one(x, se=se, exposure=exposure, trials=trials)
        rule = self.seen_by(reader)
        return rule.answer(x, rule.actions(rows).tolist()[0])

    __call__ = predict_one

    def predict_many(self, X: Any, **known: Any) -> Array:
        reader, rows = self.reader.many(X, **known)
        return self.seen_by(reader).actions(rows)

    def predict_proba_one(self, x: Any, **known: Any) -> dict[int, float]:
        """The posterior, as {atom id: probability}."""
        posterior = self.posterior(self.reader.one(x, **known)[1])
        ids = (0,) if self.prior is None else self.prior.ids
        return dict(zip(ids, posterior[:, 0].tolist(), strict=True))

    def predict_proba_many(self, X: Any, **known: Any) -> Array:
        """The posteriors, one column for each of `prior.ids`."""
        return self.posterior(self.reader.many(X, **known)[1]).T

    def expected_losses(
        self, x: Any, actions: Sequence[Any] | None = None, **known: Any
    ) -> dict[Any, float]:
        """{action: posterior expected loss}, for a loss's listed actions or for those given."""
        reader, rows = self.reader.one(x, **known)
        _, policy, posterior = next(self.seen_by(reader).parts(rows))
        if actions is None:
            if not isinstance(policy, Table):
                raise ValueError("this loss has no list of actions: give actions=[...]")
            actions = policy.actions
        plain = [self._unnamed(action) for action in actions]
        losses = posterior[:, 0] @ policy.losses(policy.encode(plain))
        return dict(zip(plain, losses.tolist(), strict=True))

    def assess_many(self, X: Any, **known: Any) -> tuple[Array, Array]:
        """Each row's action, and that action's posterior expected loss."""
        reader, rows = self.reader.many(X, **known)
        return self.seen_by(reader).assess(rows)

    # On checked rows

    @cached_property
    def policy(self) -> Policy:
        return self.loss.bind(self.prior or self._alone(None))

    @cached_property
    def row_prior(self) -> RowPrior:
        assert self.prior is not None
        return RowPrior(self.prior, self.resolution)

    def posterior(self, rows: Rows) -> Array:
        """(k, m)"""
        if self.prior is None:
            return np.ones((1, len(rows)))
        return self.row_prior.posterior(rows).probabilities

    def parts(self, rows: Rows) -> Iterator[tuple[slice | Array, Policy, Array]]:
        """The rows in groups, each with its policy and its posterior."""
        alone = np.full(len(rows), self.prior is None)
        if self.prior is not None and self.loss.averaged and self.prior.family.noiseless:
            alone = (rows.known == 0) & ~rows.missing
        lone, size = np.flatnonzero(alone), self.loss.together
        for start in range(0, len(lone), size):
            group = lone[start : start + size]
            yield group, self.loss.bind(self._alone(rows[group])), np.eye(len(group))
        rest = np.flatnonzero(~alone) if alone.any() else None
        for start in range(0, len(rows) if rest is None else len(rest), BLOCK):
            block = slice(start, start + BLOCK)
            index = block if rest is None else rest[block]
            yield index, self.policy, self.posterior(rows[index])

    def actions(self, rows: Rows) -> Array:
        return self.assess(rows, expected=False)[0]

    def assess(self, rows: Rows, expected: bool = True) -> tuple[Array, Array]:
        """The actions, and their expected losses or else an empty array."""
        policy, codes, losses = self.decided(rows, expected)
        return policy.decode(codes), losses

    def decided(self, rows: Rows, assess: bool = False) -> tuple[Policy, Array, Array]:
        """A policy that can name the codes, the codes, and if asked their expected losses."""
        expected, codes = np.empty(len(rows) * assess), None
        for index, policy, posterior in self.parts(rows):
            chosen = policy.choose(posterior)
            if codes is None:
                codes = np.empty((len(rows), *chosen.shape[1:]), chosen.dtype)
            codes[index] = chosen
            if assess:
                expected[index] = policy.expected(posterior, chosen)
        if codes is None:
            policy = self.policy
            codes = policy.choose(np.empty((len(self.prior) if self.prior else 1, 0)))
        return policy, codes, expected

    def seen_by(self, reader: Reader) -> Rule:
        """With the columns that a reader has found, where there is no prior to fix them."""
        return self if self.prior is not None else Rule(None, self.loss, reader)

    # One row at a time

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The range of values that the paths for one row can take."""
        prior = self.row_prior.prior
        (low, high), (least, most) = prior.reach, prior.family.support
        return max(float(np.max(low)), least, -MAX_MAGNITUDE), min(
            float(np.min(high)), most, MAX_MAGNITUDE
        )

    @cached_property
    def quick(self) -> Quick:
        return (
            self.reader.quick(*self.reach) if self.prior else lambda x, se, exposure, trials: None
        )

    @cached_property
    def act(self) -> Act:
        """The action for one row that `quick` has passed."""
        return compiled(self.row_prior, self.policy, lambda: self.cuts)

    @cached_property
    def cuts(self) -> Cuts:
        return cut_points(self.row_prior, self.policy)

    @cached_property
    def posterior_one(self) -> Callable[[Array], Array]:
        """For a checked row, as an array of its columns."""
        return one_posterior(self.row_prior, self._known) if self.prior else lambda x: np.ones(1)

    def answer(self, x: Any, action: Any) -> Any:
        """An estimate of the mean goes back by name if the row came by name, else as an array."""
        if type(action) is not list:
            return action
        if (type(x) is dict or isinstance(x, Mapping)) and (names := self._names):
            return dict(zip(names, action))  # noqa: B905
        return np.array(action)

    @cached_property
    def _names(self) -> Sequence[Any]:
        if isinstance(self.loss, Targeted) and self.loss.target in (None, "mean"):
            return self.reader.columns or range(self.reader.dimension or 1)
        return ()

    @property
    def _known(self) -> float:
        return (self.reader.family or Normal()).default_known or 1.0

    def _unnamed(self, action: Any) -> Any:
        if isinstance(action, Mapping):
            return tuple(action[name] for name in self.reader.columns or range(len(action)))
        return tuple(action) if isinstance(action, list | np.ndarray) else action

    def _alone(self, rows: Rows | None) -> Prior:
        """The atom that best explains each row. For a missing row, or none at all, one at 0."""
        family = self.reader.family or Normal()
        if rows is None:
            shape = (1, self.reader.dimension or family.columns or 1) if family.multivariate else 1
            rows = Rows.of(np.zeros(shape), self._known)
        x, known = np.nan_to_num(rows.x), np.nan_to_num(rows.each_known, nan=self._known)
        spread = SHARP * np.where(x == 0, 1, np.abs(x).clip(1e-100, 1e100))
        theta = family.alone(replace(rows, x=x, known=known), spread)
        return Prior.of(family, np.full(len(x), 1 / len(x)), theta)
