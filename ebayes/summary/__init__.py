"""What is kept of the stream, in bounded memory, behind one protocol."""

from .cells import BATCH, absorb
from .empirical import Correction, Empirical, Histogram, Summary
from .sample import Sample
