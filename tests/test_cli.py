"""The commands give what the library gives."""

import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ebayes as eb
from ebayes import cli, families, losses
from ebayes.cli import main, specs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
GROUP = rng.integers(2, size=60)
TABLE = {
    "x": rng.normal(5 * GROUP),
    "y": rng.normal(-3 * GROUP),
    "count": rng.poisson(1 + 5 * GROUP).clip(0, 10),
    "size": rng.integers(10, 13, 60),
    "site": np.array(["north", "south", "NA"])[np.arange(60) % 3],
    "kind": np.where(np.arange(60) % 4, "", np.array(["good", "faulty"])[GROUP]),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write("rows.csv", TABLE)


def write(name, table):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])


def decided(*options, file="rows.csv"):
    assert main(["run", file, "-o", "out.csv", *options]) == 0
    with open("out.csv", newline="") as output:
        names, *rows = csv.reader(output)
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def test_each_row_is_decided_by_the_rows_above_it():
    write("one.csv", {"site": TABLE["site"], "x": TABLE["x"]})
    output, learner = decided("-q", file="one.csv"), eb.Learner()
    assert list(output) == ["site", "x", "action", "expected_loss"]
    for x, action, loss in zip(TABLE["x"], output["action"], output["expected_loss"], strict=True):
        (expected,) = learner.rule.expected_losses(x, [float(action)]).values()
        assert float(loss) == pytest.approx(expected, abs=1e-9)
        assert float(action) == pytest.approx(learner.process_one(x))


@pytest.mark.parametrize(
    ("options", "settings", "column", "given"),
    [
        ("--se size", {"family": families.NormalMeans()}, "x", "se"),
        ("--exposure size", {"family": families.Poisson()}, "count", "exposure"),
        ("--trials size", {"family": families.Binomial()}, "count", "trials"),
        ("--weight size --family Poisson", {"family": families.Poisson()}, "count", "w"),
        (
            "--almost-sure --no-drift --seed 3 --loss quantile(0.9)",
            {
                "schedule": eb.Schedule(almost_sure=True),
                "detector": None,
                "seed": 3,
                "loss": losses.Quantile(0.9),
            },
            "x",
            None,
        ),
    ],
)
def test_options_reach_the_learner(options, settings, column, given):
    learner = eb.Learner(**settings)
    actions = learner.process_many(TABLE[column], **({given: TABLE["size"]} if given else {}))
    output = decided("-q", "-c", column, "--state", "state.json", *options.split())
    np.testing.assert_allclose(output["action"].astype(float), actions)
    assert eb.Learner.load("state.json").options == learner.options


def test_several_columns():
    output = decided("-q", "-c", "x", "-c", "Y")
    actions = eb.Learner().process_many(np.column_stack([TABLE["x"], TABLE["y"]]))
    np.testing.assert_allclose(output["action_Y"].astype(float), actions[:, 1])


def test_a_state_saved_from_python_goes_on():
    learner = eb.Learner(families.Poisson())
    learner.learn_many([{"count": x} for x in range(8)])
    learner.save("state.json")
    output = decided("-q", "--state", "state.json")
    np.testing.assert_allclose(output["action"].astype(float), learner.process_many(TABLE["count"]))


def test_three_ways_to_write_one_loss(capfd):
    Path("costs.toml").write_text("cuts = [2]\n[costs]\npass = [0, 20]\ninspect = [1, 0]")
    Path("my_costs.py").write_text(
        "def cost(action, theta):\n"
        "    return 20 * (theta.mean > 2) if action == 'pass' else theta.mean <= 2"
    )
    common = "-q", "-c", "count", "--family", "poisson", "--loss"
    outputs = [
        decided(*common, "threshold(2, miss=20, actions=('pass', 'inspect'))"),
        decided(*common, "costs.toml", "--state", "state.json"),
        decided(*common, "my_costs:cost", "--action", "pass", "--action", "inspect"),
    ]
    assert set(outputs[0]["action"]) == {"pass", "inspect"}
    assert outputs[0]["action"].tolist() == outputs[1]["action"].tolist()
    assert outputs[0]["action"].tolist() == outputs[2]["action"].tolist()
    assert main(["run", "rows.csv", "--state", "state.json"]) == 1
    assert "pass it again, with --loss" in capfd.readouterr().err
    assert main(["show", "state.json"]) == 0
    shown = capfd.readouterr().out
    assert "Poisson atoms" in shown and "give your --loss again" in shown


