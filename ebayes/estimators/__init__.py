"""river's classifier, clusterer, anomaly detector and transformer, each over one Learner."""

from .anomaly import MixtureAnomalyDetector
from .classifier import Cost, MixtureClassifier
from .posteriors import MixtureClusterer, MixtureTransformer

__all__ = [
    "Cost",
    "MixtureAnomalyDetector",
    "MixtureClassifier",
    "MixtureClusterer",
    "MixtureTransformer",
]
