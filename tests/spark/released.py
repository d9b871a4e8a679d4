"""A streaming query with no input files, so that a release's checkpoint can be kept and resumed.

To record a release, run this under it:  python tests/spark/released.py tests/saved/<commit>
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from cluster import cluster
from pyspark.sql import functions as F

import ebayes as eb
from ebayes import families

ROWS = 120  # in a micro-batch


def learner():
    return eb.Learner(families.Poisson(), schedule=eb.Schedule(ratio=2))


def count(row):
    """For a number, an array or a Spark column."""
    return row * row % 7 + 12 * (row % 3 % 2)


def one_batch(spark, checkpoint):
    """The next micro-batch, decided."""
    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", ROWS).load()
    rows = rows.select(F.col("value").alias("id"))
    rows = rows.withColumns({"key": rows.id % 2, "x": count(rows.id)})
    decided, found = eb.spark.decide(rows, learner(), key="key", order_by="id"), []
    writer = decided.writeStream.foreachBatch(lambda batch, _: found.append(batch.toPandas()))
    query = writer.option("checkpointLocation", str(checkpoint)).trigger(availableNow=True).start()
    query.awaitTermination()
    return found[0].sort_values("id")


def relocate(checkpoint, old, new):
    """Spark notes where the state's schema lies."""
    for path in checkpoint.glob("state/0/_metadata/v2/[0-9]*"):
        path.write_text(path.read_text().replace(str(old), str(new)))
        path.with_name(f".{path.name}.crc").unlink(missing_ok=True)


def unpacked(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder)
    relocate(folder / "checkpoint", "{folder}", folder)
    return folder / "checkpoint"


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, cluster(scratch) as spark:
        one_batch(spark, checkpoint := Path(scratch, "checkpoint"))
        relocate(checkpoint, scratch, "{folder}")
        with tarfile.open(Path(sys.argv[1], "spark.tar.gz"), "w:gz") as archive:
            archive.add(checkpoint, "checkpoint", filter=anonymous)
