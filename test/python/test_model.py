"""A model that is trained through a bridge scores the user's own table as it scores the binned rows."""

import contextlib
import pickle
import warnings
from decimal import Decimal

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost as xgb

import quantbin as qb

pytestmark = pytest.mark.filterwarnings("error")

# Each lets a few trees fit small tables exactly.
LIGHTGBM = {
    "verbose": -1,
    "num_threads": 2,
    "learning_rate": 1,
    "min_data_in_leaf": 1,
    "min_data_per_group": 1,
    "cat_smooth": 0,
    "cat_l2": 0,
    "num_leaves": 300,
}
XGBOOST = {"eta": 1, "lambda": 0, "max_depth": 10, "nthread": 2}
TRAINERS = ["lightgbm", "xgboost"]


def train(trainer, data, y, rounds=3, encoded=False, **settings):
    """Returns the booster, its cuts, and its scores of the binned rows that it was trained on."""
    matrix = qb.quantize(data, label=y, **settings)
    if trainer == "xgboost":
        binned = qb.xgboost.matrix(data, y, ref=matrix, encoded=encoded)
        booster = xgb.train(XGBOOST | {"max_bin": binned.max_bin}, binned, rounds)
        return booster, matrix.cuts, booster.predict(binned)
    scores = []

    def keep(predictions, dataset):
        scores.append(predictions.copy())
        return "kept", 0, False

    dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1}, encoded=encoded)
    return lgb.train(LIGHTGBM, dataset, rounds, valid_sets=[dataset], feval=keep), matrix.cuts, scores[-1]


