"""Files give the same bins or refusal through the tool and Python, and their own bins under their own reference."""

import bz2
import datetime
import gzip
import json
import os
import re
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

M = -1


@pytest.fixture(autouse=True)
def in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, contents in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, str | bytes):
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        elif isinstance(contents, np.ndarray):
            np.save(path, contents)
        else:
            table = pa.table(contents)
            (pa.feather.write_feather if path.suffix == ".feather" else pa.parquet.write_table)(table, path)


def flags(options):
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "columns":
            Path("columns.json").write_text(json.dumps(value))
            yield from (flag, "columns.json")
        elif isinstance(value, bool):
            yield flag if value else "--no-" + flag[2:]
        else:
            yield from (flag, ",".join(map(str, value)) if isinstance(value, list) else str(value) or "none")


def run_tool(command, source, output, **options):
    arguments = [os.environ["QUANTBIN_TOOL"], command, source, "-o", output, "-q", *flags(options)]
    return subprocess.run(arguments, capture_output=True, text=True)


def by_tool(source, output="tool.qbin", **options):
    done = run_tool("quantize", source, output, **options)
    assert done.returncode == 0, done.stderr
    return qb.open(output)


def contents_of(matrix):
    rows = (matrix.label, matrix.weight, matrix.group_sizes)
    kept = {name: cells.tolist() for name, cells in matrix.kept.items()}
    return matrix.bins().tolist(), [None if part is None else part.tolist() for part in rows], kept


def column(*bins):
    return [[own] for own in bins]


def case(name, files, expected, source=None, **options):
    """`files` may be the text of one CSV file. By default the source is the first file, or its top folder."""
    files = files if isinstance(files, dict) else {"a.csv": files}
    return pytest.param(files, source or next(iter(files)).split("/")[0], options, expected, id=name)


REGIONS = "region,x\nNA,1\n,2\nEU,3\n"
LONG_IDS = {"id": [Decimal(10**20 + 1), Decimal(10**20 + 2)]}
SHUFFLED = pd.DataFrame({"x": [10, 20, 30, 40]}).iloc[[3, 0, 2]]
SIZES = pd.DataFrame({"s": pd.Categorical(["high", "low", None, "mid"], ["low", "mid", "high"], ordered=True)})
DAY, NOON = datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 12)
SPARSE = "1 0:5 1:1 2:30\n0 0:6 1:2 2:20\n"