def test_specs():
    assert specs.family("normal-means(se=5e-1)") == families.NormalMeans(se=0.5)
    assert specs.family("product(normal, poisson)") == families.Product(
        families.Normal(), families.Poisson()
    )
    assert specs.loss("squared-error(sd)") == losses.SquaredError("sd")
    assert specs.loss("threshold(-1, actions=('a-b', 'c'))").actions == ("a-b", "c")


def test_keys_and_labels():
    output = decided("-q", "-c", "x", "--key", "site", "--state", "keyed.json")
    actions = eb.Keyed(eb.Learner()).process_many(TABLE["site"].tolist(), TABLE["x"])
    np.testing.assert_allclose(output["action"].astype(float), actions)
    assert set(eb.Keyed.load("keyed.json")) == {"north", "south", "NA"}
    output = decided("-q", "-c", "x", "--label", "kind", "--state", "labelled.json")
    assert np.mean(output["action"][30:] == np.array(["good", "faulty"])[GROUP[30:]]) > 0.85
    assert eb.MixtureClassifier.load("labelled.json").predict_one({"x": 5.0}) == "faulty"


@pytest.mark.parametrize("option", ["--key=site", "--label=kind"])
def test_keys_and_labels_resume(option, capfd):
    whole = decided("-q", "-c", "x", option)
    write("part.csv", {name: values[:25] for name, values in TABLE.items()})
    Path("out.csv").unlink()
    decided("-q", "-c", "x", option, "--state", "state.json", file="part.csv")
    write("part.csv", TABLE)
    parts = decided("-q", "--state", "state.json", file="part.csv")
    np.testing.assert_allclose(*(o["expected_loss"][1:].astype(float) for o in (whole, parts)))
    assert main(["show", "state.json", "--report", "page.html"]) == 0
    assert "60 rows" in capfd.readouterr().out and "<html" in Path("page.html").read_text()


@pytest.mark.parametrize("gap", [0, 25])
def test_a_classifier_resumes_with_each_column_in_its_place(gap):
    table = TABLE | {"x": np.where(np.arange(60) < gap, np.nan, TABLE["x"])}
    options = "-q", "-c", "y", "-c", "x", "--label", "kind"
    write("whole.csv", table)
    decided(*options, "--state", "whole.json", file="whole.csv")
    whole = Path("out.csv").read_text()
    Path("out.csv").unlink()
    for rows in 25, 60:
        write("part.csv", {name: values[:rows] for name, values in table.items()})
        decided(*options, "--state", "state.json", file="part.csv")
    assert Path("out.csv").read_text() == whole


def test_a_classifier_names_its_columns_in_its_own_order(capfd, monkeypatch):
    named = []
    monkeypatch.setattr("ebayes.report.write", lambda *_, columns, title: named.extend(columns))
    decided("-c", "y", "-c", "x", "--label", "kind", "--state", "state.json", "--report", "r.html")
    means = eb.MixtureClassifier.load("state.json").learner.summary.points().x.mean(axis=0)
    np.testing.assert_allclose(means, [TABLE[name].mean() for name in named], atol=0.01)
    assert f"columns are {named[0]!r}, {named[1]!r}, in that order" in capfd.readouterr().err
    write("other.csv", {"v": TABLE["y"], "u": TABLE["x"], "kind": TABLE["kind"]})
    assert main(["run", "other.csv", "-c", "v", "-c", "u", "--state", "state.json"]) == 1
    assert "knows its columns by name" in capfd.readouterr().err


def test_a_cost_table_for_labels():
    Path("costs.toml").write_text(
        "[costs]\npass = {good = 0, faulty = 1e6}\n'=inspect' = {good = 1, faulty = 0}"
    )
    output = decided("-q", "-c", "x", "--label", "kind", "--loss", "costs.toml")
    assert set(output["action"][30:]) == {"'=inspect"}  # and no spreadsheet runs it


def test_config_gives_defaults():
    Path("job").mkdir()
    Path("job/run.toml").write_text(
        'column = "count"\nfamily = "poisson"\nno-drift = true\nseed = 1\nstate = "state.json"'
    )
    decided("-q", "--config", "job/run.toml", "--seed", "2")
    options = eb.Learner.load("job/state.json").options
    assert (options.family, options.detector, options.seed) == (families.Poisson(), None, 2)


def test_the_summary_of_a_sorted_file(capfd):
    counts = np.random.default_rng(1).poisson(np.repeat([1, 30], 1200)).astype(str)
    write("sorted.csv", {"count": ["NA", *counts]})
    decided("--family", "poisson", file="sorted.csv")
    text = capfd.readouterr().err
    assert "Learnt from 2,400 rows in all; 1 skipped" in text and "Bayes risk" in text
    assert "looks sorted" in text and "Prior of 2" in text.partition("pooled fit")[2]


