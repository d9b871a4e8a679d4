"""`eb.fit`, and what it returns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..data import BLOCK, Rows, midpoints, quantiles
from ..decision import Posterior, Reader, Rule
from ..dependence import Dependence, Level, Markov
from ..dependence.residuals import Mixture
from ..families import Family
from ..losses import Loss, SquaredError
from ..methods import Hathaway, MaximumLikelihood
from ..prior import Prior
from ..regression import LAWS, Fitted, Histories, Regression, baseline_of, effects, fitted
from ..regression.sample import LATEST, within_reach
from ..step import Method
from ..summary import Sample, Summary
from . import sampling
from .batch import Plain, stepped
from .cases import by_own, lead, paying, setting_of, too_few
from .criteria import parameters
from .options import Options

DECISIVE = 10.0  # in log-likelihood: effects that gain this much need no fit without them
IMPLIED = 16  # atoms


class Regressed(NamedTuple):
    regression: Regression | None = None
    rows: Rows | None = None  # each with the histories that came before it
    histories: Histories | None = None
    alone: bool = False  # did it need no fit without features?


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A mixture fitted to a table. Decide with `rule`, and estimate with `posterior`."""

    _options: Options
    _reader: Reader
    _rows: Rows
    _order: int | None
    _asked: bool  # do the rows bring features or units?
    _wanted: Options  # with the dependence; its method is the default one if an order is given

    @cached_property
    def n(self) -> float:
        return float(self._turns.w.sum())

    @property
    def skipped(self) -> int:
        """The missing rows."""
        return int(self._rows.missing.sum())

    @property
    def prior(self) -> Prior:
        """The single best mixture for all the rows together, whatever their features."""
        return self._plain.record.best

    @property
    def order(self) -> int:
        return len(self.prior)

    @cached_property
    def average(self) -> Prior:
        """Of the leading candidates; it decides better."""
        regression, rows, _, alone = self._regressed
        return (
            _implied(regression, rows)
            if regression and rows and alone
            else self._plain.record.prior
        )

    @property
    def accepted(self) -> bool:
        """Does the mixture lie in the band?"""
        return self._plain.record.accepted

    @property
    def distance(self) -> float:
        return self._plain.record.distance

    @property
    def c(self) -> float | None:
        """The constraint that it was fitted under."""
        return self._plain.record.c

    @property
    def dependence(self) -> Dependence | None:
        """With its parameters, if the rows were fitted in order."""
        return None if self._regressed.regression else self._plain.record.dependence

    @cached_property
    def log_likelihood(self) -> float:
        """Of the rows' point densities: under `prior`, or given their features if those pay."""
        regression, rows, *_ = self._regressed
        if regression is None or rows is None:
            return self._plain.log_likelihood
        rows = rows[self._turns.w > 0]
        rows = sampling.as_frequencies(rows, sampling.totals_of(rows))
        parts = (rows[i : i + BLOCK] for i in range(0, len(rows), BLOCK))
        return sum(float(regression.log_density(part) @ part.w) for part in parts)

    @property
    def parameters(self) -> int:
        """How many are free, in the model that `log_likelihood` is of."""
        regression, rows, *_ = self._regressed
        if regression is not None and rows is not None:
            atoms = regression.atoms
            return regression.parameters + (
                parameters(atoms, self.c) - len(atoms) + 1 if atoms else 0
            )
        if isinstance(found := self.dependence, Level):
            left = found.residuals
            rest = parameters(left.prior, None) if isinstance(left, Mixture) else 2
            return found.forecaster.parameters + rest
        return parameters(self.prior, self.c) + (found is not None) * (self.order - 1) ** 2

    @property
    def bic(self) -> float:
        """Schwarz's criterion, as scikit-learn has it: lower is better."""
        rows = self._turns[self._turns.w > 0]
        worth = sampling.as_frequencies(rows, sampling.totals_of(rows)).w.sum()
        return self.parameters * math.log(worth) - 2 * self.log_likelihood

    def effects(self) -> list[dict[str, Any]]:
        """What was learnt of each feature: one record for each level, or for a few values."""
        regression, rows, *_ = self._regressed
        return effects(regression, self._reader.features, rows or self._turns)

    def rule(self, loss: Loss | None = None) -> Rule:
        """The Bayes rule that a learner would use; for squared error by default.

        It takes each row as the one after the last that was fitted, of its unit or of them all.
        """
        loss, (regression, rows, histories, alone) = loss or SquaredError(), self._regressed
        if alone and loss.points > 1:
            return Rule(self.average, loss, self._reader, ahead=histories, regression=regression)
        record, data, _, ahead = self._plain
        prior = record.prior if loss.averaged else record.best
        if loss.points == 1:  # it names atoms, so only their weights can change
            options = self._options.model_copy(update={"loss": loss})
            named = replace(record, prior=prior)
            cases = rows and self._cases(rows)
            regression = paying(options, self._reader, cases, named, data)[0] if cases else None
        given = prior, loss, self._reader, record.resolution, record.opening
        if regression is None:
            return Rule(*given, record.dependence, ahead)
        return Rule(*given, None, histories, regression)

    def posterior(self, X: Any = None, **known: Any) -> Posterior:
        """What is believed of each row's θ. With no rows, of those that were fitted.

        Those are judged each by the rows of its unit that came before it, so none counts twice.
        """
        if X is not None:
            return self.rule().posterior(X, **known).among(self._summary)
        if known:
            raise ValueError(f"give the rows too, to go with {next(iter(known))}=")
        return Posterior(self.rule(), self.rows()).among(self._summary)

    def posterior_one(self, x: Any, **known: Any) -> Posterior:
        """The same for one further row. Its figures are numbers, not arrays."""
        return self.rule().posterior_one(x, **known).among(self._summary)

    def rows(self) -> Rows:
        """Those that were fitted, each with what was known before it, for `Rule.assess`."""
        if (dependence := self.dependence) is not None:
            return replace(self._rows, ahead=dependence.followed(self._turns).ahead)
        rows = self._regressed.rows
        return self._rows if rows is None else rows.as_given(self._rows)

    def __repr__(self) -> str:
        used = dict.fromkeys(str(each["feature"]) for each in self.effects() if each["used"])
        head = f"Fit of {self.n:,.12g} rows, log-likelihood {self.log_likelihood:.8g}"
        head += f", given {', '.join(used)}" * bool(used and self._asked)
        head += f", {self.dependence}" * bool(self.dependence)
        return (
            head
            if self._regressed.alone
            else f"{head}{', misfit' * (not self.accepted)}\n{self.prior}"
        )

    def _summary(self) -> Summary:
        return self._plain.data.summary

    @cached_property
    def _turns(self) -> Rows:
        return self._rows.as_turns()

    @cached_property
    def _plain(self) -> Plain:
        return stepped(
            self._options, self._wanted.wish, self._reader, self._turns.alone(), self._order
        )

    @cached_property
    def _regressed(self) -> Regressed:
        options, reader = self._options, self._reader
        if not self._asked:
            record, data, *_ = self._plain
            return Regressed(by_own(options, reader, record, data))
        in_order = self._wanted.histories().in_order
        family, blank = reader.family, replace(options.histories(), in_order=in_order)
        assert family is not None
        rows, histories = blank.after(family, self._turns, None)
        if too_few(rows):
            return Regressed()
        own: Fitted | None = None
        if type(family) in LAWS and (grain := _grain(options, family, rows)) is not None:
            setting = setting_of(options, reader, grain)
            if rows.history is not None and rows.history.any():  # they depend on the effects
                baseline = baseline_of(setting, self._cases(rows))
                rows, histories = blank.after(family, self._turns, baseline)
            own = fitted(setting, self._cases(rows))
            room = own.regression.parts.shape[1] < setting.most
            if min(own.gain, own.evidence) > DECISIVE and room and not blank.in_order:
                return Regressed(own.regression, rows, histories, alone=True)
        record, data, *_ = self._plain
        regression = paying(options, reader, self._cases(rows), record, data, own)[0]
        if regression and (found := record.dependence) and not regression.uses_units:
            latest = np.flatnonzero(rows.w)[-2 * LATEST :]
            if (
                lead(
                    regression, rows[latest], found.log_density(found.followed(self._turns)[latest])
                )
                < 0
            ):
                regression = None
        return Regressed(regression, rows, histories)

    def _cases(self, rows: Rows) -> Rows:
        assert self._reader.family is not None
        rows = rows if rows.w.all() else rows[rows.w > 0]
        return within_reach(self._reader.family, rows, self._reader.features, self._options.seed)


