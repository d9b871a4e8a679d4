"""Moves that EM cannot make.

EM never gives an atom a row outside its support, nor takes away the last row inside, so it cannot
move an edge or change an atom's kind. These moves are judged by the likelihood itself.
"""

import numpy as np

from ...data import Array

# Responsibilities have a floor near exp(−500), which a larger ratio would turn into a gain.
MOST_LOG = 300.0


def gain(own: Array, total: Array, log_ratio: Array) -> Array:
    """What the log-likelihood gains if one atom's density changes by `log_ratio` at each row.

    `own` is that atom's responsibilities, and `total` their sum over the atoms.
    """
    return np.vecdot(total, np.log(_factors(own, total, log_ratio)[1]))


def kept(own: Array, total: Array, log_ratio: Array) -> Array:
    """The share of its responsibility for each row that the atom would keep; never quite none."""
    atom, mixture = _factors(own, total, log_ratio)
    return np.clip(atom, 1e-8 * mixture, mixture) / mixture


def _factors(own: Array, total: Array, log_ratio: Array) -> tuple[Array, Array]:
    """What multiplies the atom's density, and the mixture's."""
    share = own / (total + 1e-300)
    atom = np.exp(np.minimum(np.maximum(log_ratio, -MOST_LOG), MOST_LOG))
    return atom, np.maximum(1 - share, 0) + share * atom
