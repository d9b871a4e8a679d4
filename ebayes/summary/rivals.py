"""Finding groups that overlap too much for a sample to tell apart.

Each atom of the best fit has a rival: two halves that share one scale. The atom and its halves are
refitted by EM to each fresh block of its rows, after they have been scored on that block. Halves
that foretell the rows clearly better stand in for their atom. If they also want scales of their
own, they become atoms, with rivals in turn.

One step of EM a block needs no step size. Where a step covers the share ρ of the way, the fit
remembers the last 2/ρ blocks: the fainter the structure, the more rows it is found from. What the
step is given is the average of these fits, which has the precision of all the rows (Polyak).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from ..families import Constraint, Family, hellinger
from ..inference import match, mixture, scaled
from ..prior import Prior
from .empirical import Proven

BLOCK = 1024  # of an atom's rows, for a step of EM; with fewer than columns², halves turn at random
STEADY = 2**18  # rows; past this age the blocks grow as its root, so that EM's jitter dies out
UNTIED = 2  # times the block, for former halves: with scales of their own, jitter pushes them about
EVIDENCE = 20.0  # in log-likelihood; halves with nothing to find gain it once in e²⁰ tries
SETTLED = 300.0  # evidence at which halves have stopped moving, and can be let go as atoms
PLAIN = 1e4  # and at which they are let go in any case, since they may hide more groups
STRAY = 50.0  # in log density, below the usual row; one so far off would undo a whole block
ROW_EVIDENCE = 3.0  # the most that one row counts for, so that outliers prove nothing
SAME = 0.6  # the Hellinger distance within which atoms of two fits may be one
APART = 0.95  # that of groups which any sample parts
CLOSE = 0.8  # and of groups that it may lose sight of: 2.9 standard deviations apart
FLOOR = 1e-3  # of an atom's spread: the least that it may have in a column, given the others
MOST = 64  # atoms


@dataclass(frozen=True, eq=False)
class Rivals:
    """Along the second axis come the atom and its two halves."""

    guide: Prior  # the fit that the atoms were last paired with
    weights: Array  # (k, 3)
    theta: Array  # (k, 3, p)
    counts: Array  # (k, 3): of the block that is being filled
    sums: Array  # (k, 3, s)
    passed: Array  # (k,): all the rows that came meanwhile
    mean_weights: Array  # (k, 3): the fits, averaged over their blocks
    mean_theta: Array  # (k, 3, p)
    age: Array  # (k, 3): the rows in those blocks
    parted: Array  # (k,): the atom's age when its halves were last pulled apart; at first −1
    evidence: Array  # (k,): what the halves have gained of late
    proven: Array  # (k,): 1 if the step is to take the atom from here, not from the sample
    skew: Array  # (k, d): Σ z q, for rows z about the atom's mean, with q how unlikely they were
    kurtosis: Array  # (k, d, d): Σ z zᵀ (q − 1); both are 0 on average under a normal atom
    suspect: Array  # (k,): 1 if those sums were not, when the halves were last pulled apart
    untied: Array  # (k, 3, p): like `mean_theta`, had each half been given its own scale

    @classmethod
    def of(cls, guide: Prior, rows: Rows) -> Rivals:
        """With halves that are yet to be pulled apart."""
        k, theta = len(guide), guide.theta[:, None].repeat(3, axis=1)
        weights, none = guide.weights[:, None] * [1, 0.5, 0.5], np.zeros((k, 3))
        sums = np.zeros(guide.family.sums(theta, rows[:1], none[..., None]).shape)
        d, zero = rows.x.shape[1], np.zeros(k)
        record = none, zero - 1, zero, zero, np.zeros((k, d)), np.zeros((k, d, d)), zero, theta
        return cls(guide, weights, theta, none, sums, zero, weights, theta, *record)

    @property
    def family(self) -> Family:
        return self.guide.family

    @property
    def shown(self) -> Array:
        """(k, 3): each atom, or else its halves if they foretell the rows clearly better."""
        return (self.evidence > EVIDENCE + 2 * self.skew.shape[1])[:, None] == np.array(
            [False, True, True]
        )

    @property
    def idle(self) -> bool:
        """Is there no sign of anything to find, or to refine?"""
        return not np.any((self.suspect + self.proven > 0) | (self.evidence > EVIDENCE / 2))

    def knowing(self, rows: Array, proven: Array) -> Rivals:
        """With atoms that have been fitted to so many rows each, of which some are proved."""
        return replace(self, age=np.outer(rows, [1, 0, 0]), proven=1.0 * proven)

    def found(self) -> Proven | None:
        shown = self.shown
        faint = ((self.proven > 0) | ~shown[:, 0]).repeat(shown.sum(axis=1))
        weights, theta = self.mean_weights[shown], self.mean_theta[shown]
        fit = Prior.of(self.family, weights / weights.sum(), theta)
        return Proven(fit, faint) if faint.any() else None

    def following(self, guide: Prior, rows: Rows) -> Rivals:
        """For the atoms of another fit. Those that it shares with this one keep their record."""
        if guide == self.guide:
            return self
        owner, part = np.nonzero(self.shown | [True, False, False])
        theta, weights = self.mean_theta[owner, part], self.mean_weights[owner, part]
        distance = hellinger(self.family, guide.theta, theta, rows.typical_known())
        # Two close atoms and the one that stands for them both differ most in their weights.
        distance += np.abs(np.log(guide.weights[:, None] / weights)) / 2
        partner = match(SAME - distance, 0.0)
        kept = len(guide) + np.unique(owner[partner[partner >= 0]])
        both = _joined(Rivals.of(guide, rows), self)
        return _taken(both, np.append(kept, np.flatnonzero(partner < 0)))

    def faded(self, factor: float) -> Rivals:
        parted = np.where(self.parted < 0, -1, self.parted * factor)
        sums = {
            name: getattr(self, name) * factor for name in ("age", "evidence", "skew", "kurtosis")
        }
        return replace(self, parted=parted, **sums)

    def after(self, rows: Rows, sample: Rows) -> Rivals:
        """Once it has learnt `rows`, which are new to it. `sample` stands for the whole stream."""
        rivals = _taken(self, np.arange(len(self.age)))  # a copy, which is changed in place
        known, d = sample.typical_known(), rows.columns.shape[1]
        floor = FLOOR * self.family.spread(self.mean_theta[:, 0], known).min(axis=0)
        rivals._part(sample, floor)
        # Unequal weights count as the equal ones that are as precise.
        rows = replace(rows, w=rows.w * (rows.w.sum() / (rows.w @ rows.w)))
        block = max(BLOCK, d * d) * np.sqrt(np.maximum(self.age[:, 0] / STEADY, 1))
        block *= np.where(self.proven, UNTIED, 1)
        pieces = int(np.ceil(rows.w.sum() * (self.weights[:, 0] / block).max()))
        for i in range(pieces):
            rivals._score(rows[len(rows) * i // pieces : len(rows) * (i + 1) // pieces].reused())
            rivals._refit(np.flatnonzero(rivals.counts[:, 0] > block / 2), floor)
        return rivals._promoted(sample, known)

    def _score(self, rows: Rows) -> None:
        """The E-step. An atom and its halves each join what is shown of the other atoms."""
        log, base = self.family.log_kernel(self.theta, rows), self.family.log_base(rows)
        unlikely = -(log[:, 0] + base).clip(-1e6)
        f, top = scaled(log.reshape(-1, len(rows)))
        f, w = f.reshape(log.shape), _usual(rows, top + base)
        f *= self.weights[..., None]
        each = np.where(self.shown[:, :1], f[:, 0], f[:, 1] + f[:, 2])
        others = each.sum(axis=0) - each
        mix, rival = others + f[:, 0], others + f[:, 1] + f[:, 2]
        gains = np.log(rival / mix).clip(-ROW_EVIDENCE, ROW_EVIDENCE)
        gains -= (self.weights @ [-1, 1, 1])[:, None]  # mere weight is no gain
        self.evidence[:] = np.maximum(self.evidence + gains @ w, 0)
        f[:, 0] *= w / mix
        f[:, 1:] *= (w / rival)[:, None]
        self.counts[:] += f.sum(axis=2)
        self.sums[:] += self.family.sums(self.theta, rows, f)
        self.passed[:] += w.sum()
        unlikely -= (np.vecdot(unlikely, f[:, 0]) / (f[:, 0].sum(axis=1) + TINY))[:, None]
        x = _filled(self.family.position(rows)).T.copy()
        for a, (own, q) in enumerate(zip(f[:, 0], unlikely, strict=True)):
            z = x - (x @ own / (own.sum() + TINY))[:, None]
            self.skew[a] += z @ (own * q)
            self.kurtosis[a] += (z * (own * (q - 1))) @ z.T

    def _refit(self, full: Array, floor: Array) -> None:
        """The M-step for the atoms whose block is full, and their averages."""
        if not len(full):
            return
        family, counts = self.family, self.counts[full] + TINY
        stats = family, self.theta[full], counts, self.sums[full], floor
        self.theta[full] = _maximised(*stats)
        self.weights[full] = counts / self.passed[full, None]
        age, block = self.age[full], counts[:, :1]
        age[self.evidence[full] < EVIDENCE / 2, 1:] = 0  # these have found nothing to average yet
        self.age[full] = age = age + block
        # Blocks count as their age, so that what was gained or fitted on the way fades.
        share = 2 * block / (age + block)
        self.evidence[full] *= 1 - share[:, 0] / 2
        self.mean_weights[full] += share * (self.weights[full] - self.mean_weights[full])
        self.mean_theta[full] = _toward(family, self.mean_theta[full], self.theta[full], share)
        if family.scaled and np.any(self.evidence[full] > EVIDENCE / 4):
            self.untied[full] = _toward(family, self.untied[full], _maximised(*stats, FLOOR), share)
        self.counts[full] = self.sums[full] = self.passed[full] = 0

    def _part(self, sample: Rows, floor: Array) -> None:
        """Pull halves apart, at first and whenever a fruitless atom has doubled its age.

        With nothing to hold them they run together, and then they turn too slowly to find anything.
        """
        due = (self.parted < 0) | (self.age[:, 0] > 1.5 * self.parted + 8 * BLOCK)
        if not len(due := np.flatnonzero(due & (self.evidence < EVIDENCE / 4))):
            return
        family = self.family
        own, fit = mixture(Prior.of(family, self.mean_weights[:, 0], self.mean_theta[:, 0]), sample)
        own = own[due] * _usual(sample, fit) + TINY
        x, half = _filled(family.position(sample)), np.empty(own.shape)
        for i, a in enumerate(due):
            sums = (each[a] / np.sqrt(self.age[a, 0] + 1) for each in (self.skew, self.kurtosis))
            half[i], self.suspect[a] = _cut(x, own[i] / own[i].sum(), *sums)
        resp = own[:, None] * np.stack([np.ones(half.shape), half, 1 - half], axis=1)
        theta, counts = self.theta[due], resp.sum(axis=2) + TINY
        # The atom too, or the halves would gain by having seen more rows.
        self.theta[due] = _maximised(family, theta, counts, family.sums(theta, sample, resp), floor)
        self.weights[due] = self.weights[due, :1] * _shares(counts)
        self.counts[due] = self.sums[due] = self.passed[due] = self.evidence[due] = 0
        self.parted[due] = self.age[due, 0]

    def _promoted(self, sample: Rows, known: float) -> Rivals:
        """With a pair of halves in place of its atom, if they have settled."""
        for a in np.flatnonzero(self.evidence > EVIDENCE).tolist():
            first, second = self.mean_theta[a, 1:, None]
            # The sample sees groups that lie apart, and the step may have reason to ignore them.
            self.evidence[a] *= hellinger(self.family, first, second, known)[0, 0] < APART
        atoms = self.mean_theta[:, 0]
        for a in np.flatnonzero(self.shown[:, 1]).tolist():
            # The sample may yet lose a close neighbour, without which the halves make no sense.
            close = hellinger(self.family, atoms[[a]], atoms, known)[0] < CLOSE
            if close.sum() > 1:
                self.proven[close] = 1
        settled, k = np.flatnonzero(self.evidence > SETTLED).tolist(), len(self.evidence)
        if k >= MOST or not (cramped := [a for a in settled if self._cramped(a, known)]):
            return self
        a = cramped[0]
        halves = Prior.of(self.family, self.mean_weights[a, 1:], self.mean_theta[a, 1:])
        rows = self.age[a, 1:] * _shares(self.mean_weights[a])[1:]
        both = _joined(self, Rivals.of(halves, sample).knowing(rows, np.ones(2)))
        return _taken(both, np.delete(np.arange(k + 2), a))

    def _cramped(self, a: int, known: float) -> bool:
        """Do halves want scales of their own? Those cost precision, so they must show the need."""
        if not self.family.scaled or self.evidence[a] > PLAIN:
            return True
        apart = hellinger(self.family, self.mean_theta[a, 1:], self.untied[a, 1:], known).diagonal()
        rows = self.age[a, 1:] * _shares(self.mean_weights[a])[1:]
        return bool(4 * rows @ apart**2 > EVIDENCE + self.theta.shape[2] / 2)  # 4 H² is about KL


def _usual(rows: Rows, log_density: Array) -> Array:
    """The rows' weights, or 0 for a stray."""
    usual = np.median(log_density[:: len(rows) // 64 + 1])
    return rows.w * (log_density > usual - STRAY - 2 * rows.columns.shape[1])


def _shares(counts: Array) -> Array:
    """Of an atom's weight: its own, and those of its halves."""
    return counts / (counts @ np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1]]))


