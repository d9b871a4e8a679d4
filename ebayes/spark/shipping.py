"""Giving the executors the driver's own ebayes."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from pyspark import SparkContext

from ..learner import Learner


@cache
def ship(context: SparkContext) -> None:
    """Once a context. The executors still need numpy, scipy, river, pydantic, pandas and Arrow."""
    package, folder = Path(__file__).parents[1], tempfile.mkdtemp(prefix="ebayes-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, "ebayes.zip")
    with ZipFile(path, "w") as archive:
        for source in package.rglob("*.py"):
            archive.write(source, source.relative_to(package.parent))
    context.addPyFile(str(path))


def own_code(learner: Learner) -> dict[str, object]:
    """What a saved state may leave out. It travels with the job, and is given at each load."""
    names = "family", "loss", "schedule", "method", "detector"
    return {name: getattr(learner.options, name) for name in names}
