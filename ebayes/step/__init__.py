"""Yakowitz's step: from what is kept of the stream to an estimate of G."""

from .correction import corrected, finer
from .method import Choice, Method, StageData
from .naming import Lineage
from .record import Step, chosen, recorded, run
