"""The real LightGBM, XGBoost and CatBoost, on our bins and cuts."""

import json
import subprocess
import sys
from pathlib import Path

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb

import quantbin as qb

SETTINGS = {"objective": "binary", "verbose": -1, "num_threads": 2, "min_data_in_leaf": 5, "min_data_per_group": 5}


def binned_scores(datasets, settings, rounds=40):
    """Trains on the first dataset, and returns the model with its scores of each dataset's own bins."""
    scores = {}

    def keep(predictions, dataset):
        scores[id(dataset)] = predictions.copy()
        return "kept", 0, False

    model = lgb.train(settings, datasets[0], rounds, valid_sets=datasets, feval=keep)
    return model, [scores[id(dataset)] for dataset in datasets]


def assert_close(found, right):
    np.testing.assert_allclose(found, right, rtol=0, atol=1e-12)


@pytest.mark.parametrize("max_bin", ["10", "255", "256"])
def test_lightgbm_trains_twice_on_an_exported_file_and_scores_raw_rows_alike(tool, tmp_path, table, max_bin):
    table = table.assign(day=table.day.dt.day_of_year)  # Float32 does not hold nanoseconds.
    parts = {"train": table[:4001], "valid": table[4001:].assign(level=lambda rows: rows.level.mask(rows.visits == 2))}
    for name, rows in parts.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        tool(
            "quantize",
            f"{name}.csv",
            "--label",
            "y",
            "-o",
            f"{name}.qbin",
            *(["--max-bin", max_bin] if name == "train" else ["--ref", "train.qbin"]),
        )
        said = tool("export", f"{name}.qbin", "--to", "lightgbm-dataset", "-o", f"{name}.bin")
        assert ("--max-bin 255" in said) == (max_bin == "256")
    cuts = qb.Cuts.load(tmp_path / "train.qbin")
    train = lgb.Dataset(tmp_path / "train.bin", params={"verbose": -1})
    datasets = [train, lgb.Dataset(tmp_path / "valid.bin", reference=train)]
    for layout in ("force_row_wise", "force_col_wise"):
        model, scores = binned_scores(datasets, SETTINGS | {layout: True}, rounds=100)
        for rows, right in zip(parts.values(), scores, strict=True):
            for dtype in (np.float32, np.float64):
                assert_close(model.predict(cuts.encode(rows, dtype)), right)
        assert np.mean((scores[0] > 0.5) == parts["train"].y) > 0.9
    assert tuple(model.feature_name()) == cuts.names


@pytest.mark.parametrize("absent", ["missing", "zero"])
@pytest.mark.parametrize("memory", [None, "3M"])
def test_lightgbm_on_sparse_rows(absent, memory):
    random = np.random.default_rng(5)
    shares = np.array([0.9, 0.2, 0.1, 0.001, 0, *[0.02] * 60])
    cells = np.where(random.random((30_001, 65)) < shares, random.integers(-200, 200, (30_001, 65)) + 0.5, 0)
    cells[:, 2] = np.abs(cells[:, 2]) // 20
    labels = (cells[:, 0] > 30) ^ (cells[:, 1] < 0) ^ (cells[:, 2] % 2 == 1) | (cells[:, 3] != 0)
    matrix = qb.quantize(
        scipy.sparse.csr_matrix(cells),
        label=labels,
        absent=absent,
        max_bin=254,
        categorical=2,
        memory=memory,
        threads=1,
    )
    raw = matrix.cuts.encode(cells if absent == "zero" else np.where(cells == 0, np.nan, cells))
    for layout in ("force_row_wise", "force_col_wise"):
        model, [scores] = binned_scores(
            [qb.lightgbm.dataset(matrix, params={"verbose": -1})], SETTINGS | {layout: True}
        )
        assert_close(model.predict(raw), scores)
        assert np.mean((scores > 0.5) == labels) > 0.99


def test_lightgbm_gets_weights_groups_margins_and_names_it_allows(table):
    rows = table.rename(columns={"level": "a b", "income": "a:b"})
    weights, margins = np.arange(len(rows)) % 3 + 0.5, np.arange(len(rows)) % 8 / 8
    matrix = qb.quantize(
        rows, max_bin=64, label="y", weight=weights, group=np.arange(len(rows)) // 7, base_margin=margins, memory="3M"
    )
    with pytest.warns(UserWarning, match="'a b', 'a:b'"):
        dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1})
    assert dataset.get_feature_name()[:3] == ["a_b", "a_b_1", "refund"]
    assert np.array_equal(dataset.get_label(), rows.y) and np.array_equal(dataset.get_weight(), weights)
    assert np.array_equal(dataset.get_init_score(), margins)
    assert dataset.get_group().tolist() == [7] * 857 + [1]
    assert lgb.train({"objective": "lambdarank", "verbose": -1}, dataset, 3).num_trees() == 3


def test_lightgbm_validates_and_cross_validates(table):
    train = qb.quantize(table[:4000], label="y", max_bin=255)
    valid = qb.quantize(table[4000:], label="y", ref=train)
    model, scores = binned_scores([qb.lightgbm.dataset(train), qb.lightgbm.dataset(valid)], SETTINGS)
    assert_close(model.predict(train.cuts.encode(table[4000:])), scores[1])
    assert lgb.cv(SETTINGS, qb.lightgbm.dataset(train), 20, nfold=2)["valid binary_logloss-mean"][-1] < 0.69