def train_on_any_numbers(*arguments, **settings):
    """For tables whose categories may be numbers that are not their own codes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "score through quantbin.Model")
        return train(*arguments, **settings)


def bare_scores(booster, data):
    """By each way that the booster has to score a table itself."""
    if isinstance(booster, lgb.Booster):
        return [lambda: booster.predict(data)]
    return [lambda: booster.inplace_predict(data), lambda: booster.predict(xgb.DMatrix(data, enable_categorical=True))]


def assert_scores(found, right):
    np.testing.assert_allclose(found, right, rtol=0, atol=1e-4)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    "levels, ordered", [(["low", "mid", "high"], False), (["low", "mid", "high"], True), ([30, 7, 11], False)]
)
def test_a_frames_categories_are_scored_in_any_order(trainer, levels, ordered):
    frame = pd.DataFrame({"level": pd.Categorical(levels * 50, categories=levels, ordered=ordered)})
    booster, cuts, _ = train(trainer, frame, [0, 10, 20] * 50)
    for order in (levels, levels[::-1], sorted(levels)):
        rows = pd.DataFrame({"level": pd.Categorical(levels, categories=order)})
        for score in bare_scores(pickle.loads(pickle.dumps(booster)), rows):
            assert_scores(score(), [0, 10, 20])
    for score in bare_scores(booster, pd.DataFrame({"level": pd.Categorical(levels[2:])})):
        assert_scores(score(), [20])
    model = pickle.loads(pickle.dumps(qb.Model(booster, cuts)))
    assert_scores(model.predict(pl.DataFrame({"other": 1, "level": levels[::-1]})), [20, 10, 0])


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    "column, settings",
    [
        (pd.Series([30, -7, 11] * 50), {"categorical": "x"}),
        (pd.Series(list("abc") * 50, dtype="category"), {"max_categories": 2}),
        (pd.Series(list("abc") * 50), {}),
        (pd.Categorical([30, 7, 11] * 50, [30, 7, 11], ordered=True), {}),
        (pd.cut([1, 2, 3] * 50, 3), {}),
    ],
)
def test_a_booster_refuses_a_frame_that_it_would_misread(trainer, column, settings):
    frame = pd.DataFrame({"x": column})
    booster, cuts, right = train_on_any_numbers(trainer, frame, [0, 10, 20] * 50, **settings)
    assert len(set(right)) > 1
    assert_scores(qb.Model(booster, cuts).predict(frame), right)
    for score in bare_scores(booster, frame):
        with pytest.raises((TypeError, ValueError)):
            score()


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("dtype", ["i8", "u2", "f4"])
@pytest.mark.parametrize("form", [pl.DataFrame, pa.table, lambda columns: np.column_stack(list(columns.values()))])
def test_whole_numbers_are_their_own_codes(trainer, dtype, form):
    table = form({"desk": np.array([10, 2024, 0, 40] * 50, dtype), "x": np.ones(200, dtype)})
    booster, cuts, _ = train(trainer, table, [0, 1, 2, 3] * 50, categorical=0)
    assert cuts.encode(table)[:4, 0].tolist() == [10, 2024, 0, 40]
    assert_scores(qb.Model(booster, cuts).predict(table), [0, 1, 2, 3] * 50)
    may_refuse = trainer == "xgboost" and not isinstance(table, np.ndarray)  # It may want a categorical type.
    for score in bare_scores(booster, table):
        with contextlib.suppress(ValueError) if may_refuse else contextlib.nullcontext():
            assert_scores(score(), [0, 1, 2, 3] * 50)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("levels", [[-1, 0, 1], [0.5, 1, 2], [10_001, 60_601, 94_103]])
def test_a_bridge_warns_of_numbers_that_cannot_be_their_own_codes(trainer, levels):
    rows = np.array(levels * 50)[:, None]
    with pytest.warns(UserWarning, match="score through quantbin.Model.*'f0'"):
        booster, cuts, _ = train(trainer, rows, [0, 1, 2] * 50, categorical=0)
    assert cuts.encode(rows[:3]).ravel().tolist() == [0, 1, 2]
    assert_scores(qb.Model(booster, cuts).predict(rows[:3]), [0, 1, 2])


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame, pa.table, lambda columns: [pl.DataFrame(columns)]])
@pytest.mark.parametrize("levels", [[-1, 0, 1], [0.5, 1.0, 2.0], [10_001, 60_601, 94_103]])
def test_lightgbms_bridge_refuses_an_arrow_frame_that_its_booster_would_misread(form, levels):
    table, y = form({"zip": levels * 50, "x": np.ones(150)}), [0, 1, 2] * 50
    with pytest.raises(qb.UsageError, match="'zip' for their codes.*encoded=True"):
        train("lightgbm", table, y, categorical="zip")
    booster, cuts, _ = train("lightgbm", table, y, categorical="zip", encoded=True)
    assert_scores(qb.Model(booster, cuts).predict(table), y)
    assert_scores(booster.predict(cuts.encode(table)), y)


@pytest.mark.parametrize("form", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("trainer, other", [("xgboost", 1.0), ("lightgbm", "text")])
def test_a_booster_refuses_an_arrow_frame_whose_numbers_are_not_their_codes(trainer, other, form):
    table = form({"zip": [10_001, 60_601, 94_103] * 50, "x": [other] * 150})
    booster, cuts, _ = train(trainer, table, [0, 1, 2] * 50, categorical="zip")
    assert_scores(qb.Model(booster, cuts).predict(table), [0, 1, 2] * 50)
    for score in bare_scores(booster, table):
        with pytest.raises((ValueError, lgb.basic.LightGBMError)):
            score()


@pytest.mark.parametrize("absent", ["missing", "zero"])
@pytest.mark.parametrize("values", [[0, 1, 2], [0, -1, 2], [0, -2, -1]])
@pytest.mark.parametrize("categorical", [None, 0])
def test_lightgbm_scores_sparse_rows_whatever_an_absent_cell_is(absent, values, categorical):
    rows, y = scipy.sparse.csr_matrix(np.array(values * 50, float)[:, None]), [10, 0, 5] * 50
    is_misread = categorical is not None and min(values) < 0  # LightGBM has no negative categories.
    booster, cuts, _ = train("lightgbm", rows, y, absent=absent, categorical=categorical, encoded=is_misread)
    assert_scores(qb.Model(booster, cuts).predict(rows), y)
    with pytest.raises(qb.UsageError, match="for their codes") if is_misread else contextlib.nullcontext():
        assert_scores(train("lightgbm", rows, y, absent=absent, categorical=categorical)[0].predict(rows), y)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(list("abc") * 50, ["é", "a", "b", "c"]),
        pd.Categorical([b"a", b"b", b"c"] * 50),
        np.array([10_001, 60_601, 94_103] * 50),
    ],
)
def test_xgboost_refuses_a_numbered_frame_that_it_would_misread(column, quantized):
    frame, y = pd.DataFrame({0: column}), [0, 10, 20] * 50
    matrix = qb.quantize(frame, label=y, categorical=[0])
    binned = qb.xgboost.matrix(matrix) if quantized else qb.xgboost.matrix(frame, y, ref=matrix)
    booster = xgb.train(XGBOOST, binned, 3)
    assert_scores(qb.Model(booster, matrix).predict(frame), y)
    for score in bare_scores(booster, frame):
        with pytest.raises((TypeError, ValueError)):
            score()


def test_lightgbms_bridge_refuses_sparse_rows_under_cuts_of_dense_ones():
    cells, y = np.array([[np.nan], [-1], [1]] * 50), [0, 10, 20] * 50
    rows, cuts = scipy.sparse.csr_matrix(np.nan_to_num(cells)), qb.quantize(cells).cuts
    with pytest.raises(qb.UsageError, match="absent cells as zeros"):
        train("lightgbm", rows, y, ref=cuts)
    assert_scores(qb.Model(train("lightgbm", rows, y, ref=cuts, encoded=True)[0], cuts).predict(rows), y)


def test_the_contributions_of_several_sparse_tables_are_joined_for_each_class():
    rows = scipy.sparse.csr_matrix(np.tile(np.eye(3), (40, 1)))
    matrix = qb.quantize(rows, label=[0, 1, 2] * 40)
    parameters = LIGHTGBM | {"objective": "multiclass", "num_class": 3}
    model = qb.Model(lgb.train(parameters, qb.lightgbm.dataset(matrix, params={"verbose": -1}), 2), matrix)
    whole, parts = (model.predict(data, pred_contrib=True) for data in (rows, [rows[:50], rows[50:]]))
    assert len(parts) == 3 and all((one != two).nnz == 0 for one, two in zip(whole, parts, strict=True))


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("step", ["1ns", "1ms", "977ms"])
def test_fine_times_keep_every_bin(trainer, step):
    frame = pd.DataFrame({"at": pd.date_range("2024-05-01 12:00:00.001", periods=20_000, freq=step)})
    bins = qb.quantize(frame).bins()[:, 0]
    booster, cuts, _ = train(trainer, frame, bins, rounds=10)
    assert len(set(bins)) == 256
    assert np.abs(qb.Model(booster, cuts).predict(frame) - bins).max() < 0.1


@pytest.mark.parametrize("step", [1, 1_000_003])
def test_lightgbm_keeps_the_bins_of_integers_that_no_double_holds(step):
    frame = pd.DataFrame({"id": 2**60 + 1 + step * np.arange(20_000)})
    bins = qb.quantize(frame).bins()[:, 0]
    booster, cuts, _ = train("lightgbm", frame, bins)
    assert_scores(qb.Model(booster, cuts).predict(frame), bins)
    if step > 256:  # Doubles then tell the rows apart.
        assert_scores(booster.predict(frame), bins)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("made, scored", [("f4", "f8"), ("f8", "f4")])
def test_a_decimal_scores_alike_in_both_widths(trainer, made, scored):
    decimals = np.array([0.1, 0.2, 0.3, 0.7, 0.9] * 20)[:, None]
    booster, cuts, _ = train(trainer, decimals.astype(made), [0, 1, 2, 3, 4] * 20)
    rows = decimals[:5].astype(scored)
    assert cuts.transform(rows).ravel().tolist() == [0, 1, 2, 3, 4]
    for score in [*bare_scores(booster, rows), lambda: qb.Model(booster, cuts).predict(rows)]:
        assert_scores(score(), [0, 1, 2, 3, 4])


@pytest.mark.parametrize("rows", [6000, 300_000])
def test_floats_that_were_held_as_doubles_have_the_same_bins_as_floats(rows):
    floats = np.random.default_rng(5).normal(size=(rows, 1)).astype(np.float32)
    doubles = floats.astype(np.float64)
    matrix = qb.quantize([floats[:2000], doubles[2000:]])
    expected = np.searchsorted(matrix.cuts[0].values, doubles, "right")
    assert np.array_equal(matrix.bins(), expected)
    assert np.array_equal(matrix.cuts.transform(floats), expected)


def test_rows_are_encoded_into_a_given_array():
    rows = np.array([[0.5, -3], [np.nan, 8], [2.5, 8]])
    cuts, expected = qb.quantize(rows, categorical=[1]).cuts, [[0.5, 0], [np.nan, 1], [2.5, 1]]
    for dtype in (np.float32, np.float64):
        out = np.zeros((3, 2), dtype)
        assert cuts.encode([rows[:1], rows[1:]], out=out) is out
        assert np.array_equal(out, expected, equal_nan=True)
    for shape in ((2, 2), (4, 2), (2, 3), 6):
        with pytest.raises(qb.UsageError, match=r"shape \(3, 2\)"):
            cuts.encode(rows, out=np.zeros(shape))
    with pytest.raises(qb.UsageError, match="float32 or float64"):
        cuts.encode(rows, out=np.zeros((3, 2), np.int32))
    with pytest.raises(qb.UsageError, match="row-major"):
        cuts.encode(rows, out=np.zeros((3, 2), order="F"))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_dense_copy_of_a_sparse_table_scores_as_it_does(trainer):
    cells = np.array([[0, 0], [1, -1], [0, 2]] * 50, float)
    booster, cuts, _ = train(trainer, scipy.sparse.csr_matrix(cells), [10, 0, 5] * 50)
    assert_scores(qb.Model(booster, cuts).predict(cells[:3]), [10, 0, 5])
    if trainer == "xgboost":
        assert_scores(booster.predict(qb.xgboost.matrix(cells[:3], ref=cuts)), [10, 0, 5])


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("declared", [list("dcba"), np.array([9, 7, 5, 3], "i4"), np.array([3, 2, 1, 0], "i1")])
def test_categories_may_be_unused_or_narrow_integers(trainer, declared):
    frame = pd.DataFrame({"x": pd.Categorical.from_codes([1, 2, 3] * 50, declared)})
    booster, cuts, _ = train(trainer, frame, [0, 10, 20] * 50)
    for score in [*bare_scores(booster, frame[:3]), lambda: qb.Model(booster, cuts).predict(frame[:3])]:
        assert_scores(score(), [0, 10, 20])


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels", [[True, False], [1, 10, 2], ["1", "10", "2"], [b"b", b"a"], [0.5, 0.1], [Decimal("0.5"), Decimal("0.1")]]
)
def test_categories_of_any_type_are_scored_rightly_or_refused(trainer, ordered, levels):
    codes = np.arange(300) % len(levels)
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, levels, ordered)})
    booster, cuts, _ = train(trainer, frame, codes)
    assert_scores(qb.Model(pickle.loads(pickle.dumps(booster)), cuts).predict(frame), codes)
    for score in bare_scores(booster, frame):
        with contextlib.nullcontext() if isinstance(levels[0], str) else contextlib.suppress(ValueError, TypeError):
            assert_scores(score(), codes)


@pytest.mark.filterwarnings("ignore:.*LightGBM")
@pytest.mark.parametrize("values", [[-1, -1e-40, 1e-40, 1], [-2e-37, -1e-37, 1e-37, 0]])
def test_sparse_values_that_lightgbm_takes_for_zero_score_as_they_trained(values):
    rows = scipy.sparse.csr_matrix(np.repeat(values, 50)[:, None])
    matrix = qb.quantize(rows, label=np.repeat([0, 10, 20, 30], 50))
    dataset, trained = qb.lightgbm.dataset(matrix), []

    def note(scores, _):
        trained.append(scores.copy())
        return "none", 0, True

    booster = lgb.train(LIGHTGBM, dataset, 1, valid_sets=[dataset], feval=note)
    assert_scores(qb.Model(booster, matrix).predict(rows), trained[0])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, pd.DataFrame])
def test_xgboost_takes_a_raw_table_with_infinities(form):
    table = form(np.array([[-np.inf], [1], [2], [np.inf]] * 50, np.float32))
    matrix = qb.xgboost.matrix(table, [0, 1, 2, 3] * 50)
    booster = xgb.train({"eta": 1, "lambda": 0}, matrix, 1)
    # XGBoost can have no cut at infinity, so the last two values share a bin.
    assert np.allclose(qb.Model(booster, matrix.cuts).predict(table), [0, 1, 2.5, 2.5] * 50, atol=1e-5)


def test_xgboost_warns_of_integers_that_float32_merges():
    with pytest.warns(UserWarning, match="XGBoost reads float32.*'day'"):
        qb.xgboost.matrix(pd.DataFrame({"day": [20240103, 20240104, 20240105]}))


def test_xgboost_knows_the_features_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["v", "w"])
    matrix = qb.xgboost.matrix(frame, frame.v - frame.w)
    booster = xgb.train({"monotone_constraints": {"w": 1}}, matrix, 5)
    assert (np.diff(booster.inplace_predict(pd.DataFrame({"v": 0.5, "w": np.arange(9) / 9}))) >= 0).all()
    with pytest.raises(ValueError, match="feature_names mismatch"):
        booster.inplace_predict(frame[["w", "v"]])
    assert_scores(qb.Model(booster, matrix).predict(frame[["w", "v"]]), booster.predict(matrix))
    assert qb.xgboost.matrix(frame.set_axis(["a[0]", "a_0_"], axis=1)).feature_names == ["a_0_", "a_0__1"]
    assert qb.xgboost.matrix(frame.to_numpy(), feature_names=["p", "q"]).feature_names == ["p", "q"]


@pytest.mark.parametrize("under_ref", [False, True])
@pytest.mark.parametrize("as_frame", [False, True])
def test_xgboosts_missing_value_is_missing_in_the_cuts(under_ref, as_frame):
    rows = np.array([-999.0, 1, 2, 3] * 30)[:, None]
    data = pd.DataFrame(rows, columns=["x"]) if as_frame else rows
    matrix = qb.xgboost.matrix(data, [7, 1, 2, 3] * 30, missing=-999, ref=qb.quantize(data) if under_ref else None)
    assert matrix.num_nonmissing() == 90 and matrix.cuts.transform(data)[0, 0] == -1
    assert under_ref or matrix.cuts[0].values.tolist() == [2, 3]
    assert_scores(qb.Model(xgb.train(XGBOOST, matrix, 3), matrix).predict(data[:4]), [7, 1, 2, 3])


def test_xgboost_takes_its_usual_arguments():
    frame = pd.DataFrame({"town": pd.Categorical(["a", "b", None] * 30), "x": [0.0, 0, 1] * 30})
    matrix = qb.xgboost.matrix(frame, [1, 2, 3] * 30, missing=0, enable_categorical=True)
    assert matrix.num_nonmissing() == 90
    assert_scores(xgb.train(XGBOOST, matrix, 3).predict(matrix)[:3], [1, 2, 3])
    assert qb.xgboost.matrix(np.array([[5, 1], [9, 2]]), feature_types=["c", "q"]).cuts.categorical == [0]

    rows = np.arange(2000.0)[:, None]
    for own, table, parameters in [(64, 16, {}), (500, 256, {"max_bin": 500})]:
        matrix = qb.xgboost.matrix(rows, rows, ref=qb.quantize(rows, max_bin=table, columns={0: {"max_bin": own}}))
        assert len(set(xgb.train(XGBOOST | parameters, matrix, 9).predict(matrix))) == own

    repeated = scipy.sparse.csr_matrix(([1.0, 2, 1, 2] * 30, [0] * 120, np.cumsum([0] + [2, 1, 1] * 30)), (90, 1))
    matrix = qb.xgboost.matrix(repeated, [30, 10, 20] * 30)
    assert_scores(qb.Model(xgb.train(XGBOOST, matrix, 3), matrix).predict(np.array([[1], [2], [3]])), [10, 20, 30])
    assert repeated.nnz == 120


def test_lightgbm_gets_several_base_margins_to_a_row(tmp_path):
    random = np.random.default_rng(2)
    margins = random.integers(-99, 99, (50_000, 3)) / 8
    matrix = qb.quantize(random.random((50_000, 2)), label=np.arange(50_000) % 3, base_margin=margins, memory="3M")
    parameters = {"verbose": -1, "num_threads": 2}
    qb.lightgbm.save_dataset(tmp_path / "a.bin", matrix)
    for dataset in (qb.lightgbm.dataset(matrix, params=parameters), lgb.Dataset(tmp_path / "a.bin", params=parameters)):
        assert np.array_equal(dataset.construct().get_init_score(), margins)
        assert lgb.train(parameters | {"objective": "multiclass", "num_class": 3}, dataset, 2).num_trees() == 6


def test_lightgbm_trains_with_its_usual_parameters_or_says_why_not(capfd):
    rows = np.random.default_rng(3).random((2000, 2))
    matrix = qb.quantize(rows, label=rows[:, 0], max_bin=63)
    dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1, "max_bin": 63})
    for refused in ({"linear_tree": True}, {"max_bin": 15}, {"zero_as_missing": True}, {"use_missing": "false"}):
        with pytest.raises(qb.UsageError, match=next(iter(refused))):
            lgb.train({"verbose": -1} | refused, dataset, 2)
        with pytest.raises(qb.UsageError, match=next(iter(refused))):
            qb.lightgbm.dataset(matrix, params=refused)
    for taken in ({}, {"max_bin": 63}, {"max_bin": 255, "min_data_in_bin": 1, "subsample_for_bin": 50}):
        valid = qb.lightgbm.dataset(qb.quantize(rows[:99], label=rows[:99, 0], ref=matrix), params={"verbose": -1})
        booster = lgb.train({"verbose": -1} | taken, dataset, 50, valid_sets=[valid])
        assert np.abs(booster.predict(rows) - rows[:, 0]).max() < 0.03
        assert lgb.cv({"verbose": -1} | taken, dataset, 50, nfold=2, stratified=False)["valid l2-mean"][-1] < 0.001
    assert "Fatal" not in capfd.readouterr().err
    lgb.Booster({"verbose": -1, "linear_tree": True}, dataset).update()


@pytest.mark.parametrize("absent", ["missing", "zero"])
@pytest.mark.parametrize("density", [0.02, 0.2, 0.6])
def test_lightgbm_takes_quantized_gradients_on_sparse_rows(absent, density):
    random = np.random.default_rng(4)
    rows = scipy.sparse.random(5000, 40, density, "csr", rng=random, data_rvs=lambda count: random.normal(size=count))
    y = rows @ random.normal(size=40)
    matrix = qb.quantize(rows, label=y, absent=absent)
    parameters = {"verbose": -1, "use_quantized_grad": True, "num_threads": 2}
    for layout in ("force_row_wise", "force_col_wise"):
        booster = lgb.train(parameters | {layout: True}, qb.lightgbm.dataset(matrix, params={"verbose": -1}), 60)
        assert np.corrcoef(booster.predict(rows), y)[0, 1] > 0.8


def test_a_column_of_another_kind_is_refused():
    days = pd.Series(pd.date_range("2024-01-01", periods=3))
    kinds = [days, days - days[0], days.astype("M8[s]").astype("int64"), days.astype(str)]
    for made, column in enumerate(kinds):
        cuts = pickle.loads(pickle.dumps(qb.quantize(column.to_frame("x")).cuts))
        for other in kinds[:made] + kinds[made + 1 :]:
            for call in (cuts.transform, cuts.encode, lambda rows, cuts=cuts: qb.xgboost.matrix(rows, ref=cuts)):
                with pytest.raises(qb.DataError, match="where the cuts were made"):
                    call(other.to_frame("x"))
    assert qb.quantize(days.astype("M8[s]")).cuts.transform(days.astype("M8[ms]")).ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("given", [0.7, np.float32(0.7)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_special_or_missing_decimal_matches_both_widths(given, dtype):
    rows = np.array([[0.1], [0.7], [0.9]], dtype)
    assert qb.quantize(rows, missing=given).bins().ravel().tolist() == [0, -1, 1]
    assert qb.quantize(rows, columns={0: {"special": [given], "max_bin": 3}}).bins().ravel().tolist() == [0, 1, 2]


def test_masked_labels_are_refused():
    rows, labels = np.ones((3, 1)), np.ma.masked_equal([1, -1, 2], -1)
    for call in (qb.xgboost.matrix, lambda *given: qb.quantize(given[0], label=given[1])):
        with pytest.raises(qb.DataError, match="`label` is masked in row 1"):
            call(rows, labels)
    assert qb.quantize(rows, label=np.ma.masked_equal([1, 0, 2], -1)).label.tolist() == [1, 0, 2]


def test_a_model_passes_arguments_on_and_checks_what_it_is_given():
    frame = pd.DataFrame({"x": np.arange(300.0), "town": list("abc") * 100})
    y = (frame.town == "b").astype(int)
    booster, cuts, right = train("xgboost", frame, y)
    model, parts = qb.Model(booster, cuts), [frame[:100], frame[100:]]
    assert_scores(model.predict(parts, pred_contribs=True).sum(axis=1), right)
    shifted = model.predict(parts, base_margin=frame.x) - model.predict(frame, base_margin=np.zeros(300))
    assert_scores(shifted, frame.x)
    for kind in (lgb.LGBMClassifier(verbose=-1), xgb.XGBClassifier()):
        estimator = kind.fit(cuts.encode(frame), y)
        assert np.array_equal(qb.Model(estimator, cuts).predict_proba(frame)[:, 1] > 0.5, y)
    raw = frame.assign(town=pd.Categorical(frame.town, categories=list("cab")))
    for kind in (lgb.LGBMClassifier(verbose=-1), xgb.XGBClassifier(enable_categorical=True)):
        with pytest.raises(qb.UsageError, match="other codes for its categories"):
            qb.Model(kind.fit(raw, y), cuts)
    with pytest.raises(qb.UsageError, match="2 features, but the cuts have 1"):
        qb.Model(booster, qb.quantize(frame[["x"]]))
    with pytest.raises(qb.UsageError, match="another order"):
        qb.Model(booster, qb.quantize(frame[["town", "x"]]))
    with pytest.raises(qb.UsageError, match="not a model"):
        qb.Model(cuts, booster)


def test_a_catboost_model_gets_its_categories_as_they_are():
    frame = pd.DataFrame({"x": [1.0, -1, 3] * 50, "town": list("abcde") * 30, "desk": [4, 9] * 75})
    cuts = qb.quantize(frame, categorical="desk", max_categories=3, missing=-1).cuts
    y = np.random.default_rng(0).random(150)
    for rows, hashed in [(frame.replace(-1, np.nan), ["town", "desk"]), (cuts.encode(frame, np.float32), [])]:
        booster = catboost.CatBoostRegressor(20, verbose=0, allow_writing_files=False).fit(rows, y, hashed)
        assert_scores(qb.Model(booster, cuts).predict(frame[["desk", "town", "x"]]), booster.predict(rows))


def draw_numbers(random, rows, for_xgboost):
    makers = [
        lambda: random.normal(size=rows),
        lambda: random.normal(size=rows).round(random.integers(0, 4)),
        lambda: np.where(
            random.random(rows) < 0.6, random.choice([0, 0.7, 0.1]), random.exponential(size=rows).round(3)
        ),
        lambda: random.integers(-5, random.choice([6, 3000]), rows).astype(float),
        lambda: 1e6 + random.integers(0, 9000, rows) / 8,
    ]
    if not for_xgboost:  # It refuses infinities, and float32 has no such small numbers.
        makers += [lambda: random.choice([-np.inf, -1e-50, 0, 1e-50, 1e-20, 2.5, np.inf], rows)]
    choice = random.integers(len(makers))
    return makers[choice](), choice < 5


def draw_column(random, rows, for_xgboost):
    """Returns it with its own settings, whether it is to be declared categorical, and whether a booster can read it."""
    gaps = random.random(rows) < random.choice([0, 0.2])
    kind = random.choice(["floats", "floats", "integers", "category", "text", "codes", "time"])
    own = {}
    if kind == "floats":
        values, readable = draw_numbers(random, rows, for_xgboost)
        values = np.where(gaps, np.nan, values).astype(random.choice(["f4", "f8"]))
        choices = [{}, {"max_bin": 7}, {"special": [0.7, 0]}, {"cuts": [0.1, 0.3]}, {"missing": [0.7, -1]}]
        own = choices[random.integers(len(choices))]
        return pd.Series(values), own, False, readable and "missing" not in own
    if kind == "integers":
        values = random.integers(0, 500, rows) * random.choice([1, 2**21 + 1, 2**53 + 1])
        return pd.Series(values), own, False, True
    if kind == "time":
        ticks = random.integers(0, random.choice([50, 10**6]), rows) + random.choice([0, 1_700_000_000])
        values = ticks.astype(f"{random.choice(['M', 'm'])}8[{random.choice(['s', 'ms', 'ns'])}]")
        return pd.Series(values).mask(gaps), own, False, False
    count = random.integers(2, 30)
    pools = [[f"w{at}" for at in range(40)], [f"é{at}ü" for at in range(40)], range(40), range(-9, 9000, 200)]
    pools.append(range(3, 4000, 100))
    pool = pools[random.integers(2 if kind == "codes" else 0, 2 if kind == "text" else 5)]
    levels = random.permutation(pool)[:count]
    own = {"max_categories": 4} if random.random() < 0.2 else {}
    codes = random.integers(0, count, rows)
    if kind == "codes":
        return pd.Series(levels[codes]), own, True, True
    column = pd.Series(pd.Categorical.from_codes(np.where(gaps, -1, codes), levels))
    return column.astype(object) if kind == "text" else column, own, False, True


def draw_frame(random, rows, for_xgboost):
    drawn = {f"c {at}": draw_column(random, rows, for_xgboost) for at in range(random.integers(1, 6))}
    settings = {
        "columns": {name: own for name, (_, own, _, _) in drawn.items() if own},
        "categorical": [name for name, (_, _, declared, _) in drawn.items() if declared],
    }
    frame = pd.DataFrame({name: column for name, (column, *_) in drawn.items()})
    return frame, settings, all(readable for *_, readable in drawn.values())


def draw_columnar(random, rows, for_xgboost):
    """A Polars or Arrow frame. LightGBM has no place for pooling."""
    frame, settings, readable = draw_frame(random, rows, for_xgboost)
    cuts = qb.quantize(frame, **settings).cuts
    # Polars has no categories of numbers, so these become plain numbers too.
    settings["categorical"] = [
        own.name for own in cuts if own.kind == "categorical" and not isinstance(own.values, list)
    ]
    frame = frame.astype(dict.fromkeys(settings["categorical"], "Int64"))
    for name in [] if for_xgboost else settings["categorical"]:
        readable &= not cuts[name].pooled
    table = pa.Table.from_pandas(frame)
    return pl.from_arrow(table) if random.random() < 0.5 else table, settings, readable


def draw_sparse(random, rows, for_xgboost):
    width = random.integers(1, 9)
    cells = np.column_stack([draw_numbers(random, rows, True)[0] for _ in range(width)])
    categorical = [0] if random.random() < 0.4 else []
    if categorical:
        cells[:, 0] = random.integers(0, 9, rows) * random.integers(1, 4)
    stored = random.random(cells.shape) < random.choice([0.05, 0.25, 0.7, 1], width)
    # Only zeros that are frequent enough to have a bin of their own can be told from absent cells.
    stored &= (cells != 0) | (random.random(width) < 0.5) & ((cells == 0).mean(axis=0) > 0.3)
    cells[random.random(cells.shape) < random.choice([0, 0.05])] = np.nan
    table = scipy.sparse.csr_matrix((cells[stored].astype(random.choice(["f4", "f8"])), stored.nonzero()), cells.shape)
    columns = {width - 1: {"missing": [0.7, 3]}} if random.random() < 0.2 else {}
    absent = "missing" if for_xgboost else random.choice(["missing", "zero"])
    return table, {"absent": str(absent), "categorical": categorical, "columns": columns}, not columns


def with_categories_shuffled(frame, random):
    def shuffled(column):
        if not isinstance(column.dtype, pd.CategoricalDtype):
            return column
        return column.cat.reorder_categories(column.cat.categories[random.permutation(len(column.cat.categories))])

    return pd.DataFrame({name: shuffled(frame[name]) for name in frame})


@pytest.mark.filterwarnings("ignore:XGBoost reads float32")
@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("draw", [draw_frame, draw_columnar, draw_sparse])
def test_drawn_tables_score_as_their_bins_do(trainer, draw, seeds=range(80)):
    scored_bare = 0
    for seed in seeds:
        random = np.random.default_rng(seed)
        rows = random.choice([300, 1500, 6000])
        table, settings, readable = draw(random, rows, trainer == "xgboost")
        settings["max_bin"] = int(random.choice([12, 255, 256]))
        bins = qb.quantize(table, **settings).bins()
        # Neighbouring bins have unrelated labels, so a row that is scored in the wrong one shows.
        y = sum(random.normal(size=own.max() + 2)[own] for own in bins.T.astype(int))
        try:
            booster, cuts, right = train_on_any_numbers(trainer, table, y, **settings)
        except qb.UsageError as refusal:
            assert "encoded=True" in str(refusal) and (trainer, draw) == ("lightgbm", draw_columnar), seed
            (booster, cuts, right), readable = train(trainer, table, y, encoded=True, **settings), False
        raw = with_categories_shuffled(table, random) if draw is draw_frame else table
        assert np.allclose(qb.Model(booster, cuts).predict(raw), right, rtol=0, atol=1e-5), seed
        for score in bare_scores(booster, raw) if readable else []:
            try:
                found = score()
            except (KeyError, TypeError, ValueError, lgb.basic.LightGBMError):
                assert draw is not draw_sparse and cuts.categorical, seed
                continue
            assert np.allclose(found, right, rtol=0, atol=1e-5), seed
            scored_bare += 1
    assert scored_bare >= len(seeds) // 10


@pytest.mark.parametrize("draw", [draw_frame, draw_columnar, draw_sparse])
def test_a_small_table_gives_lightgbm_the_dataset_that_its_file_does(draw, tmp_path, seeds=range(40)):
    pushed = 0
    for seed in seeds:
        random = np.random.default_rng(seed)
        table, settings, _ = draw(random, 601, False)
        matrix = qb.quantize(table, max_bin=int(random.choice([12, 255, 300])), **settings)
        roles = {"label": random.random(601), "weight": random.random(601), "group": np.arange(601) // 9}
        matrix = matrix.replace(**{role: own for role, own in roles.items() if random.random() < 0.7})
        params = {"verbose": -1, "tree_learner": "data" if seed % 5 == 0 else "serial"}
        dataset = qb.lightgbm.dataset(matrix, params=params, encoded=True)
        pushed += dataset.label is None  # LightGBM's own construction reads the labels back.
        dataset.save_binary(first := tmp_path / f"{seed}.pushed")
        dataset._free_handle().save_binary(second := tmp_path / f"{seed}.loaded")
        assert first.read_bytes() == second.read_bytes(), seed
    assert pushed > len(seeds) // 2


@pytest.mark.filterwarnings("ignore:.* reads float32")
@pytest.mark.parametrize("draw", [draw_frame, draw_sparse])
def test_drawn_tables_score_as_their_bins_do_by_the_routes_from_bins(draw, seeds=range(25)):
    for seed in seeds:
        random = np.random.default_rng(seed)
        table, settings, _ = draw(random, 900, False)
        matrix = qb.quantize(table, max_bin=int(random.choice([12, 256])), **settings)
        matrix = matrix.replace(
            label=sum(random.normal(size=own.max() + 2)[own] for own in matrix.bins().T.astype(int))
        )
        binned = (qb.xgboost.matrix, qb.xgboost.external_matrix)[seed % 2](matrix, encoded=True)
        dataset = qb.lightgbm.dataset(matrix, params={"verbose": -1}, encoded=True)
        booster = xgb.train(XGBOOST | {"max_bin": binned.max_bin}, binned, 2)
        assert np.allclose(qb.Model(booster, matrix).predict(table), booster.predict(binned), rtol=0, atol=1e-5), seed

        first = lgb.train(LIGHTGBM, dataset, 2)
        lgb.train(LIGHTGBM, dataset, 1, init_model=first)
        assert np.allclose(qb.Model(first, matrix).predict(table), dataset.get_init_score(), rtol=0, atol=1e-9), seed

        pool = qb.catboost.pool(matrix)
        model = catboost.CatBoostRegressor(8, 1, verbose=0, allow_writing_files=False, thread_count=2)
        model.fit(pool, eval_set=pool, use_best_model=False)
        assert np.allclose(qb.Model(model, matrix).predict(table), model.get_test_eval(), rtol=0, atol=1e-5), seed
