"""The command reads files as people save them, or says why it cannot."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebayes.cli import main
from ebayes.cli.reading import Columns, Dialect, Roles, Source, sources
from ebayes.cli.reading.cells import numbers
from ebayes.decision.reader import BadRow

X = [1.5, -0.25, 1200.0, np.nan, 3.125]
CLEAN = "id,x\na,1.5\nb,-0.25\nc,1200\nd,\ne,3.125\n"
SEMI = CLEAN.replace(",", ";").replace(".", ",")
BARE = "1.5\n-0.25\n1200\nNA\n3.125\n"


def read(path, columns=(), **dialect):
    with path.open("rb") as file:
        source = Source(file, str(path), Dialect(**dialect))
        batches = list(filter(None, source.batches()))
        found = Columns(source, batches[0], Roles(columns=columns))
        return np.concatenate([found.read(batch).x[0] for batch in batches]), batches


def saved(tmp_path, content, name="rows.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMI,
    "semicolons alone": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMI.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + BARE,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "title": "Readings, March 2024\n\n" + CLEAN,
    "close title": "Readings\n" + SEMI,
    "padded title": "Readings,\n,\n" + CLEAN,
    "title over one column": "Readings\n\nx\n" + BARE,
    "comments over one column": "# Readings\n# March\nx\n" + BARE.replace("NA", '""\n  '),
    "separator line": "sep=;\n" + SEMI,
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "quoted decimal commas": "".join(line.replace(";", ',"') + '"\n' for line in SEMI.split()),
    "a comma in a name": SEMI.replace("id;x", "id;x, in mm"),
    "a semicolon in a cell": CLEAN.replace("a,", "a;b,"),
    "semicolons in every cell": "x,at\n1.5,a;b\n-0.25,c;1\n1200,c;2\n,c;3\n3.125,c;4\n",
    "a newline in a cell": CLEAN.replace("a,", '"a\n7",'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "thousands with a gap": SEMI.replace("1200", "1\u00a0200"),
    "minus sign": CLEAN.replace("-", "−"),
    "not available": CLEAN.replace("\nd,", "\nd,#N/A"),
    "dates": CLEAN.replace("a,", "01.02.2024,").replace("b,", "2024-02-02,"),
    "no header": BARE,
    "no header, with names": CLEAN.partition("\n")[2],
    "no header, with semicolons": SEMI.partition("\n")[2],
    "JSON Lines": '{"x": 1.5}\n{"X": -0.25}\n\n{"x": 1200}\n{"x": null}\n{"x": "3.125"}\n',
}


@pytest.mark.parametrize("form", SAME)
def test_forms_read_alike(tmp_path, form):
    columns = ("x",) if form == "JSON Lines" else ()
    np.testing.assert_array_equal(read(saved(tmp_path, SAME[form], "rows"), columns)[0], X)


@pytest.mark.parametrize(
    ("content", "name", "dialect"),
    [
        (gzip.compress(CLEAN.encode()), "rows.csv.gz", {}),
        (CLEAN.encode("utf-16"), "rows.csv", {"encoding": "utf-16"}),
        ("x\n" + BARE.replace(".", ","), "rows.csv", {"decimal": ","}),
        (BARE.replace(".", ","), "rows.csv", {"decimal": ","}),
        (SAME["tabs and decimal commas"], "rows.csv", {"decimal": ","}),
        (SAME["quoted decimal commas"], "rows.csv", {"decimal": ","}),
        (SEMI.replace("1200", "1.200"), "rows.csv", {"decimal": ","}),
        ("Station,12\n" + CLEAN, "rows.csv", {"skip": 1}),
        (CLEAN.replace("id,x", "id,2024"), "rows.csv", {"header": True}),
        (CLEAN.replace(",", ":"), "rows.csv", {"delimiter": ":"}),
        (CLEAN + "Total,1204.375\n", "rows.csv", {"totals": "drop"}),
        (CLEAN.replace("c,", "total,"), "rows.csv", {"totals": "keep"}),
        (CLEAN, "it's a [file]*?.csv", {}),
    ],
)
def test_options_settle_what_is_unclear(tmp_path, content, name, dialect):
    np.testing.assert_array_equal(read(saved(tmp_path, content, name), **dialect)[0], X)


def test_names_ignore_case_and_spaces(tmp_path):
    path = saved(tmp_path, "n, Flow  Rate \n7,1.5\n")
    assert read(path, ("flow_rate",))[0] == [1.5]


def test_missing_first_rows_are_not_the_header(tmp_path):
    for content in "id,x\na,\nb,NA\nc,1.5\n", "x\nNA\nNA\n1.5\n", "NA\nNA\n1.5\n":
        np.testing.assert_array_equal(read(saved(tmp_path, content))[0], [np.nan, np.nan, 1.5])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (CLEAN.replace("1200", "oops"), "line 4, column 'x': 'oops' is not a number"),
        ('id,x\n\n"a\nb",1.5\n\nc,oops\n', "line 6, column 'x'"),
        ("x\noops\n1.5\n", "line 2, column 'x'"),
        (BARE + "oops\n", "line 6, column 'column1'"),
        (CLEAN + CLEAN, "line 7, column 'x'"),
        ("x\n1.5\n2\ninf\n", "line 4, column 'x': inf is not finite"),
        (CLEAN.replace("1200", "1e200"), "line 4, column 'x': 1e+200 is too large"),
        (CLEAN.replace("1200", "1_200"), "'1_200' is not a number"),
        (CLEAN.replace("1200", "12%"), "'12%' is not a number"),
        (CLEAN.replace("1200", '"1,200"'), "give --decimal"),
        (CLEAN.replace("1200", "1,200"), "line 4 has 3 cells, where the table has 2"),
        (CLEAN.replace("a,1.5", "a,1,5"), "line 2 has 3 cells"),
        (CLEAN.replace("\nd,", "\nd"), "line 5 has 1 cell,"),
        (SEMI.replace("1200", "1.200"), "line 4, column 'x': it is unclear"),
        ("id;x\na;1,200\nb;3\n", "line 2, column 'x': it is unclear"),
        ("id;x\na;1.200\nb;3\n", "line 2, column 'x': it is unclear"),
        (CLEAN + "Total,1204.375\n", "line 7 looks like totals"),
        ("x\n1,5\n2,25\n", "give --decimal ,"),
        (CLEAN.replace("c,", '"c"c,'), "line 4 has a quote out of place"),
        (CLEAN.replace("id,x", "id,2024"), "give --header or --no-header"),
        ("Station,12\n" + CLEAN, "or --skip"),
        ("1,5\n2,25\n", "give --decimal ,"),
        ("0\n1.5\n2.5\n", "give --header or --no-header"),
        ("n,price\n1,$1.50\n2,$2.50\n", "several columns may hold numbers, 'n', 'price'"),
        ("x,x\n1.5,a\n", "2 columns are named 'x'"),
        ("a,b\nc,d\n", "no column of numbers"),
        (CLEAN.replace("c,", "é,").encode("cp1252"), "line 4 is not utf-8 text: give --encoding"),
        ('{"x": 1.5}\n{"x": 2\n', "line 2 is not JSON"),
        ('{"x": 1.5}\n[2]\n', "line 2 is not a JSON object"),
        ('{"x": 1.5}\n{"x": true}\n', "line 2, column 'x': 'true' is not a number"),
    ],
)
def test_refusals_name_the_cause_and_touch_nothing(tmp_path, capfd, content, cause):
    output, state = saved(tmp_path, "earlier work", "out"), tmp_path / "state.json"
    path = saved(tmp_path, content, "rows")
    assert main(["run", str(path), "-o", str(output), "--state", str(state)]) == 1
    error = capfd.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert output.read_text() == "earlier work" and not state.exists()


def test_a_quote_that_is_never_closed(tmp_path):
    with pytest.raises(ValueError, match="line 4 opens a quote"):
        read(saved(tmp_path, CLEAN.replace("c,", '"c,')))


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.text(' ,;"\n\r\té1a', max_size=6), min_size=1, max_size=8),
    st.integers(1, 40),
)
def test_any_cut_into_blocks_keeps_each_row_whole(tmp_path_factory, notes, block):
    texts = []
    for i, note in enumerate(["first", *notes]):
        csv.writer(text := io.StringIO()).writerow([note, i + 0.5])
        texts.append(text.getvalue()[:-2])
    path = saved(tmp_path_factory.mktemp("cut"), "\r\n".join(["note,x", *texts]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK", block)
        values, batches = read(path, ("x",))
    assert values.tolist() == [i + 0.5 for i in range(len(texts))]
    assert [text for batch in batches for text in batch.texts] == texts


@settings(max_examples=200, deadline=None)
@given(st.text("0123456789.e+-x", min_size=1, max_size=7))
def test_numbers_agree_with_python(cell):
    try:
        expected = float(cell)
    except ValueError:
        with pytest.raises(BadRow):
            numbers(pa.array([cell]), ".", sure=False)
    else:
        assert numbers(pa.array([cell]), ".", sure=False)[0] == expected
        assert numbers(pa.array([cell.replace(".", ",")]), ",", sure=True)[0] == expected


def test_text_passes_through_unchanged(tmp_path):
    lines = ["zip;Note ;x;action", '00123;"a;""b""";1,50;NA', "1e3; =1+1 ;2,0;", '7;"c\r\nd";;é']
    path, output = saved(tmp_path, "\r\n".join(lines)), tmp_path / "out.csv"
    assert main(["run", str(path), "-c", "x", "-o", str(output), "-q"]) == 0
    text = output.read_bytes().decode()
    assert text.startswith(lines[0] + ";ebayes_action;ebayes_expected_loss\n" + lines[1] + ";1,5;")
    assert all(f"\n{line};" in text for line in lines[1:])


