"""Files that a release has written, which every later version must open whole and go on from.

Never rewrite one. `saved_models.py` records a new release, in a folder named after its commit.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from family_table import CASES
from saved_models import COMMANDS, NEXT, OWN, command, course, facts, go_on, lines

import ebayes as eb
from ebayes import losses, methods
from ebayes.model import Options

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAVED = Path(__file__).parent / "saved"
RELEASES = sorted(path.parent for path in SAVED.glob("*/record.json"))
FILES = [path for folder in RELEASES for path in sorted(folder.glob("*.state.json"))]
OPENERS = {"keyed": "Keyed", "classifier": "MixtureClassifier"}


def released(path):
    """The model, the rows that came next, and what the release made of them."""
    name = path.name.removesuffix(".state.json")
    record = json.loads((path.parent / "record.json").read_text())[name]
    with np.load(path.parent / "next.npz") as arrays:
        rows = {key.split("/")[1]: arrays[key] for key in arrays if key.startswith(f"{name}/")}
    record |= {"facts": rows.pop("facts"), "answers": rows.pop("answers")}
    return getattr(eb, record["kind"]).load(path, **OWN.get(name, {})), rows, record


@pytest.fixture
def closed(monkeypatch):
    """The release took its atoms as the whole truth, so only closed rules can answer as it did."""
    monkeypatch.setattr(Options, "open", False)


def assert_goes_on(path):
    model, rows, record = released(path)
    np.testing.assert_allclose(facts(model), record["facts"], rtol=1e-9)
    learner = model.shared if isinstance(model, eb.Keyed) else getattr(model, "learner", model)
    n, found, expected = learner.n, np.array(go_on(model, rows), float), record["answers"]
    assert course(model) == record["course"]
    # The saved rule must answer as it did. Later steps may fit a little differently.
    stepped = next((count for count in record["course"][0] if count > n), np.inf)
    same = np.cumsum(rows.get("w", np.ones(NEXT))) <= stepped - n
    if isinstance(model, eb.Keyed):  # each key has steps of its own
        same[20:] = False
    if getattr(model, "_by_panel", False):  # one of the release's experts is gone
        same[:] = False
    np.testing.assert_allclose(found[same], expected[same], rtol=1e-7, atol=1e-9)
    assert np.abs(found - expected).mean() <= 0.1 * expected.std()


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_file_opens_whole_and_goes_on(path, closed):
    assert_goes_on(path)


@pytest.mark.parametrize("name", ["hathaway", "poisson", "exposure", "changed-plane"])
def test_a_released_file_is_open_to_a_far_row_at_once(name):
    learner = released(SAVED / "cf9e7f6" / f"{name}.state.json")[0]
    far = np.full(learner.prior.dimension, 99_999.0).squeeze().tolist()
    action = replace(learner.rule, loss=losses.SquaredError()).predict_one(far)
    assert action == pytest.approx(far, rel=1e-3)


def test_every_family_method_and_loss_has_a_file():
    models = [released(path)[0] for path in FILES]
    options = [getattr(model, "learner", model).options for model in models]
    saved = {type(value) for each in options for _, value in each}
    saved |= {type(model.loss) for model in models if isinstance(model, eb.MixtureClassifier)}
    saved |= {type(each.loss.loss) for each in options if hasattr(each.loss, "loss")}
    public = [getattr(module, name) for module in (losses, methods) for name in module.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and not kind.__abstractmethods__}
    assert saved >= kinds | {type(case.family) for case in CASES}


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", COMMANDS)
class TestTheCommandsCheckpoint:
    """The state had the first 150 rows of a file that now has 240."""

    @pytest.fixture(autouse=True)
    def folder(self, release, tmp_path, monkeypatch):
        monkeypatch.chdir(shutil.copytree(release / "command", tmp_path, dirs_exist_ok=True))

    def test_only_the_new_rows_are_decided(self, name):
        before = Path(f"{name}.csv").read_text()
        assert command(name) == 0
        after = Path(f"{name}.csv").read_text()
        assert after.startswith(before)
        assert [line.rsplit(",", 2)[0] + "\n" for line in after.splitlines()] == lines()
        kind = {"plain": eb.Learner, "keys": eb.Keyed, "labels": eb.MixtureClassifier}[name]
        model = kind.load(f"{name}.json")
        assert getattr(model, "learner", model).n == 240

    def test_a_finished_run_is_known_for_one(self, name, capfd):
        Path("rows.csv").write_text("".join(lines()[:151]))
        assert command(name, quiet=False) == 0
        assert "Decided 0 rows" in capfd.readouterr().err

    def test_a_lost_output_is_made_again_from_the_learner_before_it(self, name, capfd):
        Path("rows.csv").write_text("".join(lines()[:151]))
        Path(f"{name}.csv").unlink()
        assert command(name, quiet=False) == 0
        assert len(Path(f"{name}.csv").read_text().splitlines()) == 151
        assert "Learnt from 150 rows in all" in capfd.readouterr().err


@pytest.mark.parametrize("path", sorted(SAVED.glob("v1/*.state.json")), ids=lambda path: path.name)
def test_a_file_from_before_the_release_opens_whole_and_goes_on(path, closed):
    queries, expected = json.loads((path.parent / "answers.json").read_text())[path.name]
    model = getattr(eb, OPENERS.get(path.name.split(".")[0], "Learner")).load(path)
    if isinstance(model, eb.Keyed):
        found = [model.predict_one(key, x) for key in ("a", "b") for x in queries]
    elif isinstance(model, eb.MixtureClassifier):
        found = [model.predict_one(dict(enumerate(x))) for x in queries]
    else:
        n, steps = model.n, len(model.steps)
        found = [n, steps, len(model.changes), *np.ravel(model.predict_many(queries))]
        assert model.pooled().summary.n == pytest.approx(n)
        model.learn_many(model.prior.sample(more := int(n) + 1, 0))
        assert model.n == pytest.approx(n + more) and len(model.steps) > steps
    assert found == pytest.approx(expected, rel=1e-9)


def test_a_released_default_method_is_todays_default():
    """Spark's `decide` passes its method at every load."""
    learner = eb.Learner.load(SAVED / "cf9e7f6/binomial.state.json", method=methods.Hathaway())
    assert learner.options.method == methods.Hathaway()
