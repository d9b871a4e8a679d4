"""What an information criterion needs of a fit."""

from ..prior import Prior


def parameters(prior: Prior, c: float | None) -> int:
    """The free parameters of a mixture fitted under the bound c, with its weights.

    Columns that are constants, or formulas in the others, took no part in the fit and add none.
    """
    return len(prior) - 1 + prior.family.parameter_count(prior.core.theta, common=c == 1)
