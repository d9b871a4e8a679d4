"""The one way from rows to beliefs: a likelihood matrix, the row's prior, and a `Claims`."""

from .belief import Belief
from .likelihood import log_interval, log_likelihoods, scaled
from .matching import blended, clusters, match, named, overlap
from .opening import Opening, opening_of
from .points import scores
from .posterior import Claims, claims, log_density, log_joint, mixture
from .row_prior import RowPrior
