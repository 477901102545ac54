import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from sklearn.utils import estimator_checks

import quantbin as qb
from quantbin.sklearn import QuantileBinner

ENCODINGS = ["ordinal", "onehot", "onehot-dense"]


def dense(rows):
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature names")
@pytest.mark.parametrize("encode", ENCODINGS)
def test_it_is_an_estimator(encode):
    binner = QuantileBinner(encode=encode)
    estimator_checks.check_estimator(binner)
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ):
        check("QuantileBinner", binner)


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize(("n_bins", "dtype"), [(4, np.float32), ([3, 5, 300], np.float64)])
def test_it_agrees_with_kbins_where_rows_divide_evenly(encode, n_bins, dtype):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 3)), columns=["a", "b", "c"])
    # Linear interpolation puts each edge strictly between the same two rows as ours.
    method = {"quantile_method": "linear"} if "quantile_method" in KBinsDiscretizer().get_params() else {}
    theirs = KBinsDiscretizer(n_bins, encode=encode, dtype=dtype, **method).fit(frame)
    ours = QuantileBinner(n_bins, encode=encode, dtype=dtype).fit(frame)
    expected, found = theirs.transform(frame), ours.transform(frame)
    assert (type(found), found.dtype) == (type(expected), expected.dtype)
    assert np.array_equal(dense(found), dense(expected))
    assert ours.n_bins_.tolist() == theirs.n_bins_.tolist()
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    values = pd.DataFrame(ours.inverse_transform(expected), columns=frame.columns)
    assert np.array_equal(dense(theirs.transform(values)), dense(expected))


def test_edges_rise_strictly_and_give_the_bins():
    rows = np.array([[0, 7, 1, np.nan, -np.inf], [1, 7, 2, np.nan, 0], [1, 7, np.inf, np.nan, 5e-324]])
    binner = QuantileBinner().fit(rows)
    for column, bins, edges in zip(rows.T, binner.transform(rows).T, binner.bin_edges_, strict=True):
        assert (edges[1:] > edges[:-1]).all()
        assert np.array_equal(np.where(np.isnan(column), -1, np.searchsorted(edges[1:-1], column, "right")), bins)
    edges = QuantileBinner().fit(2**60 + np.arange(5)[:, None]).bin_edges_[0]
    assert len(edges) == 6 and (np.diff(edges) > 0).all()


def test_a_missing_cell_has_no_one_hot_column():
    binner = QuantileBinner(2, encode="onehot").fit(np.float32([[1, 5], [2, 6]]))
    ones = binner.transform(np.float32([[np.nan, 6], [1, np.nan]]))
    assert ones.dtype == np.float32 and ones.toarray().tolist() == [[0, 0, 0, 1], [1, 0, 0, 0]]
    assert np.array_equal(binner.inverse_transform(ones), [[np.nan, 6], [1, np.nan]], equal_nan=True)
    for rows, cause in (([[1, 1, 0, 1]], "several bins"), ([[1, 0, 1]], "3 columns")):
        with pytest.raises(qb.UsageError, match=cause):
            binner.inverse_transform(rows)


@pytest.mark.filterwarnings("ignore:column 1 is categorical")
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frames_columns_keep_their_types(convert):
    frame = pd.DataFrame(
        {
            "id": 2**60 + np.arange(4),  # One double.
            "town": ["Rye", "Ely", None, "Ayr"],
            "visits": pd.array([4, None, 2, 3], "Int32"),
            "day": pd.date_range("2024", periods=4),
        }
    )
    binner = QuantileBinner([4, 2, 3, 2])
    bins = binner.fit_transform(convert(frame))
    assert bins.T.tolist() == [[0, 1, 2, 3], [2, 1, -1, 0], [2, -1, 0, 1], [0, 0, 1, 1]]
    assert binner.inverse_transform(bins)[:, 1].tolist() == ["Rye", "Ely", None, "Ayr"]


def test_frames_are_read_as_scikit_learn_reads_them():
    rows = np.arange(4)[:, None] * [1, -1]
    binner = QuantileBinner(2).fit(pd.DataFrame(rows).astype("category"))
    assert binner.transform(pd.DataFrame(rows, columns=[1, 0])).T.tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.coo_array])