def _toward(family: Family, old: Array, new: Array, share: Array) -> Array:
    """Each of the atoms (k, 3, p), moved by its share of the way."""
    shares = np.hstack([np.diag(1 - share.ravel()), np.diag(share.ravel())])
    both = np.concatenate([old, new]).reshape(-1, old.shape[2])
    return family.blend(both, shares).reshape(old.shape)


def _maximised(
    family: Family, theta: Array, counts: Array, sums: Array, floor: Array, c: float = 1.0
) -> Array:
    """An atom is one fit, and its halves are another, under Hathaway's bound c."""
    k, pairs, used = len(theta), [0, 0, 1, 2], np.array([1, 0, 1, 1])
    theta, sums = theta[:, pairs].reshape(2 * k, 2, -1), sums[:, pairs] * used[:, None]
    counts, sums = (counts[:, pairs] * used).reshape(2 * k, 2), sums.reshape(2 * k, 2, -1)
    constraint = Constraint(np.full(2 * k, c), np.zeros(2 * k), floor)
    return family.maximise(theta, counts, sums, constraint).reshape(k, 4, -1)[:, [0, 2, 3]]


def _cut(x: Array, share: Array, skew: Array, kurtosis: Array) -> tuple[Array, bool]:
    """Each row's share in one half of an atom, which holds `share` of them; is it likely two?

    Groups of unequal weight make the atom skew along the line between them, and equal ones flat.
    """
    z, d = x - share @ x, x.shape[1]
    sd = np.sqrt(share @ (z * z)) + TINY
    z /= sd
    roots, axes = np.linalg.eigh((z.T * share) @ z)
    whiten = axes[:, roots > 1e-6] / np.sqrt(roots[roots > 1e-6])
    if not whiten.size:
        return np.full(len(x), 0.5), False
    white, whiten = z @ whiten, whiten / sd[:, None]
    skew = skew @ whiten
    # Under one normal atom, this is χ² on d degrees of freedom.
    skewed = skew @ skew / (d / 2 + 2) > special.chdtri(d, 1e-4)
    excess, directions = np.linalg.eigh(whiten.T @ kurtosis @ whiten)
    # And these roots fill Wigner's semicircle.
    odd = np.abs(excess).max() > (2 * np.sqrt(d) + 2) * np.sqrt(d / 2 + 3)
    t = white @ (skew if skewed else directions[:, 0])
    t /= np.sqrt(share @ (t * t)) + TINY
    return special.expit(2 * (t - skewed)), bool(skewed or odd)


def _filled(x: Array) -> Array:
    """With each column's mean in the place of what is missing."""
    if not (gaps := np.isnan(x)).any():
        return x
    return np.where(gaps, np.nansum(x, axis=0) / np.maximum((~gaps).sum(axis=0), 1), x)


def _arrays(rivals: Rivals) -> dict[str, Array]:
    return {name: value for name, value in vars(rivals).items() if name != "guide"}


def _joined(a: Rivals, b: Rivals) -> Rivals:
    more = _arrays(b)
    return Rivals(a.guide, **{key: np.concatenate([v, more[key]]) for key, v in _arrays(a).items()})


def _taken(rivals: Rivals, index: Array) -> Rivals:
    return Rivals(rivals.guide, **{name: v[index] for name, v in _arrays(rivals).items()})
