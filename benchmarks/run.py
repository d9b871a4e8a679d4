"""Every benchmark, each on one thread: python benchmarks/run.py [NAME ...]"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SCRIPTS = [
    "scoreboard/regret",
    "scoreboard/regimes",
    "scoreboard/series",
    "scoreboard/shrinkage",
    "scoreboard/speed",
    "scoreboard/few_labels",
    "decisions",
    "costs",
    "families",
    "papers",
    "change",
    "dependence",
    "dependence_speed",
    "surprises",
    "no_floor",
    "columns",
    "small_tables",
    "regret_bound",
    "calibration",
    "few_labels",
    "command_line",
    "keyed",
    "features",
    "one_case",
    "limits",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or SCRIPTS:
        print(f"\n== {name}", flush=True)
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, HERE / f"{name}.py"], env=environment, check=False)
