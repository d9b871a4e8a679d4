"""Features, units, intervals and limits in `run`, and `fit`, against the library."""

import csv
import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ebayes as eb
from ebayes import families, losses
from ebayes.cli import main
from ebayes.cli.reading import Roles, sources
from ebayes.cli.request import Request

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng, N = np.random.default_rng(0), 24
ZIP, SIZE = np.array(["02139", "10001"])[np.arange(N) % 2], rng.integers(1, 9, N) / 2
TABLE = {
    "x": rng.normal(8 * (ZIP == "10001")).round(3),
    "zip": ZIP,
    "size": np.where(np.arange(N) < 3, None, SIZE),
    "new": rng.random(N) < 0.5,
    "who": np.arange(N) % 5,
}
ROLES = "-c x --family normal-means --feature zip --feature size --feature new --unit who"
GIVEN = {"features": {name: TABLE[name] for name in ("zip", "size", "new")}, "unit": TABLE["who"]}
LOSS, CHECK = (
    losses.Threshold(4, actions=("keep", "check")),
    "threshold(4,actions=('keep','check'))",
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("rows.csv", TABLE)


def write(name, table, rows=None):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([table, *list(zip(*table.values(), strict=True))[:rows]])


def output(command, to="out.csv"):
    assert main([*command.split(), "-o", to]) == 0
    with open(to, newline="") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def refusal(command, capfd):
    capfd.readouterr()
    assert main([*command.split(), "-o", "out.csv"]) == 1
    return capfd.readouterr().err


def test_a_resumed_run_inherits_everything_and_equals_the_library(capfd, monkeypatch):
    found = eb.Discoveries(eb.Learner(families.NormalMeans(), max_unit_age=9), 0.2, null=0.5)
    expected = found.asking(
        *found.learner.reader.many(TABLE["x"], learn=True, **GIVEN),
        lambda rule, rows: (rule.actions(rows), *eb.Posterior(rule, rows).interval(0.8)),
    )
    assert found.learner.rule.regression and 0 < found.found < N
    monkeypatch.setattr(sources, "BLOCK", 150)
    write("rows.csv", TABLE, 2)  # "size" has had no value, and the next zip reads as a number
    more = "--interval 0.8 --fdr 20% --null 0.5 --max-unit-age 9"
    output(f"run rows.csv {ROLES} {more} --state s.json -q")
    write("rows.csv", TABLE)
    cells = output("run rows.csv --state s.json -q")
    assert ((cells["discovery"] == "true") == expected[0]).all()
    for name, values in zip(("lfdr", "action", "low", "high"), expected[1:], strict=True):
        np.testing.assert_allclose(cells[name].astype(float), values)
    assert main(["show", "s.json"]) == 0
    said = capfd.readouterr().out
    for part in f"{found.found} of {N} rows", "5 units", "for '02139'", "size (numbers)":
        assert part in said
    for option, made in {
        "--fdr 0.1": "with --fdr 0.2",
        "--feature zip": "with the features 'zip', 'size', 'new'",
        "--feature zip --feature new --category size": "with --feature size",
        "--max-units 20": "with --max-units 2000000",
    }.items():
        assert f"made {made}, which" in refusal(f"run rows.csv --state s.json {option}", capfd)
    write("rows.csv", {name: [*values, values[-1]] for name, values in TABLE.items()})
    assert "other columns" in refusal("run rows.csv --state s.json --interval 0", capfd)


def test_a_budget_holds_across_runs():
    Path("job.toml").write_text(f'column = "x"\nloss = "{CHECK}"\nbudget = "check=0.25"')
    write("rows.csv", TABLE, 10)
    output("run rows.csv --config job.toml --state s.json -q")
    write("rows.csv", TABLE)
    actions = output("run rows.csv --state s.json -q")["action"]
    assert (
        actions == eb.Budget(eb.Learner(loss=LOSS), "check", 0.25).process_many(TABLE["x"])
    ).all()
    assert 0 < eb.Budget.load("s.json").taken == (actions == "check").sum() <= N / 4


def test_fit_writes_every_row_under_one_fit(capfd, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 50)
    fit = eb.fit(TABLE["x"], families.NormalMeans(), **GIVEN)
    posterior = fit.posterior()
    cells = output(f"fit rows.csv {ROLES} --fdr 0.1 --loss {CHECK} --budget check=25%")
    low, high = posterior.interval(0.9)
    figures = {"estimate": posterior.mean, "sd": posterior.sd, "low": low, "high": high}
    for name, values in (figures | {"lfsr": posterior.lfsr}).items():
        np.testing.assert_allclose(cells[name].astype(float), values)
    assert ((cells["discovery"] == "true") == posterior.discoveries(0.1)).all()
    taken, chances = cells["action"] == "check", posterior.above(4)
    assert taken.sum() == N // 4 and chances[taken].min() >= chances[~taken].max() - 1e-6
    said = capfd.readouterr().err
    assert f"BIC {fit.bic:.8g}" in said and "5 units" in said and "6 of 24 rows" in said


def test_equal_rows_get_their_own_interval_back():
    x, exposure = TABLE["who"] ** 2, 1 + TABLE["new"]
    write("counts.csv", {"x": x, "exposure": exposure})
    cells = output("fit counts.csv --exposure exposure --interval 50% -q")
    ends = eb.fit(x, families.Poisson(), exposure=exposure).posterior().interval(0.5)
    np.testing.assert_allclose(np.array([cells["low"], cells["high"]], float), ends)
    assert (cells["raw"].astype(float) == x / exposure).all() and "lfsr" not in cells


def test_every_format_gives_the_same_features():
    plain = {name: values.tolist() for name, values in TABLE.items()}
    pq.write_table(pa.table(plain), "rows.parquet")
    records = (dict(zip(plain, row, strict=True)) for row in zip(*plain.values(), strict=True))
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    text = Path("rows.csv").read_text()
    Path("commas.csv").write_text(text.replace(",", ";").replace(".", ","))
    states = set()
    for file in "rows.csv", "commas.csv", "rows.parquet", "rows.jsonl":
        options = f"{ROLES} --almost-sure --state {file}.state -q -o out.{file}"
        assert main(["run", file, *options.split()]) == 0
        states.add((learner := eb.Learner.load(f"{file}.state")).to_bytes())
    assert len(states) == 1
    assert dict(learner.reader.features) == {"zip": ("02139", "10001"), "new": None, "size": None}


@pytest.mark.parametrize("command", ["run", "fit"])
@pytest.mark.parametrize("cell", ["02139", "4+"])
@pytest.mark.parametrize("block", [8, 1000])
def test_text_among_numbers_is_refused_with_its_place(command, cell, block, capfd, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", block)
    write("bad.csv", {"x": [1, 2, 3, 4], "zip": ["NA", "10001", "10002", cell]})
    said = refusal(f"{command} bad.csv --feature zip", capfd)
    assert f"line 5, column 'zip': '{cell}'" in said and "--category" in said


def test_numbers_after_a_spoilt_first_cell_are_no_category(capfd):
    write("bad.csv", {"x": [1, 2, 3], "age": ["about 53", "", "41"]})
    said = refusal("fit bad.csv --feature age", capfd)
    assert "line 4, column 'age': '41' is a number, but the column began with 'about 53'" in said


def test_a_category_is_taken_as_written():
    write("codes.csv", {"x": [1, 2, 3], "area": ["1", "NA", ""]})
    output("run codes.csv --category area --state s.json -q")
    assert dict(eb.Learner.load("s.json").reader.features) == {"area": ("1", "NA")}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --key who --feature zip", "--feature and --key cannot go together"),
        ("run --label zip --interval 0.9", "--interval and --label cannot go together"),
        ("run --weight who --fdr 0.1", "--fdr and --weight cannot go together"),
        ("run --unit who --dependence markov", "--unit and --dependence markov cannot"),
        ("run --fdr 0.1 --budget a=0.1", "--fdr and --budget cannot go together"),
        ("run --max-units 20", "--max-units goes with --unit"),
        ("run --budget check=0.1", "a loss with listed actions"),
        (f"fit --budget look=0.1 --loss {CHECK}", "'look' is not one of the actions"),
        ("fit --null 1", "--null goes with --fdr"),
        ("fit --family poisson --fdr 0.1", "--fdr needs --null"),
        ("fit -c size --fdr 0.1", "--fdr takes one --column"),
        ("fit --key who", "fit takes no --key"),
        ("fit --family poisson", "line 2, column 'x'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_output(command, cause, capfd):
    assert cause in refusal(f"{command} rows.csv -c x", capfd)
    assert not Path("out.csv").exists()


def test_the_recipe_of_a_request_with_no_new_option_is_the_released_one():
    text = (
        "((), None, None, 'loss', Roles(columns=('x',), se=None, exposure=None, trials=None, "
        "weight=None, label=None, key=None), 'csv')"
    )
    given = "loss", Roles(columns=("x",)), "csv"
    released = hashlib.sha256(text.encode()).hexdigest()
    assert Request(file="-").recipe(*given) == released != Request(file="-").recipe(*given, 0.9)
