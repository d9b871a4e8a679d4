"""What the page says of many keys."""

from typing import Any

from ..keyed import Keyed
from .words import counted, listed

LISTED, DRAWN = 200, 6  # keys, the largest first


def ranked(keyed: Keyed) -> list[dict[str, Any]]:
    """One record a key. Only a key with a learner of its own is tested for misfit and change."""
    records = []
    for head in sorted(keyed.table(), key=lambda head: -head["n"]):
        record = {"key": head["key"], "rows": head["n"]}
        if not head["young"] and (learner := keyed[head["key"]]).steps:
            step, changes = learner.steps[-1], len(learner.changes)
            record |= {"groups": step.order, "misfit": step.misfit, "changes": changes}
        records.append(record)
    return records


def summary(keyed: Keyed, records: list[dict[str, Any]]) -> list[str]:
    seen = f"The learners have seen {counted(keyed.n, 'row')} under {counted(len(keyed), 'key')}."
    if keyed.skipped:
        seen += f" They skipped {counted(keyed.skipped, 'row')} with no value."
    lines = [seen]
    for field, what in (
        ("misfit", "No mixture of the family fits"),
        ("changes", "A change came in"),
    ):
        if found := [f"“{record['key']}”" for record in records if record.get(field)]:
            lines.append(f"{what} the rows of {counted(len(found), 'key')}: {listed(found)}.")
    return lines
