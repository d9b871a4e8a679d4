"""The Bayes rule against one prior."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..data import BLOCK, MAX_MAGNITUDE, Array, Rows
from ..dependence import Dependence, Level
from ..families import Normal
from ..inference import Opening, RowPrior
from ..losses import Loss, Policy, SquaredError
from ..losses.base import Targeted
from ..prior import Prior
from ..regression import Regression
from .following import ActAfter, following, foreseeing
from .one_case import Case, Read, acting, alone, reading
from .one_row import UNCUT, Act, Cuts, compiled, cut_points, one_posterior
from .places import Places, nearest, own
from .posterior import Posterior
from .reader import Quick, Reader

type Shares = tuple[Array, Array | None]  # over the atoms (k, m), and that θ is none of them (m,)
type Part = tuple[slice | Array, Policy, Array]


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
    opening: Opening | None = field(default=None, repr=False)  # None takes the prior as exact
    dependence: Dependence | None = field(default=None, repr=False)
    ahead: Any = field(default=None, repr=False)  # what the rows so far say of the next
    regression: Regression | None = field(default=None, repr=False)  # never with a dependence

    def __post_init__(self) -> None:
        if self.prior is not None:
            reader = replace(self.reader, family=self.prior.family, dimension=self.prior.dimension)
            object.__setattr__(self, "reader", reader)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rule, tuple(getattr(self, each.name) for each in fields(self))

    def at(self, ahead: Any) -> Rule:
        """After other rows. It shares all that has been worked out."""
        moved = object.__new__(Rule)
        shared = {"ahead": ahead, "act": partial(self._base.act_after, ahead), "_base": self._base}
        vars(moved).update(vars(self), **shared)
        for stale in "shares_one", "unordered":
            vars(moved).pop(stale, None)
        return moved

    # For users

    def predict_one(
        self,
        x: Any,
        *,
        se: Any = None,
        exposure: Any = None,
        trials: Any = None,
        features: Any = None,
        unit: Any = None,
    ) -> Any:
        if features is unit is None:
            if (row := self._base.quick(x, se, exposure, trials)) is not None:
                return self.answer(x, self.act(*row))
            if x is se is exposure is trials is self.regression is None and self.prior is not None:
                return self.answer(x, self._base.unseen(self.ahead))
        elif (regression := self.regression) and self.ahead and regression.baseline:
            given = self.ahead, regression.baseline, False, features, unit, x, se, exposure, trials
            if found := self._base.read_case(*given):
                return self._base.act_on_case(found[0])
        known = {"se": se, "exposure": exposure, "trials": trials}
        reader, rows = self.reader.one(x, features=features, unit=unit, **known)
        rule = self.seen_by(reader)
        return rule.answer(x, rule.actions(rows).tolist()[0])

    __call__ = predict_one

    def predict_many(self, X: Any, **known: Any) -> Array:
        reader, rows = self.reader.many(X, **known)
        return self.seen_by(reader).actions(rows)

    def predict_proba_one(self, x: Any, **known: Any) -> dict[int, float]:
        """The posterior, as {atom id: probability}."""
        posterior = self.shares(self.reader.one(x, **known)[1])
        ids = (0,) if self.prior is None else self.prior.ids
        return dict(zip(ids, posterior[:, 0].tolist(), strict=True))

    def predict_proba_many(self, X: Any, **known: Any) -> Array:
        """The posteriors, one column for each of `prior.ids`."""
        return self.shares(self.reader.many(X, **known)[1]).T

    def posterior(self, X: Any, **known: Any) -> Posterior:
        """What is believed of each row's θ: its mean, intervals, tail chances and more."""
        reader, rows = self.reader.many(X, **known)
        return Posterior(self.seen_by(reader), rows)

    def posterior_one(self, x: Any, **known: Any) -> Posterior:
        """The same for one row. Its figures are numbers, not arrays."""
        reader, rows = self.reader.one(x, **known)
        return Posterior(self.seen_by(reader), rows, single=True)

    def expected_losses(
        self, x: Any, actions: Sequence[Any] | None = None, **known: Any
    ) -> dict[Any, float]:
        """{action: posterior expected loss}, for a loss's listed actions or for those given."""
        reader, rows = self.reader.one(x, **known)
        *_, (_, policy, posterior) = self.seen_by(reader).parts(rows)
        if actions is None:
            if policy.actions is None:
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

    @property
    def policy(self) -> Policy:
        return self.places.policy

    @cached_property
    def row_prior(self) -> RowPrior:
        assert self.prior is not None
        return RowPrior(self.prior, self.resolution, self.opening)

    @property
    def own_points(self) -> Level | Regression | None:
        """What gives each row values of θ of its own, in the place of the atoms."""
        if self.regression is not None and self.regression.moves:
            return self.regression
        return self.dependence if isinstance(self.dependence, Level) else None

    def shares(self, rows: Rows) -> Array:
        """(k, m): each atom's posterior. Under a regression it has the θs nearest to it."""
        if isinstance(regression := self.own_points, Regression) and self.prior is not None:
            return nearest(regression.believed(self.placed(rows)), self.prior, regression.known)
        return self.believed(rows)[0]

    def believed(self, rows: Rows) -> Shares:
        if self.prior is None:
            return np.ones((1, len(rows))), (~rows.missing).astype(float)
        posterior = self.row_prior.posterior(  # the atoms may be only those of all the rows
            replace(rows, ahead=None) if self.own_points else self.placed(rows)
        )
        novel = posterior.novel if self.loss.points > 1 else None
        if self.loss.averaged and self.prior.family.noiseless and not np.all(rows.known):
            novel = np.where((rows.known == 0) & ~rows.missing, 1.0, 0 if novel is None else novel)
        return posterior.probabilities, novel

    def parts(self, rows: Rows, belief: Shares | None = None) -> Iterator[Part]:
        """The rows in groups, each with its policy and its posterior. A later group overrules."""
        if (source := self.own_points) and self.loss.points > 1:
            size = BLOCK // (4 * rows.columns.shape[1]) + 1
            for block in (slice(start, start + size) for start in range(0, len(rows), size)):
                part = self.placed(rows[block])
                yield block, source.policy(self.loss, part), np.ones((1, len(part)))
            return
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            part = rows[block]
            if self.regression and self.own_points:  # the loss names atoms
                yield block, self.policy, self.shares(part)
                continue
            posterior, novel = self.believed(part) if belief is None else _cut(belief, block)
            if novel is None or not novel.all():
                yield block, self.policy, posterior
            if novel is not None:
                surprising, size = np.flatnonzero(novel), self.places.together
                for group in (surprising[i : i + size] for i in range(0, len(surprising), size)):
                    yield (
                        start + group,
                        *self.places.beyond(part[group], posterior[:, group], novel[group]),
                    )

    def every_loss(self, rows: Rows) -> tuple[Policy, Array]:
        """A policy that can name the listed actions, and their expected losses (actions, m)."""
        policy, losses = self.policy if not len(rows) else None, None
        for index, policy, posterior in self.parts(rows):
            codes = np.arange(len(policy.actions or ()))[:, None].repeat(posterior.shape[1], axis=1)
            losses = np.empty((len(codes), len(rows))) if losses is None else losses
            losses[:, index] = [policy.expected(posterior, each) for each in codes]
        assert policy is not None
        return policy, np.empty((len(policy.actions or ()), 0)) if losses is None else losses

    def actions(self, rows: Rows) -> Array:
        return self.assess(rows, expected=False)[0]

    def assess(
        self, rows: Rows, expected: bool = True, belief: Shares | None = None
    ) -> tuple[Array, Array]:
        """The actions, and their expected losses or else an empty array."""
        policy, codes, losses = self.decided(rows, expected, belief)
        return policy.decode(codes), losses

    def decided(
        self, rows: Rows, assess: bool = False, belief: Shares | None = None
    ) -> tuple[Policy, Array, Array]:
        """A policy that can name the codes, the codes, and if asked their expected losses."""
        expected, codes = np.empty(len(rows) * assess), None
        for index, policy, posterior in self.parts(rows, belief):
            chosen = policy.choose(posterior)
            if codes is None:
                codes = np.empty((len(rows), *chosen.shape[1:]), chosen.dtype)
            codes[index] = chosen
            if assess:
                expected[index] = policy.expected(posterior, chosen)
        if codes is None:
            policy = self.policy
            codes = policy.choose(np.empty((len(self.places.atoms), 0)))
        return policy, codes, expected

    def sketched(self, rows: Rows, rare: float = 0.0) -> Array:
        """The codes on a grid of rows, whose weights are their chances.

        Surprises are slow, so a row keeps to the atoms if no more than `rare` of its like are
        expected among the rows learnt, or if the loss would have to be called for its own θ.
        """
        if self.own_points and self.loss.points > 1:
            return self.decided(rows)[1]
        posterior, novel = self.believed(rows)
        if novel is not None and self.prior is not None and self.opening is not None:
            quick = isinstance(self.loss, Targeted) and self.loss.target is None
            novel = novel * (quick & (rows.w * self.opening.n > rare))
        return self.decided(rows, belief=(posterior, novel))[1]

    def needs_scale(self, expected: bool) -> bool:
        """Does the answer for a row by itself depend on a free scale, which one row cannot show?"""
        mean = isinstance(self.loss, SquaredError) and self.loss.target in (None, "mean")
        return self.places.atoms.free_noise and self.places.points > 1 and (expected or not mean)

    @property
    def estimating(self) -> Rule:
        """The same prior, under squared error."""
        return self._base._estimating

    @cached_property
    def _estimating(self) -> Rule:
        return self if self.loss == SquaredError() else replace(self, loss=SquaredError())

    @cached_property
    def unordered(self) -> Rule:
        """With no regard to the rows just before."""
        return self if self.dependence is None else replace(self, dependence=None, ahead=None)

    def seen_by(self, reader: Reader) -> Rule:
        """With the columns that a reader has found, where there is no prior to fix them."""
        return self if self.prior is not None else replace(self, reader=reader)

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
        if self.dependence is not None or self.regression is not None:
            return partial(self.act_after, self.ahead)
        return compiled(self.row_prior, self.policy, lambda: self.cuts, self.actions)

    @cached_property
    def act_after(self) -> ActAfter:
        """The same under a dependence, given what is known of the row from those before."""
        if self.regression is not None:
            act, general = self.act_on_case, self._one
            plain = self.regression.moves and not self.reader.features
            return lambda ahead, x, known: (
                act(alone(x, known)) if plain and ahead is None else general(ahead, x, known)
            )
        assert self.dependence is not None
        return following(self.dependence, self.row_prior, self.loss, self.policy, self._one)

    @cached_property
    def read_case(self) -> Read:
        return reading(self)

    @cached_property
    def act_on_case(self) -> Callable[[Case], Any]:
        return acting(self)

    @cached_property
    def unseen(self) -> Callable[[Any], Any]:
        """The action for a row that has not been seen, given the same."""
        rows = self.reader.one(None)[1]

        def general(ahead: Any) -> Any:
            return self._one(ahead, rows.x[0], rows.each_known[0])

        return foreseeing(self.dependence, self.loss, self.policy, general)

    def _one(self, ahead: Any, x: Any, known: float) -> Any:
        rows = self.placed(Rows.of(np.array([x]), known), ahead)
        return self.actions(rows).tolist()[0]

    def placed(self, rows: Rows, ahead: Any = None) -> Rows:
        """Each as the next row, unless they have been followed in order."""
        ahead = self.ahead if ahead is None else ahead
        if (regression := self.regression) is not None:
            if rows.history is None and ahead is not None:  # it is the histories
                rows = ahead.placed(regression.family, rows, regression.baseline)
            return rows if regression.moves else replace(rows, ahead=regression.weights(rows).T)
        if self.dependence is None or rows.ahead is not None:
            return rows
        ahead = self.dependence.stacked([ahead])
        return replace(rows, ahead=np.broadcast_to(ahead, (len(rows), *ahead.shape[1:])))

    @cached_property
    def cuts(self) -> Cuts:
        return UNCUT if self.regression else cut_points(self.row_prior, self.policy)

    @cached_property
    def shares_one(self) -> Callable[[Array], Array]:
        """For a checked row, as an array of its columns."""
        if self.dependence is not None or self.regression is not None:
            return lambda x: self.shares(self.reader.one(x)[1])[:, 0]
        return one_posterior(self.row_prior, self._known) if self.prior else lambda x: np.ones(1)

    def answer(self, x: Any, action: Any) -> Any:
        """An estimate of the mean goes back by name if the row came by name, else as an array."""
        if type(action) is not list:
            return action
        if (type(x) is dict or isinstance(x, Mapping)) and (names := self._names):
            return dict(zip(names, action))  # noqa: B905
        return np.array(action)

    @cached_property
    def _base(self) -> Rule:
        """The rule that this one is a later snapshot of, which keeps what is worked out."""
        return self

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

    @cached_property
    def places(self) -> Places:
        """Before there is a prior, a row that says nothing gets a guess, or else an atom at 0."""
        if self.prior is not None:
            counts = None if self.opening is None else self.row_prior.tails.worth
            return Places(self.loss, self.prior, counts, self.opening)
        if not (atoms := self.opening and self.opening.guess):
            family = self.reader.family or Normal()
            shape = (1, self.reader.dimension or family.columns or 1) if family.multivariate else 1
            theta = own(family, Rows.of(np.zeros(shape), self._known), None, 1)[0]
            atoms = Prior.of(family, np.ones(1), theta)
        return Places(self.loss, atoms, None, self.opening)


def _cut(belief: Shares, index: slice) -> Shares:
    return belief[0][:, index], None if belief[1] is None else belief[1][index]
