import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from quantbin.sklearn import QuantileBinner


def test_it_is_an_estimator():
    check_estimator(QuantileBinner())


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