READ = [
    case("marks", "x\n1.200\n2.500\n3.100\n9.900\n", column(0, 1, 2, 3), thousands=".", decimal=","),
    case("no header", "1.5,2\n3.5,4\n", [[0, 0], [1, 1]]),
    case("no header, roles", "1,2,9,5\n0,1,8,7\n", [[1], [0]], label="0", weight="3", ignore=2),
    case("no header, text", "oak,2\nelm,4\n", [[1, 0], [0, 1]], header=False),
    case("pandas' own header", "0,1,2\n1.5,20,0\n2.5,10,1\n", [[0, 1, 0], [1, 0, 1]], header=True),
    case("a first row of 0 and 1", "0,1\n1,0\n", [[0, 1], [1, 0]]),
    case("an index of two levels", ",,a\nu,0,5\nv,1,4\n", column(1, 0)),
    case("title", "Sales\n\na,b\n1,2\n0,3\n", [[1, 0], [0, 1]], skip_rows=2),
    case("leading zeros", "zip\n007\n07\n7\n", column(0, 1, 2), categorical="zip"),
    case("near 2^64", "n\n18446744073709551615\n18446744073709551614\n", column(1, 0)),
    case("mostly ?", "a\n?\n?\n10\n?\n9\n", column(M, M, 1, M, 0)),
    case("late decimal", "a\n" + "5\n" * 600_000 + "5.5\n", column(*[0] * 600_000, 1)),
    case("sep=", "sep=;\na;b\n1;4\n2;3\n", [[0, 1], [1, 0]]),
    case("year-first slashes", "d\n2024/10/1\n2024/9/30\n", column(1, 0)),
    case("date format", "d\n02/01/2024\n01/02/2024\n", column(0, 1), date_format="%d/%m/%Y"),
    case("zones", "t\n2024-01-01T12:00+0530\n2024-01-01 06:30:00Z\n2024-01-01T02-05:00\n", column(0, 0, 1)),
    case("missing words", "a,b\n1,x\nn/k,n/k\n0,y\n", [[1, 0], [M, M], [0, 1]], missing="n/k"),
    case("missing number", "a\n1\n-999\n0\n", column(1, M, 0), missing=-999),
    case("NA is a category", REGIONS, [[1, 0], [M, 1], [0, 2]], text="region"),
    case("NA is missing", REGIONS, [[M, 0], [M, 1], [0, 2]], missing="NA"),
    case("pooled word", "c\nEU\nEU\nEU\nAS\nAS\nNA\n", column(0, 0, 0, 1, 1, 1), text="c", max_categories=2),
    case("no quotes", 'a,b\n"5 in,1\n7" ,2\n', [[0, 0], [1, 1]], quote=""),
    case("escape", 'a,b\n"24\\" tv",1\nlamp,2\n', [[0, 0], [1, 1]], escape="\\"),
    case("empty rows", "a,b\n1,2\n,\n3,4\n", [[0, 0], [M, M], [1, 1]], keep_empty_rows=True),
    case("encoding", "a\ncafé\nbar\n".encode("cp1252"), column(1, 0), encoding="windows-1252"),
    case("utf-16", "a\tb\né\t1\nz\t2\n".encode("utf-16"), [[1, 0], [0, 1]], encoding="utf-16"),
    case("gzip", {"a.csv.gz": gzip.compress(b"a;b\n1;4\n2;3\n")}, [[0, 1], [1, 0]]),
    case("bzip2", {"a.svm.bz2": bz2.compress(b"1 0:5\n0 0:4\n")}, column(1, 0)),
    case("roles", "y,q,w,id,x\nno,b,2,007,1\nyes,a,1,8,2\n", column(0, 1), label="y", group="q", weight="w", keep="id"),
    case("classes", "y,x\nno,1\nyes,2\n", column(0, 1), label="y", classes=["yes", "no"]),
    case("a position", "y,a,b,c\n0,1,007,5\n1,2,7,6\n", [[0, 0, 0], [1, 1, 1]], label="y", categorical=[2]),
    case(
        "own settings",
        "a\n1\n2\n3\nlost\n4\n",
        column(0, 0, 1, M, 1),
        columns={"a": {"max_bin": 2, "missing": ["lost"]}},
    ),
    case("index of a CSV", SHUFFLED.to_csv(), column(2, 0, 1)),
    case("index of a Parquet", {"a.parquet": SHUFFLED}, column(2, 0, 1)),
    case("index in one part", {"t/0.parquet": pd.DataFrame({"x": [5]}), "t/1.parquet": SHUFFLED}, column(0, 3, 1, 2)),
    case("index as a feature", {"a.feather": SHUFFLED.rename_axis("id")}, column(2, 0, 1), features="id"),
    case("LIBSVM features", {"a.svm": SPARSE}, [[1, 0], [0, 1]], features=[2, 0]),
    case("LIBSVM ignore", {"a.svm": SPARSE}, [[0, 1], [1, 0]], ignore=0),
    case("LIBSVM base", {"a.txt": "1 qid:1 1:5\n0 qid:2 1:4\n"}, column(1, 0), index_base=1),
    case("npy parts", {"t/0.npy": np.array([[1, 5.0]]), "t/1.npy": np.array([[0, 4.0]])}, column(1, 0), label="0"),
    case("other delimiter", {"t/0.csv": "a,b\n1,2\n", "t/1.csv": "b;a\n1;2\n", "t/README": "x"}, [[0, 1], [1, 0]]),
    case("later column", {"t/0.csv": "a\n1\n", "t/1.csv": "a,b\n2,3\n"}, [[0, M], [1, 0]], features=["a", "b"]),
    case("wider time", {"t/0.parquet": {"t": [DAY]}, "t/1.parquet": {"t": [NOON]}}, column(0, 1)),
    case("wider float", {"t/0.parquet": {"x": np.float32([1])}, "t/1.parquet": {"x": [1 + 1e-12]}}, column(0, 1)),
    case("partitions", {"t/k=0.5/0.parquet": {"x": [1]}, "t/k=0.25/0.parquet": {"x": [2]}}, [[1, 0], [0, 1]]),
    case(
        "partitions alone",
        {"t/k=b%2F/0.parquet": {"x": [1, 2]}, "t/k=a/0.parquet": {"x": [2]}},
        column(0, 1, 1),
        features="k",
    ),
    case("pattern", {"t/1.csv": "a\n1\n", "t/0.csv": "a\n2\n", "t/log.txt": "x"}, column(1, 0), "t/*.csv"),
    case("null part", {"t/0.parquet": {"s": [None, None]}, "t/1.parquet": {"s": ["a", "b"]}}, column(M, M, 0, 1)),
    case("ordered", {"a.parquet": SIZES}, column(2, 0, M, 1)),
    case("ordered parts", {"t/0.feather": SIZES[:1], "t/1.feather": SIZES[1:]}, column(2, 0, M, 1)),
    case("decimals", {"a.parquet": {"p": [Decimal("2.50"), None, Decimal("0.10")]}}, column(1, M, 0)),
    case("long decimals", {"a.parquet": LONG_IDS | {"x": [1, 2]}}, [[0, 0], [0, 1]], doubles="id"),
    case("kept decimals", {"a.parquet": LONG_IDS | {"x": [1, 2]}}, column(0, 1), keep="id"),
    case("stored words", {"a.feather": {"s": ["NA", "lost", "EU"]}}, column(1, M, 0), missing="lost"),
    case("lists", {"a.parquet": {"v": [[1, 9], None, [2, 8]]}}, [[0, 1], [M, M], [1, 0]]),
    case("far dates", {"a.parquet": {"d": [datetime.date(9999, 12, 31), DAY]}}, column(1, 0)),
    case("stored roles", {"a.parquet": {"y": ["b", "a"], "on": [True, None]}}, column(0, M), label="y"),
    case(
        "numbers as categories",
        {"a.parquet": pd.DataFrame({"c": pd.Categorical([3, 1, 2])})},
        column(2, 0, 1),
        max_bin=2,
    ),
]