def test_json_passes_through_unchanged(tmp_path):
    line = '{"id":12345678901234567890123,"x":1.50,"more":{"a":[1, "é"]}'
    path, output = saved(tmp_path, line + "}\n{}\n", "rows.jsonl"), tmp_path / "out.jsonl"
    assert main(["run", str(path), "-c", "x", "-o", str(output), "-q"]) == 0
    first, second = output.read_text().splitlines()
    assert first.startswith(line) and json.loads(first)["action"] == 1.5
    assert set(json.loads(second)) == {"action", "expected_loss"}


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl"])
def test_parquet_passes_through(tmp_path, suffix):
    notes = ['a,"b"\tc', None]
    table = pa.table({"note": notes, "x": pa.array([3, None], pa.int8()), "more": [[1], []]})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    output = tmp_path / f"out.{suffix}"
    assert main(["run", str(path), "-o", str(output), "-q"]) == 0
    if suffix == "parquet":
        assert pq.read_table(output).select(table.column_names) == pq.read_table(path)
        rows = pq.read_table(output).to_pylist()
    elif suffix == "jsonl":
        rows = list(map(json.loads, output.read_text().splitlines()))
    else:
        dialect = "excel-tab" if suffix == "tsv" else "excel"
        rows = list(csv.DictReader(io.StringIO(output.read_text()), dialect=dialect))
    assert [row["note"] or None for row in rows] == notes and float(rows[0]["action"]) == 3
