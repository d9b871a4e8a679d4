"""The largest κ with ‖Q(G) − Q(G′)‖ ≥ κ‖G − G′‖, for all G and G′ on listed candidates."""

import numpy as np
from scipy import special
lazy from scipy.optimize import linprog

from ..data import Array
from ..distances.atoms import corners, reach
from ..families import Family, coordinates, listed_atoms

POINTS = 512  # at which the cdfs are compared; more could only raise κ
LEAST_KAPPA = 1e-6  # below it the second stage would wait for 10¹³ rows


def checkpoints(family: Family, theta: Array, known: float) -> Array:
    """Points across the bulk of every candidate."""
    scores = np.linspace(-3, 3, max(POINTS // len(theta), 4) | 1)
    return np.unique(family.quantile(theta, special.ndtr(scores), known))


def kappa_of(family: Family, known: float | None = None) -> float:
    theta = listed_atoms(family, "the certified schedule")
    if family.multivariate:
        raise ValueError(
            "the certified schedule needs rows of one column: in several, bounded memory keeps "
            "only a sample, and not the empirical cdf that the proof needs"
        )
    known = family.default_known if known is None else known
    if known is None or not 0 < known < np.inf:
        raise ValueError(f"give the rows' {family.known} as known=, a positive number")
    found = kappa(family, family.cdf(theta, checkpoints(family, theta, known), known))
    if found < LEAST_KAPPA:
        raise ValueError(
            f"these {len(theta)} candidates' cdfs are linearly dependent, or nearly so "
            f"(κ < {LEAST_KAPPA}), so no stream could certify their weights: list fewer"
        )
    return found


def kappa(family: Family, cdfs: Array) -> float:
    """κ at the points where `cdfs` (C, points) were taken; 0 if it is below LEAST_KAPPA.

    If G's mass in an orthant of θ equals a constant plus Σ λₜ Q(G)(t), it can change by at most
    ‖λ‖₁ ‖Q(G) − Q(G′)‖. One linear program an orthant finds the least ‖λ‖₁, and by duality no
    smaller factor holds.
    """
    theta = coordinates(family, listed_atoms(family, "κ"))
    gaps, worst = cdfs[1:] - cdfs[0], 1.0  # differences remove the constant
    both = np.hstack([gaps, -gaps])
    for inside in (reach(corners(theta), theta) <= 0).astype(float):
        if inside.all():
            continue
        target = inside[1:] - inside[0]
        found = linprog(np.ones(both.shape[1]), A_eq=both, b_eq=target)
        if not found.success or found.fun > 1 / LEAST_KAPPA:
            return 0.0
        worst = max(worst, found.fun)
    return 1 / worst
