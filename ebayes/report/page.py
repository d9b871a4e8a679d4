"""One self-contained HTML page: no scripts, and nothing fetched."""

import os
import warnings
from base64 import b64encode
from collections.abc import Callable
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from ..data import brief, html_table
from ..dependence import Level
from ..keyed import Keyed
from ..model import Truth
from . import band, history, words
from .actions import decisions
from .canvas import SIZE
from .course import series
from .estimates import shrinkage
from .kinds import Labelled, Whole, scene_of
from .mixture import fit
from .scene import Columns, Scene

LISTED, DRAWN = 200, 6  # keys, the largest first
# The browser draws the text, in whatever script it is written.
SVG = {"svg.fonttype": "none", "svg.hashsalt": "ebayes", "font.size": 11}
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; margin: 2rem auto;
       max-width: 72rem; padding: 0 1rem; overflow-wrap: anywhere }
p { max-width: 48rem }
.warning { border-left: 4px solid #b2182b; background: #fbeeee; padding: .6rem 1rem }
.pictures { display: grid; gap: 1.5rem 2rem; margin: 1.5rem 0;
            grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
figure { margin: 0 } img { width: 100% }
figcaption { font-size: .875rem; color: #555 }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
caption { text-align: left; font-weight: bold; white-space: nowrap }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #ddd; text-align: right }
summary { cursor: pointer }
"""
EFFECTS = (
    "“mean” is that of a row which is average in all else. “shift” is how far the value moves the "
    "row's prior, in logs for a rate and log odds for a probability, and “se” is its standard "
    "error. “spread” multiplies the prior's width."
)
PICTURES: dict[Callable[..., Any], str] = {
    series: "The rows in their order, and what those before each one said of it.",
    fit: "The rows, and the groups that explain them. Numbers are the atoms' ids.",
    shrinkage: "What each row says by itself, and its estimate given what the others say.",
    decisions: "What the rule in force does with each row.",
    band.cdf: "A fit is accepted if its cdf stays in the band around that of the rows.",
    band.gap: "The same, less the empirical cdf. The band narrows as rows come in.",
    history.regret: "What each rule lost beyond the best one, judged by what is known now.",
    history.atoms: "Where each step put the groups. Area shows weight; grey atoms are gone.",
}


def write(
    learner: Any,
    path: str | os.PathLike[str],
    columns: Columns = None,
    title: str | None = None,
    *,
    truth: Truth = None,
) -> None:
    """Write the page of a Learner, a Fit, a Discoveries, a Budget, a river estimator or a Keyed.

    `columns` names the columns. With `truth`, a Learner's regret is exact.
    """
    text = html(learner, columns, title, truth=truth)
    Path(path).write_bytes(text.encode(errors="replace"))


def html(
    learner: Any, columns: Columns = None, title: str | None = None, *, truth: Truth = None
) -> str:
    """The page as a string."""
    heading = escape("What was learnt" if title is None else title)
    if isinstance(learner, Keyed):
        body = _keys(learner, columns)
    else:
        body = _section(scene_of(learner, columns, truth))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{heading}</title><style>{STYLE}</style></head>\n"
        f"<body><h1>{heading}</h1>\n{body}\n</body></html>\n"
    )


def _section(scene: Scene) -> str:
    parts = _paragraphs(words.of_fit(scene) if isinstance(scene, Whole) else words.summary(scene))
    if warning := words.warning(scene):
        parts.insert(1, f'<p class="warning">{escape(warning)}</p>')
    parts.append(_pictures(scene, _suited(scene)))
    parts += _effects(scene)
    if scene.steps or (isinstance(scene, Whole) and scene.rule.regression is None):
        pooled = ", of all the rows together" * (scene.rule.regression is not None)
        parts.append(_table(f"Atoms{pooled}", _atoms(scene)))
    if scene.steps:
        steps = _table("Steps", scene.learner.table())
        parts.append(f"<details><summary>Every step</summary>{steps}</details>")
    return "\n".join(parts)


def _suited(scene: Scene) -> list[Any]:
    if isinstance(scene, Whole):  # the mixture is drawn only if the estimates come from it
        return [shrinkage] + [fit] * (scene.rule.regression is None)
    if not scene.steps:
        return [fit]
    left_out: list[Any] = [series] * (scene.rule.dependence is None)
    left_out += [band.cdf, band.gap] * isinstance(scene.rule.dependence, Level)
    left_out += [history.regret, shrinkage] * isinstance(scene, Labelled)
    return [picture for picture in PICTURES if picture not in left_out]


def _effects(scene: Scene) -> list[str]:
    records = []
    for effect in scene.effects:
        record = {"feature": effect["feature"], "value": "no effect found"}
        if effect["mean"] is not None:
            figures = {name: effect[name] for name in ("mean", "shift", "se", "spread")}
            record["value"] = "(missing)" if effect["value"] is None else effect["value"]
            record |= {
                name: brief(np.array(v)) if np.ndim(v) else "" if v is None else f"{v:.4g}"
                for name, v in figures.items()
            }
        elif effect["used"]:
            record["value"] = "used"
        records.append(record)
    explained = _paragraphs([EFFECTS] * any("mean" in record for record in records))
    return [_table("Effects", records), *explained] if records else []


def _keys(keyed: Keyed, columns: Columns) -> str:
    records = _ranked(keyed)
    parts = _paragraphs(words.of_keys(keyed, records))
    if not records:
        return parts[0]
    shared = scene_of(keyed.shared, columns)
    parts += [
        "<h2>What the keys have in common</h2>",
        "<p>One fit to the first rows of every key. New keys start from it if keys are alike.</p>",
        _pictures(shared, [fit, decisions]),
    ]
    grown = [record for record in records if "groups" in record]
    for record in grown[:DRAWN]:
        scene = scene_of(keyed[record["key"]], columns)
        parts.append(f"<h2>Key “{escape(str(record['key']))}”</h2>")
        parts += _paragraphs(words.summary(scene))
        parts.append(_pictures(scene, [series if scene.rule.dependence else fit, history.regret]))
    caption = "Keys" if len(records) <= LISTED else f"The {LISTED} largest keys"
    return "\n".join([*parts, _table(caption, records[:LISTED])])


def _ranked(keyed: Keyed) -> list[dict[str, Any]]:
    """One record a key. Only a key with a learner of its own is tested for misfit and change."""
    records = []
    for head in sorted(keyed.table(), key=lambda head: -head["n"]):
        record = {"key": head["key"], "rows": head["n"]}
        if not head["young"] and (learner := keyed[head["key"]]).steps:
            step, changes = learner.steps[-1], len(learner.changes)
            record |= {"groups": step.order, "misfit": step.misfit, "changes": changes}
        records.append(record)
    return records


def _paragraphs(lines: list[str]) -> list[str]:
    return [f"<p>{escape(line)}</p>" for line in lines]


def _pictures(scene: Scene, pictures: list[Callable[..., Any]]) -> str:
    figures = (_figure(scene, picture) for picture in pictures if scene.summary is not None)
    return f'<div class="pictures">{"".join(figures)}</div>'


def _atoms(scene: Scene) -> list[dict[str, Any]]:
    """The heaviest first, with a column of the table for each column of the rows."""
    assert scene.best is not None
    records = []
    for atom in sorted(scene.best.table(), key=lambda atom: -atom["weight"]):
        record = {}
        for field, value in atom.items():
            if field == "cov":
                field, value = "sd", np.sqrt(np.diagonal(value))
            if np.shape(value) == (len(scene.names),):
                named = zip(scene.names, value, strict=True)
                record.update({f"{field} of {name}": part for name, part in named})
            else:
                record[field] = value
        if isinstance(scene, Labelled):
            shares = scene.model.shares.get(atom["id"], {})
            record.update({f"share of “{label}”": share for label, share in shares.items()})
        records.append(record)
    return records


def _table(caption: str, records: list[dict[str, Any]]) -> str:
    return f'<div class="table">{html_table(caption, records)}</div>'


def _figure(scene: Scene, picture: Callable[..., Any]) -> str:
    file, caption = BytesIO(), escape(PICTURES[picture])
    with style.context(["default", SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=SIZE, layout="constrained")
        title = picture(scene, figure.add_subplot()).get_title("left")
        figure.savefig(file, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + b64encode(file.getvalue()).decode()
    return (
        f'<figure><img alt="{escape(title)}" src="{source}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