def test_the_summary_tells_of_a_misfit(capfd):
    write("even.csv", {"count": [4, 5] * 400})
    decided("--family", "poisson", file="even.csv")
    assert "Misfit: no mixture of Poisson" in capfd.readouterr().err


def test_a_report_names_the_column_as_text():
    write("odd.csv", {"<b>count": TABLE["count"]})
    decided("-q", "--family", "poisson", "--report", "page.html", file="odd.csv")
    page = Path("page.html").read_text()
    assert "&lt;b&gt;count" in page and "<b>count" not in page


def test_a_header_alone_and_standard_output(capfd):
    Path("none.csv").write_text("id,x\n")
    assert main(["run", "none.csv", "-c", "x"]) == 0
    assert capfd.readouterr().out == "id,x,action,expected_loss\n"
    Path("empty.csv").write_text("x,y\n,\n")
    assert main(["run", "empty.csv", "-c", "x", "-c", "y"]) == 0
    assert capfd.readouterr().out.startswith("x,y,action_x,action_y,expected_loss\n,,,,")
    Path("rows.jsonl").write_text('{"x": 2}\n')
    assert main(["run", "rows.jsonl", "--loss", "threshold(1)"]) == 0
    assert json.loads(capfd.readouterr().out) == {"x": 2, "action": 1, "expected_loss": 0}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run absent.csv", "absent.csv: No such file"),
        ("run *.csv", "*.csv: No such file"),
        ("run rows.csv", "choose with --column"),
        ("run rows.csv -c z", "no column 'z'"),
        ("run rows.csv -c x --se x", "'x' is given twice"),
        ("run rows.csv -c x --colour", "No such option"),
        ("run rows.csv -c x --family gauss", "choose from"),
        ("run rows.csv -c x --family print(1)", "is not a family"),
        ("run rows.csv -c x --family normal --se size", "takes no --se"),
        ("run rows.csv -c x -c y --family poisson", "takes 1 --column"),
        ("run rows.csv -c count --family binomial", "needs --trials"),
        ("run rows.csv -c count --weight y", "column 'y': its weight must be"),
        ("run rows.csv -c x --loss quantile", "missing 1 required"),
        ("run rows.csv -c x --loss quantile(2)", "less than 1"),
        ("run rows.csv -c x --loss nowhere:cost", "cannot import nowhere:cost"),
        ("run rows.csv -c x --loss math:hypot", "needs either --action"),
        ("run rows.csv -c x --loss math:hypot --action a", "the loss failed for action 'a'"),
        ("run rows.csv -c x --key site --label kind", "--key and --label"),
        ("run rows.csv -c x -o nowhere/out.csv", "does not exist"),
        ("run rows.csv --config rows.csv", "is not TOML"),
        ("run rows.csv --format parquet", "rows.csv: Parquet magic bytes"),
        ("run rows.csv -c x -o out.xlsx", "not among the formats"),
        ("show rows.csv", "is not JSON"),
    ],
)
def test_errors_are_one_line(capfd, arguments, cause):
    assert main(arguments.split()) in (1, 2)
    output, error = capfd.readouterr()
    assert error.startswith("ebayes: ") and error.count("\n") == 1 and cause in error
    assert not output


def test_schedule(capfd):
    assert main(["schedule", "--stages", "5"]) == 0
    names, *rows = map(str.split, capfd.readouterr().out.splitlines())
    assert names == ["j", "delta", "N", "M"] and len(rows) == 5
    for j, delta, n, _ in np.array(rows, float):
        assert n == pytest.approx(2 * math.log(2 * j) / delta**2, rel=1e-4)


def test_demo():
    environment = {**os.environ, "PYTHONPATH": str(Path(eb.__file__).parent.parent)}
    text = subprocess.check_output([sys.executable, "-m", "ebayes", "demo"], env=environment)
    claims, policies, ours, robbins = text.decode().partition("Robbins\n")[2].split()[:4]
    assert (claims, policies, robbins) == ("0", "7,840", "0.168")  # as published
    assert float(ours) == pytest.approx(0.168, abs=0.01)


def test_without_the_extra(monkeypatch, capfd):
    monkeypatch.setattr(cli, "find_spec", lambda name: None)
    assert main(["demo"]) == 1 and "pip install 'ebayes[cli]'" in capfd.readouterr().err
