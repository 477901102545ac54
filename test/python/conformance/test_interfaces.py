"""A table gives the same bins or refusal through C++, C, the tool and Python, as files and as frames."""

import bz2
import datetime
import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from interfaces import M, contents_of, every_way, run_tool

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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
ROLES = pd.DataFrame(
    {
        "y": ["yes", "no", "no"],
        "q": list("bba"),
        "w": [2, 1, 1],
        "m": [0.5, -1, 0],
        "id": ["007", "8", None],
        "x": [1, 2, 3],
    }
)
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
    case("dashes", "a,b\n-,-\n1,2\n", [[M, M], [0, 0]], missing="-"),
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
    case(
        "text, with roles",
        {"a.parquet": ROLES},
        column(0, 1, 2),
        label="y",
        group="q",
        weight="w",
        base_margin="m",
        keep="id",
    ),
    case(
        "classes of parts",
        {"t/0.parquet": ROLES[:1], "t/1.parquet": ROLES[1:]},
        column(0, 1, 2),
        label="y",
        features="x",
    ),
    case("classes of numbers", {"a.parquet": {"y": [4, 2], "x": [1, 2]}}, column(0, 1), label="y", classes=["4", "2"]),
    case("a label that is ignored too", {"a.parquet": {"y": [4, 2], "x": [1, 2]}}, column(0, 1), label="y", ignore="y"),
    case(
        "stored position",
        {"a.parquet": {"y": [0, 1, 0], "a": [1, 2, 3], "b": [7, 8, 9]}},
        [[0, 0], [1, 1], [1, 2]],
        label="y",
        categorical=[2],
        max_bin=2,
    ),
    case(
        "stored settings",
        {"a.feather": {"a": [1, 2, 3, 4], "s": list("uvwu")}},
        [[0, 0], [0, M], [1, 1], [1, 0]],
        columns={"a": {"max_bin": 2}, "s": {"missing": ["v"]}},
    ),
    case(
        "stored cap", {"a.parquet": {"c": ["EU"] * 3 + ["AS", "AS", "NA"]}}, column(0, 0, 0, 1, 1, 1), max_categories=2
    ),
    case("columns named by numbers", {"a.parquet": {"1": [2, 1], "0": [5, 6]}}, column(1, 0), label=0),
    case("a label among the missing numbers", "y,x\n0,1\n1,0\n", column(0, M), label="y", missing=0),
    case("missing date", {"a.parquet": {"d": [DAY, datetime.date(1900, 1, 1)]}}, column(0, M), missing="1900-01-01"),
    case("decimals as text", {"a.parquet": LONG_IDS}, column(0, 1), text="id"),
    case("decimal groups", {"a.parquet": LONG_IDS | {"x": [1, 2]}}, column(0, 1), group="id"),
    case("ids of 20 digits", {"a.parquet": pd.DataFrame({"id": [Decimal(10**19 + 1), Decimal(10**19)]})}, column(1, 0)),
    case("a null date", {"a.parquet": pd.DataFrame({"d": pd.array([DAY, None], "date32[pyarrow]")})}, column(0, M)),
    case(
        "nanosecond categories",
        {"a.feather": pd.DataFrame({"t": pd.Categorical(pd.to_datetime([2, 1, 3]))})},
        column(1, 0, 2),
    ),
    case(
        "ordered numbers",
        {"a.feather": pd.DataFrame({"c": pd.Categorical([1, 3, 2], [3, 2, 1], ordered=True)})},
        column(2, 0, 1),
    ),
    case(
        "null text",
        {"t/0.feather": {"s": pa.nulls(2, pa.string())}, "t/1.feather": {"s": ["a", "b"]}},
        column(M, M, 0, 1),
    ),
    case("lists of text", {"a.parquet": {"v": [["b", "x"], ["a", None]]}}, [[1, 0], [0, M]]),
    case("one element", {"a.feather": {"v": [[1, 9], [2, 8]]}}, column(1, 0), features="v[1]"),
    case(
        "reordered parts", {"t/0.parquet": {"a": [1], "b": [9]}, "t/1.parquet": {"b": [8], "a": [2]}}, [[0, 1], [1, 0]]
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
    case("units", "a,b,c\n-,-,\n1,2,x\n", "line 2: the row has only dashes"),
    case("sums", "shop,n\nAyr,1\nTotal,1\n", "sums the others"),
    case("groups", "q,x\n1,1\n2,2\n1,3\n2,4\n", "comes back", group="q"),
    case("groups of text", "q,x\nu,1\nv,2\nu,3\n", "comes back", group="q"),
    case("qids", {"a.svm": "1 qid:1 0:1\n1 qid:2 0:1\n1 qid:1 0:1\n"}, "comes back"),
    case(
        "later column",
        {"t/0.parquet": {"a": [1]}, "t/1.parquet": {"a": [2], "b": [3]}},
        "that the first (file|table) lacks",
    ),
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
    case(
        "text and numbers", {"t/0.parquet": {"a": [1]}, "t/1.parquet": {"a": ["x"]}}, "text in one file|text from row 1"
    ),
    case("damaged", {"a.parquet": b"PAR1\x15 and no more"}, "a.parquet"),
    case("damaged gzip", {"a.csv.gz": gzip.compress(b"a\n" + b"1\n" * 99)[:-12]}, "a.csv.gz"),
    case("other encoding", b"a\n\x81\n", "not valid windows-1252", encoding="windows-1252"),
    case("stored groups", {"a.parquet": {"q": [1, 2, 1, 2], "x": [1, 2, 3, 4]}}, "comes back", group="q"),
    case("stored groups of text", {"a.parquet": {"q": list("uvu"), "x": [1, 2, 3]}}, "comes back", group="q"),
    case("no label", {"a.parquet": {"y": [1, None], "x": [1, 2]}}, "row 1: column .y. is missing", label="y"),
    case("weights of text", {"a.parquet": {"w": ["1"], "x": [1]}}, "weights must be numbers", weight="w"),
    case(
        "another class",
        {"a.parquet": {"y": ["\x1b[2J"], "x": [1]}},
        r'"\\x1b\[2J", which is not among',
        label="y",
        classes=["no"],
    ),
    case("no such column", {"a.parquet": {"x": [1]}}, 'has no column "y"', label="y"),
    case("two roles", {"a.parquet": {"y": [1], "x": [1]}}, "is given to both", label="y", features=["x", "y"]),
    case("no file", {}, "cannot read b.csv", "b.csv"),
]


@pytest.mark.parametrize(("files", "source", "options", "bins"), READ)
def test_the_same_bins_and_again_under_their_own_reference(files, source, options, bins):
    ways = every_way(files, source)
    right = ways["tool"]("right.qbin", **options)
    assert right.bins().tolist() == right.cuts.transform(source).tolist() == bins
    expected = contents_of(right)
    for name, quantize in ways.items():
        made = quantize("own.qbin", **options)
        assert (contents_of(made), made.classes) == (expected, right.classes), name
        assert contents_of(quantize(ref="own.qbin")) == expected, name
        assert contents_of(qb.quantize(source, ref=made)) == expected, name
        if name in ("Python", "c++", "c"):
            assert made.cuts == right.cuts, name
        elif name != "tool":
            assert contents_of(quantize(ref="right.qbin")) == expected, name

    assert run_tool("sketch", source, "tool.qsk", **options).returncode == 0
    for name in ("tool", "Python"):
        assert contents_of(ways[name](ref="tool.qsk")) == expected, name


@pytest.mark.parametrize(("files", "source", "options", "cause"), REFUSED)
def test_the_same_refusal(files, source, options, cause):
    for quantize in every_way(files, source).values():
        with pytest.raises(qb.Error, match=cause):
            quantize(**options)
