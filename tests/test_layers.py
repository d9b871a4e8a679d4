"""Imports point down the layers of docs/architecture.md, and never in a circle."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text()
ROWS = re.findall(r"^\| (`.*?) \|", PAGE.split("## Layers")[1].split("\n## ")[0], re.MULTILINE)
DEPTH = {part: depth for depth, row in enumerate(ROWS) for part in re.findall(r"`(\w+)", row)}
EDGES = {"cli", "report", "spark"}
CORE = {"numpy", "scipy", "river", "pydantic", "pydantic_core", "narwhals", "ebayes"}


def imports():
    """(the part that imports, the dotted name that it imports), lazily or not."""
    for path in (ROOT / "ebayes").rglob("*.py"):
        names = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(names[:-1]))
                yield from ((names[1], f"{module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((names[1], alias.name) for alias in node.names)


def uses():
    found = {part: set() for part in DEPTH}
    for part, name in imports():
        if name.startswith("ebayes.") and part not in ("__init__", "__main__"):
            found[part] |= {name.split(".")[1]} - {part}
    return found


def test_every_part_has_its_layer():
    parts = {path.stem for path in (ROOT / "ebayes").iterdir() if path.name[0] != "_"} - {"py"}
    assert parts == set(DEPTH)


def test_imports_point_down_and_never_in_a_circle():
    found = uses()
    assert [(a, b) for a in found for b in found[a] if DEPTH[b] < DEPTH[a]] == []
    assert len(list(TopologicalSorter(found).static_order())) == len(DEPTH)


def test_only_the_edges_import_an_extra():
    outside = {name.split(".")[0] for part, name in imports() if part not in EDGES}
    assert outside - sys.stdlib_module_names <= CORE


def test_importing_the_package_and_asking_for_help_load_no_extra():
    script = """
import pydoc, sys, ebayes
assert not {"river", "scipy.stats", "scipy.optimize"} & set(sys.modules)
assert "Learner" in pydoc.render_doc(ebayes)
assert not {"pyspark", "matplotlib", "click"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
