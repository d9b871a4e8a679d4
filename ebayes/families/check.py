"""Checks that any family can be run through: does it agree with itself, and can EM fit it?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows
from .abilities import Vectors, faults, searched
from .base import Constraint, Family, dimension, hellinger, known_or_default

ROWS, PASSES = 2000, 30
FAR = (-1e17, 1e17)


class FamilyError(AssertionError):
    """A family breaks a rule that the learner relies on."""


def check_family(family: Family, known: float | None = None, **fields: Any) -> None:
    """Raise a `FamilyError` that names every rule the family breaks at these atoms.

    Give two or more atoms that lie well apart, by their fields, as for a `Prior`. `known` is the
    rows' se, exposure or trials, if the family has no default.

    >>> from ebayes import families
    >>> check_family(families.Gamma(), shape=[2, 20], scale=1)
    """
    theta = family.pack(**fields)
    if len(theta) < 2:
        raise ValueError("give two or more atoms")
    case, failures = Case(family, theta, float(known_or_default(family, known or None))), []
    for rule, holds in (RULES if family.multivariate else ONE_COLUMN | RULES).items():
        try:
            with np.errstate(divide="raise", over="raise", invalid="raise"):
                holds(case)
        except Exception as error:
            cause = str(error) if isinstance(error, FamilyError) else repr(error)
            failures.append(f"- {rule}: {cause}")
    if failures:
        raise FamilyError("\n".join([f"{type(family).__name__} breaks these rules:", *failures]))


class Case:
    """Some atoms of a family, and the rules as they apply there."""

    def __init__(self, family: Family, theta: Array, known: float) -> None:
        self.family, self.theta, self.known = family, theta, known

    def draw(self, size: int) -> Rows:
        """So many rows under each atom in turn."""
        shape = (size, dimension(self.family, self.theta)) if self.family.multivariate else size
        u = np.random.default_rng(0).random(shape)
        return Rows.of(np.concatenate(self.family.quantile(self.theta, u, self.known)), self.known)

    def quantiles(self) -> None:
        u = np.linspace(0.013, 0.987, 40)
        for atom in self.theta:
            x = self.family.quantile(atom, u, self.known)
            at, before = (self.family.cdf(atom, t, self.known) for t in (x, x - 1))
            if self.family.discrete:
                _require(np.all((before < u) & (u <= at)), "F(x − 1) < u ≤ F(x) fails")
            else:
                _close(at, u, 1e-6)

    def ends(self) -> None:
        _close(self.family.cdf(self.theta, np.array([-1e90, 1e90]), self.known), [0, 1], 1e-4)

    def density(self) -> None:
        family, known = self.family, self.known
        for atom in self.theta:
            x = family.quantile(atom, np.linspace(0.053, 0.953, 19), known)
            half = 0.5 if family.discrete else 1e-5 * family.spread(atom, known)
            slope = (family.cdf(atom, x + half, known) - family.cdf(atom, x - half, known)) / half
            _close(family.log_density(atom, Rows.of(x, known)), np.log(slope / 2), 1e-3)

    def views(self) -> None:
        if vectors := self.family.ability(Vectors):
            for values, _, cdf in vectors.views(self.draw(ROWS)[:ROWS]):
                t = np.quantile(values, [0.2, 0.5, 0.8]) + 1e-9 * np.std(values)
                _close(cdf(self.theta[:1], t)[0], (values <= t[:, None]).mean(axis=1), 0.05)

    def one_row(self) -> None:
        rows, score = self.draw(10), self.family.scorer(self.theta)
        each = rows.x if self.family.multivariate else rows.x.tolist()
        one = np.transpose([score(x, self.known) for x in each])
        many = self.family.log_kernel(self.theta, rows)
        _close(special.log_softmax(one, axis=0), special.log_softmax(many, axis=0), 1e-9)

    def stacks(self) -> None:
        rows, stacked = self.draw(10), np.stack([self.theta, self.theta[::-1]])
        each = np.array([self.family.log_kernel(atom[None], rows)[0] for atom in self.theta])
        _close(self.family.log_kernel(stacked, rows), np.stack([each, each[::-1]]), 1e-9)

    def far(self) -> None:
        rows, (low, high) = self.draw(1), self.family.support
        x = np.concatenate([np.full(rows.x[:1].shape, end) for end in np.clip(FAR, low, high)])
        far = Rows.of(x, self.known)
        far = far[~np.broadcast_to(faults(self.family, x, self.known), 2)]
        _require(np.isfinite(self.family.log_kernel(self.theta, far)).all(), "it is not finite")

    def distances(self) -> None:
        distance = hellinger(self.family, self.theta, self.theta, self.known)
        _close(distance, distance.T, 1e-6)
        _close(np.diag(distance), 0, 1e-5)
        _require((distance + np.eye(len(distance)) > 1e-3).all(), "two atoms are at distance 0")

    def atoms(self) -> None:
        rows = self.draw(1)
        alone = self.family.alone(rows, self.family.spread(self.theta, self.known))
        _require(alone.shape == self.theta.shape, f"alone gave the shape {alone.shape}")
        _require(np.isfinite(self.family.log_kernel(alone, rows)).all(), "alone gave no atom")
        for atom in np.vstack([self.theta, alone]):
            _require(np.isfinite(self.family.target(self.family.atom(atom))).all(), "no target")

    def linear(self) -> None:
        rows = self.draw(10)
        a, b = np.random.default_rng(0).random((2, 1, len(self.theta), len(rows)))
        first, second, both = (self.family.sums(self.theta[None], rows, r) for r in (a, b, a - b))
        _close(both, first - second, 1e-9, np.abs(first) + np.abs(second))

    def climbs(self) -> None:
        """From a start that has a tenth of the rows in the wrong atoms."""
        family, rows, k = self.family, self.draw(ROWS), len(self.theta)
        resp = 0.9 * np.repeat(np.eye(k), ROWS, axis=1) + 0.1 / k
        theta, values = self.theta, []
        for _ in range(PASSES):
            theta, weights = self._maximised(theta, rows, resp, 1e-3), resp.mean(1, keepdims=True)
            each = family.log_density(theta, rows)
            mixed = special.logsumexp(each, axis=0, b=weights)
            values.append(mixed.sum())
            resp = weights * np.exp(each - mixed)
        _require(np.diff(values).min() > -1e-5, f"it fell by {-np.diff(values).min():.3g}")
        apart = np.diag(hellinger(family, theta, self.theta, self.known)).max()
        _require(apart < 0.2, f"it ended {apart:.2g} from the truth, in Hellinger distance")

    def unused(self) -> None:
        rows = self.draw(50)
        resp = np.eye(len(self.theta))[:, :1] * rows.w
        _require(np.isfinite(self._maximised(self.theta, rows, resp, 0.1)[0]).all(), "it gave NaN")

    def _maximised(self, theta: Array, rows: Rows, resp: Array, c: float) -> Array:
        floor = 1e-9 * self.family.spread(self.theta, self.known).min(axis=0)
        constraint = Constraint(np.array([c]), np.zeros(1), floor)
        sums = searched(self.family, theta[None], rows, resp[None])
        return self.family.maximise(theta[None], resp.sum(axis=1)[None], sums, constraint)[0]


ONE_COLUMN: dict[str, Callable[[Case], None]] = {
    "quantile inverts cdf": Case.quantiles,
    "cdf runs from 0 to 1 over the whole line": Case.ends,
    "kernel plus log_base is the log density of cdf": Case.density,
}
RULES: dict[str, Callable[[Case], None]] = {
    "each view's cdf is that of its values": Case.views,
    "kernel is the same on floats as on arrays": Case.one_row,
    "stacked atoms are scored as single ones": Case.stacks,
    "the log kernel is finite at the ends of the support": Case.far,
    "hellinger is a distance": Case.distances,
    "alone gives atoms, and each has a target": Case.atoms,
    "sums is linear in the responsibilities": Case.linear,
    "EM never lowers the likelihood, and finds the atoms": Case.climbs,
    "maximise allows an atom with no rows": Case.unused,
}


def _require(condition: Any, cause: str) -> None:
    if not condition:
        raise FamilyError(cause)


def _close(found: Any, expected: Any, tolerance: float, size: Any = 0.0) -> None:
    error = np.abs(found - np.asarray(expected))
    allowed = tolerance * (1 + np.abs(expected) + size)
    _require(np.all(error <= allowed), f"they differ by {np.max(error):.3g}")
