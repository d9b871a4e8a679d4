"""The known families F_θ that a mixture is made of."""

from .abilities import (
    Chart,
    Extensible,
    Kinds,
    Listed,
    Restricted,
    Vectors,
    coordinates,
    faults,
    listed_atoms,
    searched,
)
from .base import Atom, Constraint, Family, dimension, hellinger, known_or_default
from .binomial import Binomial
from .cauchy import Cauchy
from .check import FamilyError, check_family
from .composites.finite import Finite
from .composites.product import Product
from .composites.union import Union
from .densities import known_of, log_densities, queried
from .exponential import Exponential
from .gamma import Gamma
from .multivariate_normal import MultivariateNormal
from .negative_binomial import NegativeBinomial
from .normal import Normal
from .normal_means import NormalMeans
from .poisson import Poisson
from .translation import Translation, Uniform

__all__ = [
    "Atom",
    "Binomial",
    "Cauchy",
    "Constraint",
    "Exponential",
    "Family",
    "FamilyError",
    "Finite",
    "Gamma",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "NormalMeans",
    "Poisson",
    "Product",
    "Translation",
    "Uniform",
    "Union",
    "check_family",
]