def test_absent_sparse_cells_are_zeros(form):
    random = np.random.default_rng(2)
    rows = random.normal(size=(500, 4)) * (random.random((500, 4)) < [0, 0.1, 0.5, 1])
    expected = QuantileBinner(5).fit_transform(rows)
    assert np.array_equal(QuantileBinner(5).fit_transform(form(rows)), expected)
    assert np.array_equal(QuantileBinner(5).fit(rows[:99]).partial_fit(form(rows[99:])).transform(form(rows)), expected)


def test_no_table_becomes_an_array_of_floats():
    frame = pd.DataFrame({at: np.arange(100_000).astype(("f4", "i4", "u1", "i8")[at % 4]) for at in range(20)})
    for rows in (frame, scipy.sparse.eye_array(100_000, 20, format="csr")):
        tracemalloc.start()
        QuantileBinner().fit_transform(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * 100_000 * 20  # The bins take a byte each.


def test_negative_n_jobs_count_as_in_joblib():
    for n_jobs in (-2, -1000):
        binner = QuantileBinner(2, n_jobs=n_jobs)
        assert binner.fit_transform([[2], [1]]).tolist() == [[1], [0]]
        assert binner._threads() == joblib.effective_n_jobs(n_jobs)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_bins": [2, 3]}, "2 numbers, but X has 1"),
        ({"n_bins": [2.5]}, r"n_bins\[0\]"),
        ({"encode": "hot"}, "encode is 'hot'"),
        ({"dtype": np.uint8}, "signed"),
        ({"dtype": np.int8, "n_bins": 200}, "too narrow for 200"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(qb.UsageError, match=cause):
        QuantileBinner(**settings).fit_transform(np.arange(300)[:, None])


def test_each_features_bins_cannot_change_between_parts():
    with pytest.raises(qb.UsageError, match="n_bins has changed"):
        QuantileBinner([2]).fit([[1]]).set_params(n_bins=[3]).partial_fit([[2]])


def test_it_works_in_a_pipeline_with_names_and_weights(table):
    rows = table[["level", "income"]]
    labels = rows.level.abs() > 1
    model = make_pipeline(QuantileBinner(40), OneHotEncoder(), LogisticRegression())
    assert model.fit(rows, labels, quantilebinner__sample_weight=np.full(len(rows), 2)).score(rows, labels) > 0.97
    binned = QuantileBinner(4).set_output(transform="pandas").fit_transform(rows[100:])
    assert list(binned.columns) == ["level", "income"] and binned.index[0] == 100
    assert np.array_equal(binned.income == -1, rows.income[100:].isna())


def test_parts_edges_and_values():
    rows = np.arange(1.0, 13.0)[:, None]
    binner = QuantileBinner(4).partial_fit(rows[:5]).partial_fit(rows[5:])
    assert binner.bin_edges_[0].tolist() == [1, 4, 7, 10, 12]
    assert binner.transform(binner.inverse_transform([[0], [3], [-1]])).tolist() == [[0], [3], [-1]]
    assert binner.fit(pd.DataFrame(rows[:4]), sample_weight=[3, 1, 1, 0]).n_bins_.tolist() == [3]


@pytest.mark.parametrize("n_bins", [10, 256, 1000])
def test_many_parts_stay_within_the_default_error(n_bins):
    random = np.random.default_rng(3)
    rows = random.normal(size=(600_000, 3))
    rows[:, 1] = rows[:, 1].cumsum()
    rows[:, 2].sort()
    binner = QuantileBinner(n_bins)
    for part in np.array_split(rows, 12):
        binner = pickle.loads(pickle.dumps(binner.partial_fit(part)))
    for column, feature in zip(rows.T, binner.cuts_, strict=True):
        ranks = np.searchsorted(np.sort(column), feature.values) / len(rows)
        error = np.abs(ranks - np.arange(1, n_bins) / n_bins).max()
        assert error - 1 / len(rows) <= feature.rank_error <= 1 / 8 / max(n_bins, 256)