REFUSED = [
    case("open quote", 'a,b\n1,"x\n2,y\n', "line 2: the row never ends"),
    case("text after a quote", 'a,b\n1,"x\n2,y\n3,"z"\n', "does not end at a closing quote"),
    case("slash dates", "d\n01/02/2024\n", "date.format"),
    case("a word among numbers", "a\n1\n2\n\x1b[2J\n", r'"\\x1b\[2J" is not a number'),
    case("NA and empty", REGIONS, 'both empty cells and "NA"'),
    case("NA and empty apart", {"t/0.csv": "r,x\nNA,1\nEU,1\n", "t/1.csv": "r,x\n,2\n"}, 'both empty cells and "NA"'),
    case("counted columns", "0,1,2\n1.5,20,0\n", "counts the columns"),
    case("counted columns and an index", ",0,1\n0,1.5,20\n", "counts the columns"),
    case("two counted columns", "0,1\n1.5,20\n", "counts the columns"),
    case("header or data", "oak,2\nelm,4\n", "the row has words"),
    case("empty rows", "a,b\n1,2\n,\n3,4\n", "line 3: rows of nothing but delimiters"),
    case("blank lines", "a\n1\n\n3\n", "line 3: blank lines"),
    case("sums", "shop,n\nAyr,1\nTotal,1\n", "sums the others"),
    case("groups", "q,x\n1,1\n2,2\n1,3\n2,4\n", "comes back", group="q"),
    case("groups of text", "q,x\nu,1\nv,2\nu,3\n", "comes back", group="q"),
    case("qids", {"a.svm": "1 qid:1 0:1\n1 qid:2 0:1\n1 qid:1 0:1\n"}, "comes back"),
    case("later column", {"t/0.parquet": {"a": [1]}, "t/1.parquet": {"a": [2], "b": [3]}}, "that the first file lacks"),
    case("Delta", {"t/0.parquet": {"a": [1]}, "t/_delta_log/0.json": "{}"}, "table of Delta"),
    case("Hudi", {"t/p/0.parquet": {"a": [1]}, "t/.hoodie/x": "{}"}, "table of Hudi"),
    case(
        "Iceberg",
        {"t/data/0.parquet": {"a": [1]}, "t/metadata/v1.metadata.json": "{}", "t/metadata/s.avro": "x"},
        "table of Iceberg",
    ),
    case("mixed formats", {"t/0.parquet": {"a": [1]}, "t/1.csv": "a\n2\n"}, "mixes Parquet files with others"),
    case("long decimals", {"a.parquet": LONG_IDS}, "row 0, column .id.: 100000000000000000001 has more digits"),
    case("uneven lists", {"a.parquet": {"v": [[1], [2, 3]]}}, "row 1, column .v.: its list has 2 items"),
    case("structs", {"a.feather": {"s": [{"a": 1}]}}, "nested type struct"),
    case("text and numbers", {"t/0.parquet": {"a": [1]}, "t/1.parquet": {"a": ["x"]}}, "text in one file"),
    case("damaged", {"a.parquet": b"PAR1\x15 and no more"}, "a.parquet"),
    case("damaged gzip", {"a.csv.gz": gzip.compress(b"a\n" + b"1\n" * 99)[:-12]}, "a.csv.gz"),
    case("other encoding", b"a\n\x81\n", "not valid windows-1252", encoding="windows-1252"),
    case("no file", {}, "cannot read b.csv", "b.csv"),
]


