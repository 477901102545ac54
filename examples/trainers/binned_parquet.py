"""Trains XGBoost and LightGBM from the binned Parquet export, a row group at a time, and scores raw rows."""

import functools
import json

import lightgbm as lgb
import numpy as np
import pyarrow.parquet as pq
import xgboost as xgb

from common import check_accuracy, encode, our_bins, quantbin, quantized_table


def bin_rows(table, features):
    """Raw rows as the bins that the models were trained on."""
    rows = encode(table, features, np.float64)
    for f, feature in enumerate(features):
        if feature["kind"] == "numeric":
            bins = np.searchsorted(np.array(feature["cuts"], np.float64), rows[:, f], side="right")
            rows[:, f] = np.where(np.isnan(rows[:, f]), np.nan, bins)
    return rows


def every_bin(features):
    """A small table with each feature's every bin number, and a missing cell: a reference that loses no rare bin."""
    numbers = np.arange(max(feature["bins"] for feature in features) + 1.0)
    return np.column_stack([np.where(numbers < feature["bins"], numbers, np.nan) for feature in features])


@functools.lru_cache(maxsize=1)
def read_group(file, group, width):
    columns = file.read_row_group(group).columns
    return np.column_stack([column.to_numpy().astype(np.float64) for column in columns[:width]])


class XgboostBatches(xgb.DataIter):
    def __init__(self, file, types):
        super().__init__()
        self.file, self.types, self.group = file, types, 0

    def reset(self):
        self.group = 0

    def next(self, input_data):
        if self.group == self.file.num_row_groups:
            return False
        label = self.file.read_row_group(self.group, ["label"])["label"].to_numpy()
        input_data(data=read_group(self.file, self.group, len(self.types)), label=label, feature_types=self.types)
        self.group += 1
        return True


class LightgbmBatch(lgb.Sequence):
    def __init__(self, file, group, width):
        self.file, self.group, self.width = file, group, width

    def __len__(self):
        return self.file.metadata.row_group(self.group).num_rows

    def __getitem__(self, index):
        return read_group(self.file, self.group, self.width)[index]


def train_xgboost(file, features):
    types = ["c" if feature["kind"] == "categorical" else "q" for feature in features]
    max_bin = max(2, *(feature["bins"] for feature in features))
    shared = dict(max_bin=max_bin, enable_categorical=True, nthread=1)
    reference = xgb.QuantileDMatrix(every_bin(features), feature_types=types, **shared)
    train = xgb.QuantileDMatrix(XgboostBatches(file, types), ref=reference, **shared)
    return xgb.train({"max_bin": max_bin, "objective": "binary:logistic", "nthread": 1}, train, 30)


def train_lightgbm(file, features):
    numbers = every_bin(features)
    parameters = {"max_bin": len(numbers), "min_data_in_bin": 1, "feature_pre_filter": False, "enable_bundle": False,
                  "objective": "binary", "num_threads": 1, "verbose": -1}
    shared = dict(params=parameters,
                  categorical_feature=[f for f, feature in enumerate(features) if feature["kind"] == "categorical"])
    batches = [LightgbmBatch(file, group, len(features)) for group in range(file.num_row_groups)]
    label = file.read(["label"])["label"].to_numpy()
    train = lgb.Dataset(batches, label, reference=lgb.Dataset(numbers, **shared), **shared)
    return lgb.train(parameters, train, 60)


with quantized_table() as (table, labels):
    quantbin("export", "table.qbin", "--to", "parquet", "--batch-rows", "4096", "-o", "bins.parquet")

    features = json.loads(quantbin("inspect", "table.qbin", "--json"))["features"]
    file = pq.ParquetFile("bins.parquet")
    rows = bin_rows(table, features)
    xgboost_scores = train_xgboost(file, features).inplace_predict(rows)
    lightgbm_scores = train_lightgbm(file, features).predict(rows)

    assert file.num_row_groups > 1
    stored = np.vstack([read_group(file, group, len(features)) for group in range(file.num_row_groups)])
    assert np.array_equal(stored, rows, equal_nan=True) and np.array_equal(np.nan_to_num(rows, nan=-1), our_bins())
    check_accuracy(f"XGBoost {xgb.__version__} from {file.num_row_groups} row groups", xgboost_scores, labels)
    check_accuracy(f"LightGBM {lgb.__version__} from {file.num_row_groups} row groups", lightgbm_scores, labels)
