"""One table in parts of different forms, and sketches that take it in turns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from interfaces import M, contents_of, every_way, run_tool, write

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_groups_of_text_span_files_and_frames():
    write({"a.csv": "g,x\nu,1\nv,2\n", "b.csv": "g,x\nz,5\n"})
    frame = pd.DataFrame({"g": ["v", "w"], "x": [3, 4]})
    assert qb.quantize(["a.csv", frame, "b.csv"], group="g").group_sizes.tolist() == [1, 2, 1, 1]
    with pytest.raises(qb.DataError, match="comes back"):
        qb.quantize(["a.csv", frame.assign(g="u")], group="g")


def test_every_label_has_one_numbering():
    write({"a.csv": "z,y,x\n5,a,1\n7,b,2\n"})
    frame = pd.DataFrame({"z": [5], "y": ["b"], "x": [3]})
    assert qb.quantize(["a.csv", frame], label=["z", "y"]).label.tolist() == [[5, 0], [7, 1], [5, 1]]
    for parts in (["a.csv", frame.assign(z="5")], [frame.assign(y=1), "a.csv"]):
        with pytest.raises(qb.DataError, match="text in one part"):
            qb.quantize(parts, label=["z", "y"])


def test_files_and_frames_must_have_the_same_columns():
    write({"a.csv": "a\n1.200\n", "b.csv": "a,c\n1,2\n"})
    for parts in (["a.csv", {"a": [3], "c": [1]}], [{"a": [3]}, "b.csv"]):
        with pytest.raises(qb.DataError, match='"c" that the first part lacks'):
            qb.quantize(parts)
    assert qb.quantize([{"a": [3]}, "a.csv"], thousands=".", decimal=",").bins().tolist() == [[0], [1]]


def test_a_sketch_reads_later_tables_as_its_first():
    write({"a.csv": "a;w\n1.200;1\n2.500;1\n3.100;8\n"})
    options = {"thousands": ".", "decimal": ",", "weight": "w"}
    assert run_tool("sketch", "a.csv", "a.qsk", max_bin=2, **options).returncode == 0
    assert run_tool("sketch", ["a.qsk", "a.csv"], "b.qsk").returncode == 0
    for cuts in (qb.Sketch(2).push("a.csv", **options).push("a.csv").cuts(), qb.Cuts.load("b.qsk")):
        assert (cuts[0].minimum, cuts[0].values.tolist(), cuts[0].present) == (1200, [3100], 6)
    heavy = {"a": [1, 2, 3, 4], "w": [1, 1, 1, 99]}
    assert qb.Sketch(2).push({"a": [1], "w": [1]}, weight="w").push(heavy).cuts()[0].values.tolist() == [4]


def test_a_reference_without_values_takes_text_from_a_csv_file():
    write({"a.csv": "s,x\n,1\n,2\n"})
    qb.quantize("a.csv", path="a.qbin")
    for name, quantize in every_way({"b.csv": "s,x\na,1\nb,2\n"}, "b.csv").items():
        assert quantize(ref="a.qbin").bins().tolist() == [[M, 0], [M, 1]], name


@pytest.mark.parametrize("kind", [pa.list_(pa.int64()), pa.null()])
def test_a_reference_gives_the_length_of_lists_that_are_all_null(kind):
    qb.quantize(pa.table({"v": [[1, 2], [3, 4]]}), path="a.qbin")
    for name, quantize in every_way({"b.parquet": {"v": pa.nulls(1, kind)}}, "b.parquet").items():
        assert quantize(ref="a.qbin").bins().tolist() == [[M, M]], name


def test_ordered_numbers_stay_numbers_unless_they_get_new_bins():
    falling = pd.Categorical([5, 3, 1], [5, 3, 1], ordered=True)
    frame = pd.DataFrame({"y": falling, "w": falling, "id": falling, "x": [1, 2, 3]})
    expected = ([[0], [1], [2]], [[5, 3, 1], [5, 3, 1], None], {"id": [5, 3, 1]})
    qb.quantize({"y": [1, 3, 5]}, categorical="y", path="a.qbin")
    for name, quantize in every_way({"a.feather": frame}, "a.feather").items():
        assert contents_of(quantize(label="y", weight="w", keep="id")) == expected, name
        assert quantize(ref="a.qbin").bins().tolist() == [[2], [1], [0]], name


def test_arrow_and_polars_columns_outside_a_table():
    words = pa.chunked_array([pa.array(["a", "b", None]).dictionary_encode()])
    long = [2**60, 2**60 + 1, None]
    levels = pl.Series(["low", "high", None], dtype=pl.Enum(["low", "high"]))
    for cells in (words, pa.array(long), pl.concat([pl.Series(long[:1]), pl.Series(long[1:])], rechunk=False), levels):
        assert qb.quantize({"c": cells}).bins().tolist() == qb.quantize(cells).bins().tolist() == [[0], [1], [M]]
    for role in ("label", "group"):
        with pytest.raises(qb.DataError, match="row 2.* is missing"):
            qb.quantize(np.arange(3), **{role: words})
    assert qb.quantize(np.arange(2), label=pl.Series(["b", "a"])).label.tolist() == [1, 0]
