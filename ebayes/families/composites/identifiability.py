"""Requests whose mixtures cannot be identified, and why."""

from typing import Any

import numpy as np

from ..abilities import Kinds
from ..base import Family
from ..binomial import Binomial
from ..cauchy import Cauchy
from ..elliptical import EllipticalTranslation
from ..exponential import Exponential
from ..gamma import Gamma
from ..multivariate_normal import MultivariateNormal
from ..negative_binomial import NegativeBinomial
from ..normal import Normal
from ..normal_means import NormalMeans
from ..poisson import Poisson
from ..translation import Translation
from .finite import Finite
from .product import Product

# A law is scipy's name for a family's distributions, then the parameters that the family fixes.
Law = tuple[Any, ...]
LAWS: dict[type, Law] = {
    Normal: ("norm",),
    MultivariateNormal: ("norm",),
    Cauchy: ("cauchy",),
    Gamma: ("gamma",),
    Exponential: ("gamma", 1.0),
    Poisson: ("poisson",),
    Binomial: ("binom",),
    NegativeBinomial: ("nbinom",),
}
SPECIAL_CASES: dict[str, Law] = {
    "expon": ("gamma", 1.0),
    "erlang": ("gamma",),
    "chi2": ("gamma",),
    "geom": ("nbinom", 1.0),
    "bernoulli": ("binom", 1.0),
}


def Uniform(width: float | None = None) -> Family:
    """Uniform distributions on (loc, loc + width). With free ends they are refused."""
    if width is None:
        raise ValueError(
            "mixtures of uniform distributions with free ends are not identifiable: U(0, 2) is "
            "also ½U(0, 1) + ½U(1, 2), so no amount of data can settle the atoms. With a known "
            "width they are: use Uniform(width=...)"
        )
    if not 0 < width < np.inf:
        raise ValueError(f"the width must be positive and finite, not {width}")
    return Translation(("uniform", ("scale", float(width))))


def refuse_overlap(a: Family, b: Family) -> None:
    if _law(a)[0] == _law(b)[0] == "uniform":
        raise ValueError(
            "a union of uniform distributions is not identifiable: U(0, 2) is also "
            "½U(0, 1) + ½U(1, 2), and any two widths have such a common multiple, or nearly"
        )
    if _overlap(a, b):
        raise ValueError(
            f"a union of {type(a).__name__} and {type(b).__name__} is not identifiable: some "
            "distributions can belong to both, so no amount of data can say how their weight is "
            "shared. Use the wider family alone"
        )


def _overlap(a: Family, b: Family) -> bool:
    if isinstance(a, Finite) and isinstance(b, Finite) and a.family == b.family:
        return bool(set(a.packed) & set(b.packed))
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Finite):
            return _overlap(one.family, other)
        if isinstance(one, Kinds):
            return any(_overlap(part, other) for part in one.families)
    if isinstance(a, Product) and isinstance(b, Product):
        return all(map(_overlap, a.families, b.families, strict=True))
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Product):
            return isinstance(other, MultivariateNormal) and all(
                _overlap(part, Normal()) for part in one.families
            )
    return a == b or all(x == y for x, y in zip(_law(a), _law(b), strict=False))


def _law(family: Family) -> Law:
    if isinstance(family, NormalMeans):
        return "norm", family.se
    if isinstance(family, EllipticalTranslation):
        return family.df or "norm", family.shape
    if isinstance(family, Translation):
        if not isinstance(family.distribution, tuple):
            return (id(family.distribution),)
        name, *given = family.distribution
        shapes = [v / (1 + (name == "chi2")) for key, v in given if key not in ("loc", "scale")]
        if (name, shapes) == ("t", [1]):
            name, shapes = "cauchy", []
        return (*SPECIAL_CASES.get(name, (name,)), *shapes, dict(given).get("scale", 1.0))
    return LAWS.get(type(family), (family,))
