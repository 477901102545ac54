"""Settings for each column, kept columns, lists and times."""

import datetime
import decimal
import json
import types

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


def test_settings_mean_the_same_in_python_types_and_in_others():
    rows = np.random.default_rng(7).integers(0, 40, (500, 3)).astype(np.float32)
    plain = {0: {"max_bin": 5, "cuts": [9.5]}, 1: {"special": [3], "missing": [4.0, "5"]}, 2: {"max_categories": 4}}
    other = {
        np.int8(0): {"cuts": 9.5, "max_bin": np.int64(5), "max_categories": None},
        1: types.MappingProxyType({"special": np.array([3]), "missing": (np.float64(4), "5")}),
        2: {"max_categories": np.uint8(4)},
    }
    cuts = qb.quantize(rows, categorical=2, columns=plain).cuts
    assert [own.bins for own in cuts] == [5, 39, 4] and 9.5 in cuts[0].values
    assert qb.quantize(rows, categorical=2, columns=other).cuts.to_bytes() == cuts.to_bytes()
    for wrong in (
        {"max_bin": 1},
        {"max_bin": 2**32 + 5},
        {"max_bin": 5.0},
        {"cuts": ["x"]},
        {"special": [None]},
        {1: 2},
    ):
        with pytest.raises(qb.UsageError):
            qb.quantize(rows, columns={0: wrong})


@pytest.mark.parametrize("rows", [900, 600_000])
def test_a_cap_keeps_the_heaviest_categories_though_their_type_changes(rows):
    chance = np.random.default_rng(8)
    codes, weight = (chance.random(rows) ** 2 * rows / 20).astype(np.int32), chance.integers(0, 1000, rows) / 8
    heaviest = np.sort(np.argsort(-np.bincount(codes, weight), kind="stable")[:19]).tolist()
    settings = {"categorical": 0, "max_categories": 20}
    parts = [codes[:200, None], codes[200:400, None].astype("f4"), codes[400:, None].astype("f8")]
    stored = qb.Sketch.from_bytes(qb.Sketch(**settings).push(parts[:2], weight=weight[:400]).to_bytes())
    for cuts in (
        qb.quantize(codes, weight=weight, **settings).cuts,
        qb.quantize(parts, weight=weight, **settings).cuts,
        stored.push(parts[2], weight=weight[400:]).cuts(),
    ):
        assert cuts[0].values[:19].tolist() == heaviest
    text = pd.Categorical.from_codes(codes, [f"{n:06}" for n in range(rows // 20)])
    cuts = qb.quantize(pd.Series(text), weight=weight, max_categories=20).cuts
    assert list(map(int, cuts[0].values[:19])) == heaviest