def fit(
    x: Any,
    family: Family | None = None,
    order: int | None = None,
    *,
    w: Any = None,
    c: float | None = None,
    method: Method | None = None,
    resolution: float | None = None,
    seed: int = 0,
    frequencies: bool = True,
    dependence: Literal["auto"] | Markov | Level | None = None,
    known_as_feature: bool = True,
    **known: Any,
) -> Fit:
    """Fit a mixture. With an order it is Hathaway's constrained maximum-likelihood fit.

    Without one, the order is chosen as in a learner's step. `se`, `exposure` or `trials`,
    `features` and `unit` may be given for each row. For survey or importance weights, give
    `frequencies=False`. With a `dependence`, as for a learner, the order of the rows counts.

    >>> from ebayes import families
    >>> days = [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    >>> round(fit(range(10), families.Poisson(), order=2, w=days).log_likelihood, 3)
    -1989.946
    """
    wanted = Options(method=method or Hathaway(c=c), dependence=dependence)
    if method is None:
        method = wanted.method if order is None else MaximumLikelihood(order=order, c=c)
    elif order is not None or c is not None:
        raise ValueError("give order= and c= to the method itself")
    reader, rows = Reader(family, frequencies=frequencies).many(x, w, learn=True, **known)
    used = rows if (said := ~rows.missing & (rows.w > 0)).all() else rows[said]
    if not len(used):
        raise ValueError("there are no rows to fit")
    if order is None and used.w.sum() < 2 < len(used):
        raise ValueError(
            f"the weights add up to {used.w.sum():.3g} rows, too few to choose an order from: "
            "they are frequencies, unless you give frequencies=False"
        )
    assert reader.family is not None
    method.admit(reader.family, sampling.as_frequencies(used.alone(), sampling.totals_of(used)))
    wanted.suit(reader.family)
    settings: dict[str, Any] = {
        "family": family,
        "method": method,
        "resolution": resolution,
        "seed": seed,
    }
    options = Options(
        **settings, known_as_feature=known_as_feature, max_units=max(2 * len(rows), 16)
    )
    asked = bool(reader.features) or (rows.unit is not None and bool(rows.unit.any()))
    found = Fit(options, reader, rows, order, asked, wanted)
    found._regressed  # noqa: B018  # whatever fails must fail here
    return found


