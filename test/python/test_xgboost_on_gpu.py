"""A host table gives XGBoost one model on a GPU by each route. It needs a GPU, CuPy and XGBoost's GPU wheel."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb

import quantbin as qb

PARAMETERS = {"device": "cuda", "max_depth": 4}


@pytest.fixture(autouse=True)
def gpu():
    if not pytest.importorskip("cupy").is_available() or not xgb.build_info()["USE_CUDA"]:
        pytest.skip("XGBoost has no GPU")


def draw(form):
    random = np.random.default_rng(0)
    cells = random.normal(size=(700_001, 8)).astype(np.float32)
    cells[random.random(cells.shape) < 0.1] = np.nan
    y = np.nansum(cells, axis=1)
    if form == "frame":
        codes = random.integers(0, 5, len(y))
        return pd.DataFrame(cells).add_prefix("x").assign(
            town=pd.Categorical.from_codes(codes, list("edcba"))
        ), y + codes
    if form == "sparse":
        return scipy.sparse.csr_matrix(np.where(cells > 1.5, cells, 0)), y
    return cells if form == "floats" else np.asfortranarray(cells, np.float64)[:, ::-1], y


@pytest.mark.parametrize("form", ["floats", "strided doubles", "frame", "sparse"])
def test_each_route_gives_the_model_of_the_host_matrix(form, monkeypatch):
    table, y = draw(form)
    quantized = qb.quantize(table, label=y)
    on_host = qb.xgboost.matrix(table, y, ref=quantized)
    right = qb.Model(xgb.train(PARAMETERS, on_host, 5), quantized).predict(table)
    routes = [qb.xgboost.matrix(table, y, ref=quantized, device="cuda"), qb.xgboost.matrix(quantized, device="cuda:0")]
    monkeypatch.setattr(qb.xgboost, "free_bytes", lambda device: 0)  # The table is now too large for the card.
    monkeypatch.setattr(qb.xgboost, "_PAGE_CELLS", 2**21)
    routes.append(qb.xgboost.matrix(table, y, ref=quantized, device="cuda"))
    for train in routes:
        valid = qb.xgboost.matrix(table[:999], y[:999], ref=train, device="cuda")
        booster = xgb.train(PARAMETERS, train, 5, evals=[(valid, "valid")], verbose_eval=False)
        np.testing.assert_allclose(qb.Model(booster, train).predict(table), right, atol=1e-4)
        np.testing.assert_allclose(booster.predict(valid), right[:999], atol=1e-4)
        if form == "frame":
            with pytest.raises(ValueError, match="feature_names"):
                booster.inplace_predict(table)


def test_device_rows_that_need_encoding_stay_there(monkeypatch):
    table, y = draw("floats")
    table[:, 0] = np.arange(len(y)) % 5
    table[::3, 1] = -999
    y, cuts = y + table[:, 0], qb.quantize(table, categorical=[0], columns={1: {"missing": -999}}).cuts
    right = qb.Model(xgb.train(PARAMETERS, qb.xgboost.matrix(table, y, ref=cuts), 5), cuts).predict(table)
    with monkeypatch.context() as patch:
        patch.delattr(qb.Cuts, "_encode_densely")  # The way to the host.
        train = qb.xgboost.matrix(pytest.importorskip("cupy").asarray(table), y, ref=cuts)
    np.testing.assert_allclose(qb.Model(xgb.train(PARAMETERS, train, 5), cuts).predict(table), right, atol=1e-4)


def test_a_missing_gpu_is_named():
    with pytest.raises(qb.DeviceError, match="GPU 99"):
        qb.xgboost.matrix(np.eye(2), device="cuda:99")