@pytest.mark.parametrize(("files", "source", "options", "bins"), READ)
def test_the_same_bins_and_again_under_their_own_reference(files, source, options, bins):
    write(files)
    right = by_tool(source, **options)
    assert right.bins().tolist() == bins
    ours = qb.quantize(source, path="python.qbin", **options)
    assert ours.cuts == right.cuts
    expected = contents_of(right)
    assert contents_of(ours) == expected and ours.classes == right.classes

    assert run_tool("sketch", source, "tool.qsk", **options).returncode == 0
    for reference in ("tool.qbin", "python.qbin", "tool.qsk"):
        assert contents_of(by_tool(source, "again.qbin", ref=reference)) == expected
        assert contents_of(qb.quantize(source, ref=reference)) == expected
    assert right.cuts.transform(source).tolist() == bins


@pytest.mark.parametrize(("files", "source", "options", "cause"), REFUSED)
def test_the_same_refusal(files, source, options, cause):
    write(files)
    done = run_tool("quantize", source, "tool.qbin", **options)
    assert done.returncode == 1 and re.search(cause, done.stderr), done.stderr
    with pytest.raises(qb.Error, match=cause):
        qb.quantize(source, **options)


@pytest.fixture(params=["tool", "python"])
def quantize(request):
    return by_tool if request.param == "tool" else qb.quantize


def test_a_reference_brings_roles_that_the_table_has(quantize):
    write({"a.csv": "y,w,id,x\nno,2,a,1\nyes,1,b,2\n", "b.csv": "x,y\n2,yes\n", "c.csv": "y,x\n,2\n"})
    by_tool("a.csv", "a.qbin", label="y", weight="w", keep="id")
    assert contents_of(quantize("b.csv", ref="a.qbin")) == ([[1]], [[1], None, None], {})
    assert contents_of(quantize("c.csv", ref="a.qbin", ignore="y")) == ([[1]], [None, None, None], {})


@pytest.mark.parametrize(("suffix", "rows"), [("csv", "1,2\n3,4\n"), ("svm", "0 0:1 1:2\n1 0:3 1:4\n")])
def test_a_references_title_costs_a_table_without_names_no_row(quantize, suffix, rows):
    write({f"a.{suffix}": "Sales\n" + rows, f"b.{suffix}": rows})
    by_tool(f"a.{suffix}", "a.qbin", skip_rows=1)
    assert quantize(f"b.{suffix}", ref="a.qbin").bins().tolist() == [[0, 0], [1, 1]]
    with pytest.raises((AssertionError, qb.DataError), match="Sales"):
        quantize(f"a.{suffix}", ref="a.qbin")


def test_columns_labelled_by_number_match_those_of_a_reference_without_names(quantize):
    write({"a.csv": "0,1,30\n1,2,20\n0,3,10\n"})
    frame = pd.read_csv("a.csv", header=None)
    write({"b.parquet": frame[[0, 2, 1]]})
    for options, bins in [({}, [[0, 2], [1, 1], [2, 0]]), ({"features": [2, 1]}, [[2, 0], [1, 1], [0, 2]])]:
        cuts = by_tool("a.csv", "a.qbin", label=0, **options).cuts
        assert quantize("b.parquet", ref="a.qbin").bins().tolist() == bins
        for table in (frame, frame[[0, 2, 1]], frame.to_numpy()):
            assert cuts.transform(table).tolist() == bins


@pytest.mark.parametrize("classes", [["1", "0"], ["4", "2.5"], ["True", "False"]])
def test_a_files_classes_and_categories_apply_to_its_frame(classes):
    write({"a.csv": "y,on\n{0},True\n{1},False\n{0},True\n".format(*classes)})
    train, frame = by_tool("a.csv", label="y", classes=classes, categorical="on"), pd.read_csv("a.csv")
    assert contents_of(qb.quantize(frame, ref=train)) == contents_of(train)
    assert qb.quantize(frame[["on"]], label=frame.y, classes=classes).label.tolist() == [0, 1, 0]
    with pytest.raises(qb.DataError, match="'7' is not among the classes"):
        qb.quantize(frame.assign(y=7), ref=train)


