"""Labels as votes on the learner's own atoms."""

import numpy as np

from ...data import Array, Rows
from ...decision import Rule
from .labels import Labelled

PRIOR = 0.3  # labels an atom starts with, shared among the classes
PASSES = 4


class Votes:
    """P(class | row) = Σ P(atom | row) P(class | atom)."""

    def __init__(self, rule: Rule, votes: Array) -> None:
        self.rule, self.votes, self.shares = rule, votes, _shares(votes)  # (atoms, classes)

    @classmethod
    def fit(cls, rule: Rule, labelled: Labelled) -> Votes:
        """By EM: a label votes for the atom that its row came from, given that label too."""
        x, y, w, totals, _ = labelled
        posterior = posteriors(rule, x)
        classes = np.eye(len(totals))[y]
        ballots = classes * (w * totals[y] / (w @ classes)[y])[:, None]
        prior = PRIOR * (totals + 1) / (totals + 1).sum()
        votes = posterior @ ballots + prior
        for _ in range(PASSES):
            resp = posterior * _shares(votes)[:, y]
            votes = resp / resp.sum(axis=0) @ ballots + prior
        return cls(rule, votes)

    def probabilities(self, x: Array) -> Array:
        return posteriors(self.rule, x).T @ self.shares

    def one(self, x: Array) -> list[float]:
        return self.rule.shares_one(x).dot(self.shares).tolist()

    def note(self, x: Array, y: int, w: float) -> None:
        if y < self.votes.shape[1]:
            self.count(self.rule.shares_one(x), y, w)

    def count(self, posterior: Array, y: int, w: float) -> None:
        shares = self.shares[:, y]
        self.votes[:, y] += posterior * shares * (w / posterior.dot(shares))
        self.shares = _shares(self.votes)

    def arrays(self) -> dict[str, Array]:
        return {"votes": self.votes}


def posteriors(rule: Rule, x: Array) -> Array:
    family = rule.reader.family
    assert family is not None
    return rule.shares(Rows.of(x if family.multivariate else x[:, 0], family.default_known or 1))


def _shares(votes: Array) -> Array:
    return votes / np.add.reduce(votes, 1, keepdims=True)
