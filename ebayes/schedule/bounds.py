"""N(c, d): a count past which P[‖Hₙ − F‖ > c] < d, whatever F is."""

import math
from bisect import bisect_left
from functools import lru_cache

from scipy import special
lazy from scipy.stats import kstwo


def dkw(c: float, log_d: float) -> int:
    """One dimension: the probability is at most 2 exp(−2nc²) (Massart, 1990)."""
    return math.ceil((math.log(2) - log_d) / (2 * c * c))


@lru_cache(maxsize=4096)
def massey(c: float, d: float) -> int:
    """One dimension: the smallest count for a continuous F, which serves for any other too."""
    if d >= 1:
        return math.floor(0.5 / c)  # the statistic is never below 1/2n

    def enough(n: int) -> bool:
        return n > 0 and kstwo.sf(c, n) < d

    # The exact law is slow for large n, so start from Kolmogorov's limit and its first correction.
    low = max(int((special.kolmogi(d) / c) ** 2 - 1 / (3 * c)), 0)
    high, reach = low + 1, 1
    while enough(low):
        low, high, reach = max(low - reach, 0), low, 2 * reach
    while not enough(high):
        low, high, reach = high, high + reach, 2 * reach
    return low + bisect_left(range(low + 1, high), True, key=enough)


def devroye(c: float, log_d: float, dimension: int, forever: bool = False) -> int:
    """Any dimension: at most 4 exp(4c + 4c²) s(n²) exp(−2nc²) (Devroye, 1982).

    Orthants cut n points in s(n) ≤ (n + 1)^dimension ways. Past 2·dimension/c² rows each term is
    at most exp(−c²) times the last, so a geometric series covers all later n if `forever`.
    """
    if c >= 1:
        return 0
    level = math.log(4) + 4 * c + 4 * c * c - log_d - forever * math.log(-math.expm1(-c * c))
    n, needed = 0, math.ceil(2 * dimension / (c * c))
    while needed > n:
        n, needed = needed, math.ceil((level + dimension * math.log(needed**2 + 1)) / (2 * c * c))
    return n
