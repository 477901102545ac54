"""What only Python can be given: which column is meant, and what each kind of column is read as."""

import array
import datetime
import itertools
import pickle
import tracemalloc
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse

import quantbin as qb

M = -1


def column(data, **arguments):
    """The bins of a table of one feature, which its own cuts must give again."""
    matrix = qb.quantize(data, **arguments)
    assert np.array_equal(pickle.loads(pickle.dumps(matrix.cuts)).transform(data), matrix.bins())
    (bins,) = matrix.bins().T.tolist()
    return bins


def categorical(data, **arguments):
    return [own.name for own in qb.quantize(data, **arguments).cuts if own.kind == "categorical"]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_position_counts_the_tables_own_columns(form):
    data = form({"y": [0, 1, 1], "a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]})
    for which in ([2], 2, np.int64(2), "b", [False, False, True, False], np.array([True, False, True, False])):
        assert categorical(data, label="y", categorical=which) == ["b"]
    assert [own.bins for own in qb.quantize(data, label=0, columns={2: {"max_bin": 2}}).cuts] == [3, 2, 3]
    assert qb.Sketch(categorical=[2]).push(data, ignore=0).cuts().categorical == [1]
    assert qb.quantize(data, ignore=[True, False, False, True]).cuts.names == ("a", "b")
    for which, words in (([0], "'y' is no feature"), ([True, False, True], "3 flags"), (1.5, "neither")):
        with pytest.raises(qb.UsageError, match=words):
            qb.quantize(data, label="y", categorical=which)


def test_a_frames_labels_are_names():
    frame = pd.DataFrame({1: [1, 2], 2: [4, 3], 3: [5, 6]})
    assert qb.quantize(frame, ignore=1).cuts.names == ("2", "3")
    assert categorical(frame, categorical=2) == ["2"]
    with pytest.raises(qb.UsageError, match="0 columns named 0"):
        qb.quantize(frame, ignore=0)
    assert categorical(frame.add_prefix("x"), categorical=pd.Series({"x3": True, "x1": False, "x2": False})) == ["x3"]
    rows = np.array([[1, 30], [2, 20], [3, 10]])
    plain, right = pd.DataFrame(rows), [[0, 2], [1, 1], [2, 0]]
    for cuts in (qb.quantize(rows).cuts, qb.quantize(plain).cuts):
        assert cuts.names is None
        assert cuts.transform(plain[[1, 0]]).tolist() == right
    assert qb.quantize(plain[[1, 0]]).cuts.transform(plain)[:, ::-1].tolist() == right
    assert qb.quantize([plain[:1], plain[1:][[1, 0]]]).bins().tolist() == right
    assert qb.quantize(plain.add_prefix("x")).cuts.transform(plain).tolist() == right
    merged = qb.Sketch().push(plain[:1]).merge(qb.Sketch().push(plain[1:][[1, 0]]))
    assert merged.cuts().transform(rows).tolist() == right


@pytest.mark.parametrize("form", [lambda frame: frame, pa.Table.from_pandas])
def test_a_pandas_index_is_no_feature_unless_it_is_named_among_them(form):
    frame = pd.DataFrame({"a": [1, 2, 3, 4], 'é"𝒙': [8, 6, 7, 5]})
    assert qb.quantize(form(frame.iloc[[3, 0, 2]])).cuts.names == tuple(frame)
    indexed = form(frame.set_index('é"𝒙'))
    assert qb.quantize(indexed).cuts.names == ("a",)
    assert qb.quantize(indexed, label='é"𝒙').label.tolist() == [8, 6, 7, 5]
    assert np.array_equal(qb.quantize(frame).cuts.transform(indexed), qb.quantize(frame).bins())


def test_groups():
    rows = np.arange(4.0)
    for ids in ([1, 2, 1, 2], ["p", "q", "p", "q"]):
        frame = pd.DataFrame({"x": rows, "g": ids})
        for data, group in ((rows, ids), (frame, "g"), ([frame[:2], pa.table(frame[2:])], "g")):
            with pytest.raises(qb.DataError, match="row 2: an earlier group's id comes back"):
                qb.quantize(data, group=group)
    long_ids = [2**64 - 1] * 3 + [2**64 - 2], [Decimal(10**20 + 1)] * 3 + [Decimal(10**20)]
    for ids in (["q", "q", "q", "p"], [7.0] * 3 + [2.0], *long_ids):
        frame = pd.DataFrame({"x": rows, "g": ids})
        for data, group in ((rows, ids), (rows, frame.g), (frame, "g"), ([frame[:2], pa.table(frame[2:])], "g")):
            assert qb.quantize(data, group=group).group_sizes.tolist() == [3, 1]


def test_text_labels_keep_their_numbers_under_a_reference(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": ["pear", "fig", "apple"]})
    for data, label in ((frame, "y"), ([frame[:1], pl.from_pandas(frame[1:])], "y"), (frame[["x"]], frame.y)):
        train = qb.quantize(data, label=label, path=tmp_path / "a.qbin")
        assert (train.label.tolist(), train.classes) == ([2, 1, 0], ("apple", "fig", "pear"))
        for ref in (train, tmp_path / "a.qbin", qb.quantize(data, label=label)):
            assert qb.quantize(frame[:2], label="y", ref=ref).label.tolist() == [2, 1]
    assert qb.quantize(frame, label="y", classes=["fig", "pear", "apple"]).label.tolist() == [1, 0, 2]
    with pytest.raises(qb.DataError, match='"kiwi", which is not among'):
        qb.quantize(frame.assign(y="kiwi"), label="y", ref=train)
    with pytest.raises(qb.DataError, match="how it was numbered"):
        qb.quantize(frame, label="y", ref=qb.quantize(frame[["x"]]).cuts)
    with pytest.raises(qb.DataError, match="missing"):
        qb.quantize(frame.assign(y=["a", None, "b"]), label="y")


@pytest.mark.parametrize(
    ("digits", "kind", "right"),
    [
        (["10000000000000000001", "10000000000000000000", None], pa.decimal128(20, 0), [1, 0, M]),
        (["-9007199254740992", "-9007199254740993", "0"], pa.decimal256(40, 0), [1, 0, 2]),
        (["0.70", "-12.05", None, "0.00"], pa.decimal32(6, 2), [2, 0, M, 1]),
        (["123456789012345678901234.5678901234", "0.0000000001"], pa.decimal128(38, 10), [1, 0]),
    ],
)
def test_decimals_are_read_as_the_tool_reads_them(tool, tmp_path, digits, kind, right):
    cells = [text and Decimal(text) for text in digits]
    table = pa.table({"d": pa.array(cells, kind)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    tool("quantize", "a.parquet", "-o", "a.qbin")
    theirs = qb.open(tmp_path / "a.qbin").cuts[0]
    forms = [table, pd.DataFrame({"d": cells}), table.to_pandas(types_mapper=pd.ArrowDtype), pl.DataFrame({"d": cells})]
    for form in forms:
        assert column(form) == right
        assert qb.quantize(form).cuts[0].values.tolist() == theirs.values.tolist()


def test_integers_that_no_number_type_holds_are_refused_unless_kept():
    cells = {"x": [1, 2], "d": [Decimal("99999999999999999998"), Decimal("99999999999999999999")]}
    for form in (pd.DataFrame(cells), pa.table(cells)):
        with pytest.raises(qb.DataError, match="99999999999999999998 has more digits"):
            qb.quantize(form)
        assert qb.quantize(form, doubles="d").bins().tolist() == [[0, 0], [1, 0]]
        assert qb.quantize(form, keep="d").kept["d"].tolist() == list(map(str, cells["d"]))
    ids = [uuid.UUID(int=1), uuid.UUID(int=2)]
    assert qb.quantize({"x": [1, 2], "id": ids}, keep="id").kept["id"].tolist() == list(map(str, ids))
    assert qb.quantize([[2**60 + 1, 0.5], [2**60, 1.5]]).bins().tolist() == [[1, 0], [0, 1]]


NULLS = [
    pd.DataFrame({"s": [None, None]}),
    pd.DataFrame({"s": [np.nan, np.nan]}),
    pd.DataFrame({"s": pd.array([None, None], "Int64")}),
    pd.DataFrame({"s": pd.array([None, None], "string")}),
    pd.DataFrame({"s": pd.to_datetime([None, None])}),
    pa.table({"s": pa.array([None, None], pa.string())}),
    pl.DataFrame({"s": [None, None]}),
    np.full((2, 1), np.nan),
]


@pytest.mark.parametrize("nulls", NULLS)
@pytest.mark.parametrize("cells", [["a", "b"], [2**60, 2**60 + 1], pd.Categorical([3, 5]), pd.to_datetime([1, 2])])
def test_a_column_that_is_all_null_has_no_kind_yet(nulls, cells):
    values = pd.DataFrame({"s": cells})
    for parts, right in (([nulls, values], [M, M, 0, 1]), ([values, nulls], [0, 1, M, M])):
        assert column(parts) == column(parts, exact=True) == right
        first, second = (qb.Sketch().push(part) for part in parts)
        stored = first.to_bytes()
        for sketch in (qb.Sketch.from_bytes(stored).push(parts[1]), qb.Sketch.from_bytes(stored).merge(second)):
            assert qb.Sketch.from_bytes(sketch.to_bytes()).cuts().transform(parts).ravel().tolist() == right
    assert qb.quantize(nulls).cuts.transform(pd.DataFrame({"s": ["a", None]})).ravel().tolist() == [M, M]
    with pytest.raises(qb.DataError, match="from row 4"):
        qb.quantize([nulls, values, pd.DataFrame({"s": [1.5] if isinstance(cells[0], str) else ["x"]})])


LEVELS = ["low", "mid", "high"]


def ordered(cells, levels=LEVELS):
    return pd.DataFrame({"c": pd.Categorical(cells, levels, ordered=True)})


def test_an_ordered_categorys_bins_follow_its_order(tmp_path):
    frame = ordered(["high", "low", None, "mid"], ["none", *LEVELS])
    arrow = pa.table(frame)
    enum = pl.DataFrame({"c": ["high", "low", None, "mid"]}, {"c": pl.Enum(LEVELS)})
    for form in (frame, arrow, enum, arrow.to_pandas(types_mapper=pd.ArrowDtype), [frame[:1], arrow[1:2], enum[2:]]):
        assert column(form) == column(form, exact=True) == [2, 0, M, 1]
    qb.quantize(frame, path=tmp_path / "a.qbin")
    merged = qb.Sketch().push(frame[:1]).merge(pickle.loads(pickle.dumps(qb.Sketch().push(frame[1:]))))
    for cuts in (qb.open(tmp_path / "a.qbin").cuts, merged.cuts()):
        assert cuts["c"].values == LEVELS
        assert cuts.transform({"c": ["mid", "none", "high"]}).ravel().tolist() == [1, M, 2]
    many = ordered(["high", "high", "low", "low", "mid", "top"], [*LEVELS, "top"])
    assert column(many, max_categories=3) == [1, 1, 0, 0, 2, 2]
    for form in (ordered([1, 3, 2], [3, 2, 1]), pa.table(ordered([1, 3, 2], [3, 2, 1]))):
        assert qb.quantize(form).cuts[0].values == ["3", "2", "1"]
    assert qb.quantize(ordered([2, 1], [1, 2])).cuts[0].values.tolist() == [1, 2]


def test_parts_must_settle_one_order():
    for parts in itertools.permutations([ordered(["low", "mid"], LEVELS[:2]), ordered(["high"], LEVELS[1:])]):
        assert qb.quantize(list(parts)).cuts[0].values == LEVELS
    for other in (["mid", "low"], ["low", "high"]):
        with pytest.raises(qb.DataError, match="do not agree"):
            qb.quantize([ordered(["low"], LEVELS[:2]), ordered(["low"], other)])


def test_other_columns():
    days = [datetime.date(2020, 1, 2), None, datetime.date(1999, 1, 1)]
    assert column(pd.Series(days, dtype="date32[pyarrow]")) == [1, M, 0]
    instants = pd.to_datetime([2, 1, 3])
    for cells in (instants, instants.tz_localize("Asia/Tokyo"), pd.to_timedelta([2, 1, 3])):
        assert column(pd.Series(cells, dtype="category")) == column(pd.Series(cells, dtype=object)) == [1, 0, 2]
    assert column(pd.Series([datetime.date(9999, 1, 1), pd.Timestamp(1)], dtype=object)) == [1, 0]
    assert column(pd.Series(pd.cut([15, 5, 150], [2, 10, 100, 1000]))) == [1, 0, 2]
    months = pd.Series(pd.PeriodIndex(["2020-10", "2020-09", None], freq="M"))
    assert column(months) == column(months.astype("category")) == [1, 0, M]
    assert column(pa.table({"b": pa.array([b"xy", b"ab", None], pa.binary(2))})) == [1, 0, M]
    waits = pd.DataFrame({"w": pd.to_timedelta([1, 3, 30], "h")})
    for day in (pd.Timedelta(days=1), datetime.timedelta(days=1), np.timedelta64(1, "D")):
        assert column(waits, columns={"w": {"max_bin": 2, "cuts": [day]}}) == [0, 0, 1]


def test_other_tables():
    class OnlyDlpack:
        def __dlpack__(self, **arguments):
            return np.array([3.0, 1, 2]).__dlpack__(**arguments)

        def __dlpack_device__(self):
            return (1, 0)

    lazy = pl.LazyFrame({"a": [3, 1, 2]})
    sparse = scipy.sparse.dok_array(np.array([[3.0], [1], [2]]))
    records = [{"a": 3}, {"a": 1}, {"a": 2}]
    for form in (lazy, [lazy[:1], lazy[1:]], sparse, array.array("i", [3, 1, 2]), OnlyDlpack(), records):
        assert column(form) == [2, 0, 1]
    table = pa.table({"a": [1, 2], "s": ["x", "y"]})
    cuts = qb.quantize(table).cuts
    assert cuts.transform({"s": "y", "other": None, "a": 1}).tolist() == [[0, 1]]
    assert cuts.transform([{"a": 2}, {"s": "x"}]).tolist() == [[1, M], [M, 0]]
    for empty in (table.schema.empty_table(), pa.Table.from_batches([], table.schema), pl.from_arrow(table)[:0]):
        assert cuts.transform(empty).shape == (0, 2)
    with pytest.raises(qb.DataError, match="one length"):
        cuts.transform({"a": [1, 2], "s": ["x"]})


def test_a_few_rows_of_a_large_dictionary():
    words = [f"w{at:04}" for at in range(5000)]
    frame = pd.DataFrame({"c": pd.Categorical(words, words[::-1])})
    cuts = qb.quantize([frame[at : at + 500] for at in range(0, 5000, 500)]).cuts
    for rows in (frame[4321:4323], pa.table(frame)[4321:4323]):
        assert cuts.transform(rows).ravel().tolist() == [4321, 4322]


def test_too_many_columns_are_refused_before_they_cost_memory():
    tracemalloc.start()
    with pytest.raises(qb.LimitError, match="67108865 columns"):
        qb.quantize(scipy.sparse.csr_array((1, 2**26 + 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_messages_escape_control_characters():
    with pytest.raises(qb.DataError) as raised:
        qb.quantize({"s": ["é\x1b[2J\n"]}, ref=qb.quantize({"s": ["a"]}), unseen="error")
    assert r'"é\x1b[2J\n"' in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("pointless", [{"exact": True}, {"max_error": 0.1}])
def test_a_reference_refuses_options_for_making_cuts(pointless):
    with pytest.raises(qb.UsageError, match="brings its own"):
        qb.quantize([1, 2], ref=qb.quantize([1, 2]), **pointless)