def test_a_stored_column_of_nulls_fits_any_kind(quantize):
    write({"a.parquet": {"s": ["u", "v"], "x": [1, 2]}})
    write({"b.parquet": {"s": [np.nan], "x": pa.array([None], pa.string())}})
    by_tool("a.parquet", "a.qbin")
    assert quantize("b.parquet", ref="a.qbin").bins().tolist() == [[M, M]]
    assert quantize("?.parquet").bins().tolist() == [[0, 0], [1, 1], [M, M]]


def test_scoring_loses_no_last_row_of_missing_cells():
    write({"a.csv": "a,b\n1,2\n3,4\n", "b.csv": "a,b\n3,4\n,\n"})
    with pytest.raises(qb.DataError, match="may be data or padding"):
        qb.quantize("a.csv").cuts.transform("b.csv")
    assert qb.quantize("a.csv", keep_empty_rows=True).cuts.transform("b.csv").tolist() == [[1, 1], [M, M]]


def test_an_option_overrides_the_references(quantize):
    write({"a.csv": "Sales\nx;z\n1.200,5;1\n2.500;2\n", "b.csv": "x,z\n2500.5,1\n"})
    by_tool("a.csv", "a.qbin", skip_rows=1, decimal=",", thousands=".")
    with pytest.raises((AssertionError, qb.DataError), match="the reference brings .*skip.rows"):
        quantize("b.csv", ref="a.qbin")
    assert quantize("b.csv", ref="a.qbin", skip_rows=0, decimal=".").bins().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "options",
    [{"exact": True}, {"max_error": 0.5}, {"max_categories": 2}, {"columns": {"x": {"max_bin": 2}}}]
    + [{"categorical": "x"}, {"text": "x"}, {"features": "x"}, {"ignore": "x"}, {"label": "x"}],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_a_reference_makes_pointless_is_refused(options):
    write({"a.csv": "x,z\n1,2\n3,4\n"})
    by_tool("a.csv", "a.qbin")
    assert run_tool("quantize", "a.csv", "b.qbin", ref="a.qbin", **options).returncode == 2
    with pytest.raises(qb.UsageError, match="ref"):
        qb.quantize("a.csv", ref="a.qbin", **options)


def test_a_sketch_under_a_reference_has_its_columns_settings():
    write({"a.csv": "x,c\n" + "".join(f"{row},k{row % 5}\n" for row in range(100))})
    columns = {"x": {"max_bin": 6, "cuts": [7.5], "special": [50]}, "c": {"max_categories": 3}}
    cuts = by_tool("a.csv", "a.qbin", columns=columns).cuts
    assert run_tool("sketch", "a.csv", "a.qsk", ref="a.qbin").returncode == 0
    assert qb.Cuts.load("a.qsk") == cuts


def test_frames_and_files_take_each_others_roles(quantize):
    frame = pd.DataFrame({"y": ["no", "yes"], "w": [2, 1], "id": ["a", "b"], "x": [1, 2]})
    write({"a.csv": frame.to_csv(index=False), "b.csv": frame[1:].to_csv(index=False)})
    roles = {"label": "y", "weight": "w", "keep": "id"}
    qb.quantize(frame, **roles).cuts.save("frame.cuts")
    quantize("a.csv", **roles).cuts.save("file.cuts")
    for reference in ("frame.cuts", "file.cuts"):
        for matrix in (quantize("b.csv", ref=reference), qb.quantize(frame[1:], ref=reference)):
            assert contents_of(matrix) == ([[1]], [[1], [1], None], {"id": ["b"]})
        assert contents_of(qb.quantize(frame[["x"]], ref=reference)) == ([[0], [1]], [None, None, None], {})
        assert qb.quantize(frame.assign(y=None), ref=reference, ignore="y").label is None


def test_an_array_gives_its_own_bins_under_its_own_reference():
    array = np.array([[1, 9, 5], [0, 8, 7]])
    train = qb.quantize(array, label=0, ignore=1)
    assert contents_of(qb.quantize(array, ref=train)) == contents_of(train)
    assert qb.quantize(array, ref=train, label=[3, 4]).label.tolist() == [3, 4]
    assert train.cuts.transform(array).tolist() == train.cuts.transform(array[:, 2:]).tolist() == [[0], [1]]
