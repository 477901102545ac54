"""Settings for each column, kept columns, lists and times."""

import datetime
import decimal
import json

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quantbin as qb

COLUMNS = {
    "level": {"max_bin": 10, "cuts": [0.5], "special": [0]},
    "visits": {"missing": [3]},
    "region": {"max_categories": 2, "missing": ["west"]},
}


def test_settings_give_what_pandas_works_out_and_what_the_tool_gives(table, tool, tmp_path):
    matrix = qb.quantize(table, label="y", columns=COLUMNS)
    bins = pd.DataFrame(matrix.bins(), columns=matrix.cuts.names)
    assert matrix.cuts["level"].bins <= 10 and 0.5 in matrix.cuts["level"].values
    assert set(table.level[bins.level == bins.level[table.level == 0].iloc[0]]) == {0}
    assert ((bins.visits == -1) == (table.visits == 3)).all()
    towns = table.region.mask(table.region == "west")
    assert bins.region.tolist() == np.select([towns.isna(), towns == towns.mode()[0]], [-1, 0], 1).tolist()
    assert matrix.cuts["region"].pooled
    assert np.isnan(matrix.cuts.encode(table)[table.visits == 3, 4]).all()

    table.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "c.json").write_text(json.dumps(COLUMNS))
    tool("quantize", "t.parquet", "--label", "y", "--columns", "c.json", "-o", "t.qbin")
    assert np.array_equal(qb.open(tmp_path / "t.qbin").bins(), matrix.bins())
    halves = [qb.Sketch(columns=COLUMNS).push(half, ignore="y") for half in (table[:3000], table[3000:])]
    assert halves[0].merge(halves[1]).cuts()["region"].values == matrix.cuts["region"].values


def test_kept_columns_come_back_from_python_and_from_the_parquet_export(tool, tmp_path):
    kept = {
        "id": pa.array([2**64 - 1, 0, 5], pa.uint64()),
        "code": ["007", "", None],
        "count": [1, None, -3],
        "share": pa.array([0.1, None, 2], pa.float32()),
        "raw": [b"\xff\x00", b"a", None],
        "at": pa.array([datetime.datetime(2026, 1, 2, 3), None, datetime.datetime(1960, 1, 1)], pa.timestamp("ns")),
    }
    table = pa.table({"x": [3.0, 1.0, 2.0], **kept, "price": [decimal.Decimal("1.50")] * 3})
    pq.write_table(table, tmp_path / "t.parquet")
    tool("quantize", "t.parquet", "--keep", ",".join([*kept, "price"]), "-o", "t.qbin")
    tool("export", "t.qbin", "--to", "parquet", "-o", "bins.parquet")
    exported = pq.read_table(tmp_path / "bins.parquet")
    assert exported.select(list(kept)).equals(pa.table(kept))
    assert (exported["x"].to_pylist(), exported["price"][0].as_py()) == ([2, 0, 1], "1.50")

    matrix = qb.quantize(table, keep=list(kept), ignore="price")
    assert matrix.cuts.names == ("x",)
    assert [matrix.kept[name].tolist() for name in ("id", "code", "count")] == [
        table[name].to_pylist() for name in ("id", "code", "count")
    ]
    assert np.array_equal(matrix.kept["at"], table["at"].to_numpy(), equal_nan=True)


def test_a_list_of_fixed_size_is_a_feature_for_each_element(tool, tmp_path):
    rows = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    frame = pl.DataFrame({"y": rows[:, 0], "v": rows[:, 1:]})
    frame.write_parquet(tmp_path / "t.parquet")
    tool("quantize", "t.parquet", "--label", "y", "-o", "t.qbin")
    expected = qb.quantize(rows[:, 1:]).bins()
    for matrix in (
        qb.open(tmp_path / "t.qbin"),
        qb.quantize(frame, label="y"),
        qb.quantize(tmp_path / "t.parquet", label="y"),
    ):
        assert matrix.cuts.names == ("v[0]", "v[1]", "v[2]")
        assert np.array_equal(matrix.bins(), expected)
    assert np.array_equal(qb.quantize(frame["v"]).bins(), expected)
    assert qb.quantize(frame, ignore="v").cuts.names == ("y",)
    assert [own.bins for own in qb.quantize(frame, columns={"v": {"max_bin": 3}}).cuts] == [256, 3, 3, 3]


def test_times_are_marked_and_shown_as_times(table):
    for frame in (table, pl.from_pandas(table.assign(day=table.day.astype("M8[ms]")))):
        cuts = qb.quantize(frame).cuts
        assert (cuts["day"].time, cuts["level"].time) == ("instant", None)
        assert f"<td>{table.day.min().date()}</td>" in cuts._repr_html_()
    assert qb.quantize(pd.DataFrame({"wait": table.day - table.day.min()})).cuts["wait"].time == "duration"


def test_settings_name_dates_and_numbers_in_any_form():
    days = pd.to_datetime(["1900-01-01", "2020-01-01", "2020-06-01", "2021-01-01"])
    frame = pd.DataFrame({"day": days, "code": ["-1", "a", "b", "a"], "count": [-1, 1, 2, 1]})
    columns = {
        "day": {"max_bin": 2, "cuts": [datetime.date(2020, 12, 1)], "missing": ["1900-01-01"]},
        "code": {"missing": [-1]},
        "count": {"missing": ["-1"]},
    }
    assert qb.quantize(frame, columns=columns).bins().tolist() == [[-1, -1, -1], [0, 0, 0], [0, 1, 1], [1, 0, 0]]
    with pytest.warns(match='"code" is categorical'):
        qb.quantize(frame, columns={"code": {"cuts": [1]}})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("special", [0, 0.7, 5.5, -10])
def test_trainers_keep_a_special_value_apart(dtype, special):
    rows = np.repeat(np.arange(-100, 101) / 10, 20)[:, None]
    for max_bin in (8, 255):
        settings = {"max_bin": max_bin, "columns": {0: {"special": [special]}}}
        bins = qb.quantize(rows.astype(dtype), **settings).bins().ravel()
        train = qb.quantize(rows.astype(dtype), label=bins, **settings)
        parameters = {"num_leaves": 512, "min_data_in_leaf": 1, "learning_rate": 1, "verbose": -1}
        model = lightgbm.train(parameters, qb.lightgbm.dataset(train), 1)
        for raw in (rows, rows.astype(np.float32)):
            assert np.array_equal(model.predict(raw).round(), bins)
        matrix = qb.xgboost.matrix(rows.astype(dtype), ref=train)
        theirs = np.searchsorted(matrix.get_quantile_cut()[1], rows.astype(np.float32).ravel(), side="right")
        assert len(set(zip(theirs, bins, strict=True))) == len(set(theirs)) == len(set(bins))