def test_xgboost_takes_our_cuts(table):
    rows = table.drop(columns="y")
    cuts = qb.quantize(rows[:4000]).cuts
    train = qb.xgboost.matrix(rows[:4000], table.y[:4000], ref=cuts)
    valid = qb.xgboost.matrix(rows[4000:], table.y[4000:], ref=train)
    model = xgb.train(
        {"objective": "binary:logistic", "max_depth": 8}, train, 40, evals=[(valid, "valid")], verbose_eval=False
    )
    assert np.array_equal(model.predict(valid), model.inplace_predict(cuts.encode(rows[4000:], np.float32)))
    assert np.mean((model.predict(train) > 0.5) == table.y[:4000]) > 0.95
    offsets, values = train.get_quantile_cut()
    assert np.array_equal(values[1 : offsets[1] - 1], cuts["level"].values.astype(np.float32))
    assert qb.xgboost.matrix(pd.DataFrame({"x": [1.0, 2, 3, 4]}), max_bin=2).cuts["x"].values.tolist() == [3]


@pytest.mark.parametrize("recipe", ["lightgbm_dataset", "xgboost_matrix"])
def test_the_recipes_learn(tmp_path, table, recipe):
    table.to_parquet(tmp_path / "a.parquet")
    script = Path(__file__).parents[2] / "examples" / "trainers" / f"{recipe}.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path / "a.parquet", "y"], text=True)
    assert float(printed.split()[-1]) > 0.93  # What LightGBM reaches on its own bins.


def test_a_folder_beyond_its_budget_is_quantized_once_for_every_trainer(tmp_path):
    random = np.random.default_rng(0)
    for part in range(8):  # 48 MB of doubles.
        frame = pd.DataFrame(random.normal(size=(62_500, 12))).add_prefix("x")
        frame.assign(y=frame.x0 + frame.x1 > 0).to_parquet(tmp_path / f"{part}.parquet", row_group_size=8192)
    script = Path(__file__).parents[2] / "examples" / "trainers" / "cross_validate.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path, "y", "12M", "2", "3"], text=True)
    accuracies = {line.split()[0]: float(line.split()[-1]) for line in printed.splitlines()}
    assert list(accuracies) == ["LightGBM", "XGBoost", "CatBoost"] and min(accuracies.values()) > 0.93


@pytest.fixture
def export(tool, tmp_path, table, monkeypatch):
    """Exports the table's cuts by the tool, and returns the notes beside them with the table's matrix."""

    def run(trainer, name):
        table.drop(columns="day").to_csv("a.csv", index=False)
        tool("quantize", "a.csv", "--label", "y", "--max-bin", "253", "-o", "a.qbin")
        assert "256 bins" not in tool("export", "a.qbin", "--to", trainer, "-o", name)
        return json.loads(Path(f"{name}.json").read_text()), qb.open("a.qbin")

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_forced_bounds_give_lightgbm_our_bins_but_for_a_split_at_zero(export, table, dtype):
    about, matrix = export("lightgbm", "bounds.json")
    rows = matrix.cuts.encode(table, dtype)
    train = lgb.Dataset(
        rows, table.y, categorical_feature=about["categorical"], params=about["parameters"] | {"verbose": -1}
    )
    # LightGBM shows its bins only in this dump, whose last lines are the rows.
    train.construct()._dump_text("dump.txt")
    theirs = [line.split(",") for line in Path("dump.txt").read_text().splitlines()[-len(rows) :]]
    for at, own in enumerate(matrix.cuts):
        signs = np.nan_to_num(np.sign(rows[:, at])) * (own.kind == "numeric")
        ours, column = list(zip(matrix.bins()[:, at], signs, strict=True)), [row[at] for row in theirs]
        assert len(set(ours)) == len(set(column)) == len(set(zip(ours, column, strict=True))), own.name


def test_the_tools_anchor_gives_xgboost_our_bins(export, table):
    about, matrix = export("xgboost", "anchor.npy")
    rows = matrix.cuts.encode(table, np.float32)
    shared = {
        "max_bin": about["parameters"]["max_bin"],
        "feature_types": about["feature_types"],
        "enable_categorical": True,
    }
    offsets, values = xgb.QuantileDMatrix(
        rows, ref=xgb.QuantileDMatrix(np.load("anchor.npy"), **shared), **shared
    ).get_quantile_cut()
    for at in set(range(len(matrix.cuts))) - set(about["categorical"]):
        theirs = np.searchsorted(values[offsets[at] + 1 : offsets[at + 1] - 1], rows[:, at], side="right")
        assert np.array_equal(np.where(np.isnan(rows[:, at]), -1, theirs), matrix.bins()[:, at])


def test_the_tools_borders_give_catboost_our_bins(export, table):
    about, matrix = export("catboost", "borders.tsv")
    rows = table[list(matrix.cuts.names)].fillna({"region": ""})
    train = catboost.Pool(rows, table.y, cat_features=about["categorical"])
    train.quantize(input_borders="borders.tsv", **about["parameters"])
    train.save_quantization_borders("saved.tsv")
    saved = np.loadtxt("saved.tsv", usecols=(0, 1))
    for at in set(range(len(matrix.cuts))) - set(about["categorical"]):
        values = rows.iloc[:, at].to_numpy(np.float32)
        above = np.searchsorted(saved[saved[:, 0] == at, 1].astype(np.float32), np.nan_to_num(values, nan=-np.inf))
        assert np.array_equal(above - int(np.isnan(values).any()), matrix.bins()[:, at])
