"""Every form of a table, and what is wrong with some."""

import datetime
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import quantbin as qb


def bins(data, **arguments):
    return qb.quantize(data, **arguments).bins().tolist()


def searched(rows, cuts):
    found = np.column_stack([np.searchsorted(own.values, rows[:, at], side="right") for at, own in enumerate(cuts)])
    return np.where(np.isnan(rows), -1, found)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_every_form_gives_the_tools_bins(tool, tmp_path, table, unit):
    table.to_csv(tmp_path / "a.csv", index=False)
    tool("quantize", "a.csv", "--label", "y", "--exact", "-o", "a.qbin")
    tool("export", "a.qbin", "--to", "npy", "-o", "a.npy")
    right = np.load(tmp_path / "a.npy")
    frame = table.assign(day=table.day.astype(f"M8[{unit}]"))
    frame.to_parquet(tmp_path / "a.parquet")
    arrow = pa.Table.from_pandas(frame)
    forms = [
        frame,
        frame.set_index(frame.index[::-1]).convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"region": "category"}).assign(day=frame.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        frame.astype(object),
        frame.to_records(index=False),
        pl.from_arrow(arrow),
        pl.from_arrow(arrow).cast({"region": pl.Categorical, "day": pl.Date}),
        arrow,
        arrow.to_batches(1000),
        [frame[:10], arrow[10:].select(arrow.column_names[::-1])],
        tmp_path / "a.parquet",
        [str(tmp_path / "a.csv")],
    ]
    for form in forms:
        matrix = qb.quantize(form, label="y", exact=True)
        assert np.array_equal(matrix.bins(), right)
        assert np.array_equal(matrix.label, table.y)
        assert np.array_equal(qb.quantize(form, ref=tmp_path / "a.qbin").bins(), right)
    cuts = qb.open(tmp_path / "a.qbin").cuts
    assert np.array_equal(cuts.transform(frame[frame.columns[::-1]]), right)
    assert np.array_equal(cuts.transform(frame.drop(columns="y").to_numpy()), right)
    assert np.array_equal(cuts.encode(frame), cuts.encode(pl.from_pandas(table).reverse()[::-1]), equal_nan=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "i1", "u2", "i8", "u8", "?"])
@pytest.mark.parametrize("max_bin", [2, 128, 129, 256])
def test_arrays_of_any_type_and_order_get_the_bins_of_a_search(dtype, max_bin):
    rows = np.random.default_rng(2).uniform(0, 120, (3000, 6)).astype(dtype)
    for view in (rows, np.asfortranarray(rows), rows[::-2, 1::2], np.where(rows > 100, np.nan, rows)):
        matrix = qb.quantize(view, max_bin=max_bin)
        assert np.array_equal(matrix.bins(), searched(view, matrix.cuts))
        assert matrix.bins().dtype == (np.int8 if max(own.bins for own in matrix.cuts) <= 128 else np.int16)