def _grain(options: Options, family: Family, rows: Rows) -> float | None:
    """The rows' resolution; or None if some atom may have to stay fixed, as on a repeated value."""
    if isinstance(options.method, Hathaway) and (options.method.fixed or options.method.start):
        return None
    if family.discrete or not family.can_spike(x := rows.x[rows.w > 0]).any():
        return 0.0
    empirical = Sample.whole(Rows(x, w=rows.w[rows.w > 0])).empirical(family, 0, options.resolution)
    return None if len(empirical.spikes) or not x.all() else float(empirical.resolution)


def _implied(regression: Regression, rows: Rows) -> Prior:
    """The mixture of the rows' own priors, as a few equally likely atoms."""
    rows = rows[np.flatnonzero(rows.w)[:: len(rows) // 128 + 1]]
    unseen, family = replace(rows, x=np.full(len(rows), np.nan)), regression.family
    values, noises, chances = regression.believed(unseen).spread_out(family, 5)
    chances = (chances * rows.w).ravel()
    means, counts = np.unique(
        quantiles(values.ravel(), chances, midpoints(IMPLIED)), return_counts=True
    )
    noise = np.full(len(means), np.average(noises.ravel(), weights=chances))
    return Prior.of(family, counts / IMPLIED, family.alone(Rows.of(means), noise))
