"""What a reference brings to another table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from interfaces import M, by_program, by_tool, contents_of, every_way, run_tool, write

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=["tool", "python", "c++", "c"])
def quantize(request):
    if request.param in ("c++", "c"):
        return lambda source, **options: by_program(request.param, "files", source)(**options)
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
    with pytest.raises(qb.DataError, match="Sales"):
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
    with pytest.raises(qb.DataError, match="is 7, which is not among the label"):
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
    with pytest.raises(qb.DataError, match="the reference brings .*skip.rows"):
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


def test_a_table_without_rows_has_no_bins_under_cuts():
    table = pa.table({"a": [1, 2], "s": ["x", "y"]})
    qb.quantize(table, path="a.qbin")
    for name, quantize in every_way({"b.parquet": table.schema.empty_table()}, "b.parquet").items():
        assert quantize(ref="a.qbin").shape == (0, 2), name


def test_labels_of_their_own_stand_in_for_the_references_column():
    frame = pd.DataFrame({"y": ["no", "yes"], "x": [1, 2]})
    train = qb.quantize(frame, label="y")
    write({"a.csv": "y,x\n,1\nmaybe,2\n"})
    for table in ("a.csv", frame.assign(y=[None, "maybe"])):
        assert qb.quantize(table, ref=train, label=np.array(["yes", "no"])).label.tolist() == [1, 0]