def test_arrays_and_frames_are_not_copied():
    rows = np.random.default_rng(3).normal(size=(200_000, 8))
    rows.flags.writeable = False
    for data in (rows, rows[::2], pd.DataFrame(rows).add_prefix("x")):
        tracemalloc.start()
        qb.quantize(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < rows.nbytes / 20


def test_sparse_tables(tmp_path):
    rows = scipy.sparse.csr_matrix([[0, 3.0], [-1, 0], [0, 4]])
    for form in (rows, rows.tocsc(), scipy.sparse.coo_array(rows), [rows[:1], rows[1:]]):
        assert bins(form) == [[-1, 0], [0, -1], [-1, 1]]
        assert bins(form, absent="zero") == [[1, 1], [0, 0], [1, 2]]
    assert bins(scipy.sparse.csr_matrix(([1, 2, 3], [0, 0, 0], [0, 2, 3]))) == [[0], [0]]
    (tmp_path / "a.svm").write_text("1 1:3\n0 0:-1\n1 1:4\n")
    assert bins(tmp_path / "a.svm") == bins(rows)
    assert qb.quantize(tmp_path / "a.svm").label.tolist() == [1, 0, 1]


@pytest.mark.parametrize("dtype, missing", [("f4", np.nan), ("f8", 7), ("u4", 7), ("u8", 2**64 - 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_batches_of_any_length_give_the_cuts_of_their_dense_form(dtype, missing, weighted):
    chance = np.random.default_rng(4)
    stored = chance.random((60_000, 40)) < 0.9 / np.arange(1, 41) ** 0.3
    stored[100:200] = False
    dense = chance.integers(1, 50, stored.shape).astype(dtype)
    dense[chance.random(stored.shape) < 0.05] = np.iinfo(dtype).max if dtype[0] == "u" else 1e30
    dense[absent := chance.random(stored.shape) < 0.1] = missing
    rows = scipy.sparse.csr_array((dense[stored], stored.nonzero()[1], np.r_[0, stored.sum(1).cumsum()]), stored.shape)
    settings = {"max_bin": 16, "missing": missing, "weight": chance.integers(0, 4, len(dense)) if weighted else None}
    right = qb.quantize(np.ma.masked_array(dense, ~stored | absent), **settings)
    # Short batches wait, a long one takes them along, and the last wait until the cuts are made.
    ends = [0, 1, 150, 170, 3000, 9000, 50_000, 50_001, 60_000]
    parts = [rows[first:last] for first, last in itertools.pairwise(ends)]
    for form, threads in itertools.product((rows, parts, Batches(parts.__iter__)), (1, 5)):
        matrix = qb.quantize(form, threads=threads, exact=threads == 1, **settings)
        assert np.array_equal(matrix.bins(), right.bins())
        assert [own.present for own in matrix.cuts] == [own.present for own in right.cuts]


@pytest.mark.parametrize("dtype", ["f4", "f8", "u4", "u8"])
def test_sparse_rows_get_the_bins_of_a_search_in_trees_of_any_depth(dtype):
    chance = np.random.default_rng(9)
    known = chance.integers(-500, 9000, (20_000, 6)).astype("f8")  # Some cuts are below every unsigned number.
    cuts = qb.quantize(
        known, columns={at: {"max_bin": most} for at, most in enumerate([2, 16, 17, 257, 4096, 5000])}
    ).cuts
    dense = chance.integers(1, 9500, (3001, 6)) * (chance.random((3001, 6)) < 0.4)
    rows = scipy.sparse.csr_array(dense.astype(dtype))
    for form in (rows, [rows[:1], rows[1:700], rows[700:]]):
        assert np.array_equal(cuts.transform(form), searched(np.where(dense == 0, np.nan, dense), cuts))


def test_a_sketch_holds_sparse_batches_of_changing_type_width_and_weights():
    parts = [([[1, 2]], "f4", None), ([[3, 0, 4]], "f4", None), ([[5]], "f4", [2]), ([[6, 7]], "i2", [1])]
    sketch = qb.Sketch()
    for cells, dtype, weight in [*parts, ([[8, 9]], "f8", None)]:
        sketch.push(scipy.sparse.csr_array(np.array(cells, dtype)), weight=weight)
    sketch.push(np.array([[10.0, 11, 12]]))
    for cuts in (sketch.cuts(), qb.Sketch.from_bytes(sketch.to_bytes()).cuts()):
        assert [own.representatives.tolist() for own in cuts] == [[1, 3, 5, 6, 8, 10], [2, 7, 9, 11], [4, 12]]


@pytest.mark.parametrize("rows, words", [(600, 9), (140_000, 700), (5000, 4000)])
def test_strings_get_the_bins_of_their_sorted_values_in_every_frame(rows, words):
    chance = np.random.default_rng(5)
    values = np.array(sorted({"", "\0", "a", "a\0", *(str(n) * (n % 7) for n in range(words))}), object)
    codes = np.where(chance.random(rows) < 0.1, -1, chance.integers(0, len(values), rows))
    codes[70_000:139_990] = -1
    text = pa.array(values[codes], mask=codes < 0)
    used, right = np.unique(codes, return_inverse=True)
    shared = pl.Categorical(pl.Categories.random())
    others = pl.Series(["unused", "zz"], dtype=shared)
    forms = [pa.table({"s": text.cast(kind)}) for kind in (pa.string(), pa.large_string(), pa.string_view())]
    forms += [forms[0].to_pandas(), pl.DataFrame(forms[0]), pl.DataFrame(forms[0]).cast(others.dtype)]
    for form in forms:
        matrix = qb.quantize(form, threads=3)
        assert matrix.cuts["s"].values == values[used[1:]].tolist()
        assert np.array_equal(matrix.bins()[:, 0], right - 1)
        assert np.array_equal(matrix.cuts.transform(form[7:])[:, 0], right[7:] - 1)
    assert forms[-1].dtypes == [shared]


def test_a_long_dictionary_keeps_the_entries_that_any_row_uses():
    codes = np.zeros(200_000, np.int32)
    codes[[0, 70_000, -1]] = 1, 3, 4
    table = pa.table({"s": pa.DictionaryArray.from_arrays(codes, ["a", "b", "unused", "c", "d"])})
    assert qb.quantize(table, threads=3).cuts["s"].values == ["a", "b", "c", "d"]


def test_a_long_polars_category_takes_any_role():
    frame = pl.DataFrame({"x": np.arange(3000), "y": ["b", "a", "c"] * 1000}).cast({"y": pl.Categorical})
    matrix = qb.quantize(frame, label="y", keep="y")
    assert matrix.classes == ("a", "b", "c") and matrix.label.tolist() == [1, 0, 2] * 1000
    assert matrix.kept["y"].tolist() == frame["y"].to_list()


def test_a_pandas_frame_is_read_alike_whatever_blocks_it_has():
    chance = np.random.default_rng(6)
    types = ["f4", "i8", "f8", "?", "M8[s]", "category", "Int64", "f4", "str", ">f8", "M8[s]", "u1", "str"]
    cells = chance.integers(0, 2, (90, len(types)))
    joined = pd.DataFrame({f"x{at}": pd.Series(cells[:, at]).astype(kind) for at, kind in enumerate(types)})
    apart = pd.concat([joined[[name]] for name in joined], axis=1)
    order = chance.permutation(len(types))
    for frame in (joined, apart, joined.copy()):
        assert bins(frame) == cells.tolist()
        assert bins(frame.iloc[::-2, order]) == cells[::-2, order].tolist()
        for ignored in ([1], [8], [8, 12]):
            assert bins(frame, label="x7", ignore=ignored) == np.delete(cells, [7, *ignored], 1).tolist()


def test_odd_columns():
    assert bins(np.ma.masked_array([[1], [9], [3]], [[0], [1], [0]])) == [[0], [-1], [1]]
    assert bins([["b", 2], ["a", 10], [None, 3]]) == [[1, 0], [0, 2], [-1, 1]]
    assert bins(np.array(["9999-12-31", "NaT", "2020-01-01"], "M8[D]")) == [[1], [-1], [0]]
    assert bins(pd.Series([datetime.date(2020, 1, 2), None, datetime.date(1999, 1, 1)])) == [[1], [-1], [0]]
    assert bins(pd.Series([2**63 + 1, 2**63, None], dtype=object)) == [[1], [0], [-1]]
    assert bins(pl.Series([3, None, 1])) == [[1], [-1], [0]]
    assert qb.quantize(pd.Series([30, 10], dtype="category")).cuts[0].kind == "categorical"
    assert qb.quantize(np.array([b"\xff", b"a"])).cuts[0].values == ["a", "\udcff"]
    assert bins(pl.DataFrame({"a": [[1], [2]], "b": [2, 1]}), ignore="a") == [[1], [0]]


class Batches:
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return self.make()


def test_a_bad_table_is_refused_by_name():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    once = iter([frame])
    counter = iter(range(100))
    cases = [
        ([[1, 2], [3]], {}, qb.DataError, "different lengths"),
        (np.array([[1, 2], [3]], object), {}, qb.DataError, "different lengths"),
        (np.zeros((2, 2, 2)), {}, qb.DataError, "3 dimensions"),
        (np.zeros((2, 2), complex), {}, qb.DataError, "complex"),
        (pd.DataFrame({"a": [1, "x"]}), {}, qb.DataError, "'a' holds objects of type int, str"),
        (pd.DataFrame({"a": [[1], [2]]}), {}, qb.DataError, "'a' holds nested"),
        (pa.table({"a": [[1], [2, 3]]}), {}, qb.DataError, '"a"'),
        (frame[["a"]], {"ref": qb.quantize(frame)}, qb.DataError, "lacks the reference's column .b."),
        ([frame[["a"]], frame], {}, qb.DataError, ".b. that the first table lacks"),
        ([np.zeros((2, 2)), np.zeros((2, 3))], {}, qb.DataError, "3"),
        (iter([frame]), {}, qb.UsageError, "spent"),
        (pa.table(frame).to_reader(), {}, qb.UsageError, "spent"),
        (Batches(lambda: once), {}, qb.DataError, "spent"),
        (Batches(lambda: iter([frame + next(counter)])), {}, qb.DataError, "pass"),
        (Batches(lambda: iter([1 / 0])), {}, ZeroDivisionError, "division"),
        (frame, {"label": "c"}, qb.UsageError, 'no column "c"; its columns are "a", "b"'),
        (frame, {"label": [1]}, qb.DataError, "1 values"),
        (frame, {"label": [1, 2, 3]}, qb.DataError, "3 values"),
        (frame.assign(b=["x", "y"]), {"weight": "b"}, qb.DataError, "text"),
        (frame, {"weight": [1, -1]}, qb.DataError, "weight"),
        (frame, {"ignore": ["a", "b"]}, qb.DataError, "no columns"),
        (frame, {"max_bin": -1}, qb.UsageError, "max_bin"),
        (frame, {"memory": "lots"}, qb.UsageError, "memory"),
        (frame, {"memory": 100}, qb.LimitError, "at least"),
        (frame, {"columns": {"a": {"bins": 3}}}, qb.UsageError, "'bins'"),
        (frame, {"device": "cuda:99"}, qb.DeviceError, "(?i)cuda|device"),
        ("absent.parquet", {}, qb.IoError, "absent.parquet"),
        (5, {}, qb.UsageError, "not a table"),
    ]
    for data, arguments, error, words in cases:
        with pytest.raises(error, match=words):
            qb.quantize(data, **arguments)


@pytest.mark.parametrize(("memory", "reads"), [(None, 1), ("64M", 2)])
def test_a_list_of_frames_is_converted_once_unless_memory_is_limited(memory, reads):
    class Counted(pl.DataFrame):
        exports = 0

        def __arrow_c_stream__(self, requested_schema=None):
            Counted.exports += 1
            return super().__arrow_c_stream__(requested_schema)

    parts = [Counted({"x": [2.5, 1.5], "town": ["b", "c"]}), Counted({"x": [0.5], "town": ["a"]})]
    assert qb.quantize(parts, memory=memory).bins().tolist() == [[2, 1], [1, 2], [0, 0]]
    assert Counted.exports == reads * len(parts)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint64])
def test_many_batches_of_a_few_rows_are_binned_as_one_array(order, dtype):
    random = np.random.default_rng(0)
    cells = random.integers(0, 100, (1300, 70)).astype(dtype)
    cells[cells == 0] = np.nan if cells.dtype.kind == "f" else np.iinfo(dtype).max
    ends = np.sort(random.integers(0, len(cells), 200))
    parts = [np.array(part, order=order) for part in np.split(cells, ends)]
    for threads in (1, 3):
        matrix = qb.quantize(parts, missing=5, threads=threads)
        for at, column in enumerate(cells.T):
            is_missing = (column != column) | (column == 5)
            expected = np.searchsorted(np.unique(column[~is_missing]), column)
            assert np.array_equal(matrix.bins()[:, at], np.where(is_missing, -1, expected))


def test_an_array_with_no_values_hides_no_later_change_of_kind():
    categories = pd.DataFrame({0: pd.Categorical([1.0, 2.0])})
    with pytest.raises(qb.DataError, match="is categorical, but numeric from row 4"):
        qb.quantize([categories, np.full((2, 1), np.nan), np.ones((2, 1))])


@pytest.mark.parametrize("made", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64, np.int32])
def test_one_sparse_row_under_wide_cuts_has_the_bins_that_it_has_among_many(made, given):
    """A few entries are searched for without the index that many are."""
    random = np.random.default_rng(0)
    cells = np.zeros((600, 400))
    cells[:, :6] = random.integers(-40, 40, (600, 6)) / [1, 10, 1, 1, 0.001, 7]
    table = scipy.sparse.csr_matrix(cells.astype(made))
    cuts = qb.quantize(table[:300], max_bin=20, categorical=[2, 3, 9], columns={3: {"max_categories": 5}}).cuts
    cells[::2, 9] = cells[1::2, 10] = 1  # In features that had no values.
    rows = scipy.sparse.csr_matrix(cells.astype(given))
    alone = np.concatenate([cuts.transform(rows[at]) for at in range(600)])
    assert np.array_equal(alone, cuts.transform(rows))
    stored = rows[:, 0].toarray().ravel()
    assert np.array_equal(alone[:, 0], np.where(stored == 0, -1, np.searchsorted(cuts[0].values, stored, "right")))


def test_sparse_rows_of_one_dimension_are_refused_alone_and_in_a_list():
    table = scipy.sparse.csr_array(np.eye(3))
    for rows in (table[0], [table[0], table[1]]):
        with pytest.raises(qb.DataError, match="take a row as"):
            qb.quantize(rows)
