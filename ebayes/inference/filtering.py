"""Weights that follow a Markov chain. The filter sees a table of likelihoods, and never a family.

Its step is a product of matrices, which is associative. So short stretches run side by side, and
are then joined.
"""

from typing import NamedTuple

import numpy as np

from ..data import Array

# These three keep a stretch's product above the least float, so that it needs no rescaling.
STRETCH, LEAST_MOVE, LEAST_LIKELIHOOD = 16, 1e-12, 1e-100
CACHED = 40_000  # numbers in a table; a larger one is quicker in parts


class Smoothed(NamedTuple):
    probabilities: Array  # (S, k, m): of each row's state, given all the rows
    moves: Array  # (S, k, k): the expected number of each transition
    log_marginal: Array  # (S, m): each row's log-likelihood, given those before it


def predicted(table: Array, first: Array, transition: Array) -> Array:
    """(S, k, m): the weights of each row before it is seen, for S chains at once.

    `table` (S, k, m) holds likelihoods from LEAST_LIKELIHOOD to 1, the greatest of each row near 1.
    `first` (S, k) are the first row's weights, and `transition` (S, k, k) goes from row to column.
    """
    size, k, m = table.shape
    if size > 1 and table.size > CACHED:
        halves = zip(*(np.array_split(part, 2) for part in (table, first, transition)), strict=True)
        return np.concatenate([predicted(*half) for half in halves])
    length = min(STRETCH, int(m**0.4) + 1)
    count, onward = -(-m // length), np.ascontiguousarray(transition.mT)
    padded = np.ones((size, k, count * length))
    padded[..., :m] = table
    steps = np.ascontiguousarray(padded.reshape(size, k, count, length).transpose(3, 0, 1, 2))
    product = onward[..., None] * steps[0][:, None]  # (S, to, from, stretch)
    for step in steps[1:]:
        product *= step[:, :, None]
        product = (onward @ product.reshape(size, k, -1)).reshape(product.shape)
    weights = np.empty(steps.shape)
    weights[0] = _joined(first, product)
    for i in range(1, length):
        np.matmul(onward, weights[i - 1] * steps[i - 1], out=weights[i])
    weights /= weights.sum(axis=2, keepdims=True)
    return weights.transpose(1, 2, 3, 0).reshape(size, k, -1)[..., :m]


def smoothed(table: Array, first: Array, transition: Array) -> Smoothed:
    """Forward–backward. The backward pass is the forward one, on the rows and moves reversed."""
    both = predicted(
        np.concatenate([table, table[..., ::-1]]),
        np.concatenate([first, first > 0]),
        np.concatenate([transition, transition.mT * (first > 0)[:, None]]),
    )
    before, after = both[: len(table)], both[len(table) :, :, ::-1] * table
    filtered = before * table
    predictive = filtered.sum(axis=1)
    filtered /= predictive[:, None]
    after /= np.einsum("skm,skm->sm", before, after)[:, None]
    moves = transition * (filtered[..., :-1] @ after[..., 1:].mT)
    return Smoothed(before * after, moves, np.log(predictive))


def _joined(first: Array, products: Array) -> Array:
    """(S, k, count): the weights before each stretch, from their matrices (S, to, from, count)."""
    count = products.shape[-1]
    starts = np.empty((*first.shape, count))
    starts[..., 0] = first
    if count > 1:
        products = products / products.sum(axis=(1, 2), keepdims=True)
        earlier = products[..., :-1:2]
        if count > 2:
            pairs = products[..., ::2].copy()  # the last is never used, so it needs no partner
            pairs[..., : count // 2] = np.einsum("sijc,sjkc->sikc", products[..., 1::2], earlier)
            starts[..., ::2] = _joined(first, pairs)
        later = np.einsum("sijc,sjc->sic", earlier, starts[..., :-1:2])
        starts[..., 1::2] = later / later.sum(axis=1, keepdims=True)
    return starts
