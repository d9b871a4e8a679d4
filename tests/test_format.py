"""The saved format moves by migrations, and owes nothing to class names or tuning constants."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mixtures import APART, QUICK
from test_saved import FILES, released

import ebayes as eb
from ebayes import families
from ebayes.data import Settings
from ebayes.state import files, tags

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROOT = Path(__file__).parent.parent
# What a later release may well do to the source.
EDITS = {
    r"\bKMeansEM\b": "Renamed",
    r"\bCusum\b": "RenamedToo",
    r"(?m)^SHIFTS, FINE_SHIFT = \(": "SHIFTS, FINE_SHIFT = (0.07, ",
    r"(?m)^SCALES = \(0.2, ": "SCALES = (",
    r"np.arange\(-4.25, 4.5, 0.5\)": "np.arange(-4.75, 5, 0.5)",
    r"(?m)^BANDS, OCTAVES = 8, 5": "BANDS, OCTAVES = 6, 4",
    r"(?m)^BATCH = 2048": "BATCH = 64",
    r"(?m)^WINDOW = 1024": "WINDOW = 2048",
    r"(?m)^MOST_ROWS = 128": "MOST_ROWS = 12",
    r"(?m)^REMEMBERED = 512": "REMEMBERED = 100",
    r"(?m)^    known: .* = 1.0  # the se.*": "\\g<0>\n    features: Array | None = None",
    r"(?m)^HEAD = 100": "HEAD = 70",
}
LATER = """
import os, shutil, sys, warnings
import numpy as np
from saved_models import command, course, facts, go_on
from test_saved import FILES, RELEASES, eb, released

warnings.simplefilter("ignore")
eb.model.Options.open = False  # as in the release
assert eb.__file__.startswith(os.getcwd())
for path in FILES:
    model, rows, record = released(path)
    if not isinstance(model, eb.Keyed):  # whose keys may have grown up
        np.testing.assert_allclose(facts(model), record["facts"], rtol=1e-9)
    answers = np.array(go_on(model, rows), float)
    assert np.abs(answers - record["answers"]).mean() <= 0.1 * record["answers"].std(), path
    assert course(model)[1] == record["course"][1], path
os.chdir(shutil.copytree(RELEASES[0] / "command", "command"))
assert command("plain") == 0 and eb.Learner.load("plain.json").n == 240
"""


def test_released_files_outlast_new_names_and_new_constants(tmp_path):
    shutil.copytree(ROOT / "ebayes", tmp_path / "ebayes", ignore=lambda *_: ["__pycache__"])
    made = set()
    for path in tmp_path.rglob("*.py"):
        text = path.read_text()
        for old, new in EDITS.items():
            text, count = re.subn(old, new, text)
            made |= {old} if count else set()
        path.write_text(text)
    assert made == set(EDITS)
    script = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n{LATER}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_migrated_state_is_saved_again_without_loss(path):
    model = released(path)[0]
    own = {name: value for name, value in getattr(model, "options", ()) if name in path.name}
    own |= {"schedule": model.schedule} if "own-delta" in path.name else {}
    again = type(model).from_bytes(model.to_bytes(), **(own if "own-" in path.name else {}))
    assert again.to_bytes() == model.to_bytes()
    assert json.loads(model.to_bytes())["version"] == files.VERSION


def test_every_built_in_setting_has_a_tag():
    def kinds(base):
        for kind in base.__subclasses__():
            yield from (kind, *kinds(kind))

    bases = families.Family, eb.losses.Loss, eb.methods.Method, eb.Schedule, eb.drift.TwoSample
    ours = {kind for kind in kinds(Settings) if kind.__module__.startswith("ebayes.")}
    assert {k for k in ours if issubclass(k, bases) and not k.__abstractmethods__} <= set(tags.TAGS)


def young():
    learner = eb.Learner(schedule=QUICK)
    learner.learn_many(APART.sample(40, 0))
    return learner


def rewritten(data, change):
    """With a checksum that matches."""
    envelope = files.Envelope.from_bytes(data)
    change(envelope.state)
    return envelope.to_bytes()


def test_a_further_format_extends_the_chain(monkeypatch):
    def from_2(format, state, note):
        return state | {"skipped": state["skipped"] + 7}, note

    today = young().to_bytes()
    monkeypatch.setattr(files, "MIGRATIONS", (*files.MIGRATIONS, from_2))
    monkeypatch.setattr(files, "VERSION", files.VERSION + 1)
    first = next(path for path in FILES if path.name == "normal.state.json")
    assert eb.Learner.load(first).skipped == eb.Learner.from_bytes(today).skipped == 7
    assert eb.Learner.from_bytes(young().to_bytes()).skipped == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["options"]["loss"].update(kind="NewLoss"),
        lambda state: state["options"]["schedule"].update(new_setting=1),
        lambda state: state["options"].update(new_option=1),
        lambda state: state["model"].update(new_field=1),
        lambda state: state.update(new_part=1),
        lambda state: state["options"]["schedule"].update(bound="new"),
        lambda state: state["model"].update(since={"new_form": 1}),
    ],
)
def test_what_a_newer_release_added_is_not_called_damage(change):
    with pytest.raises(eb.StateError, match="newer release") as caught:
        eb.Learner.from_bytes(rewritten(young().to_bytes(), change))
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.pop("options"),
        lambda state: state.pop("model"),
        lambda state: state["model"].pop("rule"),
        lambda state: state["model"]["summary"].update(table={"array": "7x9:AAAA"}),
        lambda state: state["options"]["schedule"].update(ratio=-1),
    ],
)
def test_a_state_that_cannot_be_read_gets_a_state_error(change):
    with pytest.raises(eb.StateError):
        eb.Learner.from_bytes(rewritten(young().to_bytes(), change))


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (eb.Keyed(), lambda state: state.update(new_part=1)),
        (eb.MixtureClusterer(), lambda state: state.update(new_part=1)),
        (eb.MixtureClusterer(), lambda state: state["arguments"].update(new_option=None)),
    ],
)
def test_the_other_kinds_of_file_know_a_newer_release_too(model, change):
    with pytest.raises(eb.StateError, match="newer release"):
        model.from_bytes(rewritten(model.to_bytes(), change))


def test_keys_that_started_from_the_shared_prior_open_with_the_users_family():
    class Own(families.NormalMeans):
        pass

    keyed, rng = eb.Keyed(eb.Learner(Own(), schedule=QUICK)), np.random.default_rng(0)
    keyed.learn_many(
        np.append(np.arange(900) % 60, [0] * 150), rng.normal(rng.choice([0, 5], 1050))
    )
    assert keyed[0].options.method.start is not None
    assert eb.Keyed.from_bytes(keyed.to_bytes(), family=Own()).prior(0) == keyed.prior(0)
