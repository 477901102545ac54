"""Quantizes a folder of Parquet files once, within a memory budget, and cross-validates three trainers on its bins.

Usage: python cross_validate.py FOLDER LABEL MEMORY FOLDS TREES, as in `data/ clicked 1G 5 100`. The label is 0 or 1.
"""

import sys
from typing import Any

import catboost
import lightgbm
import numpy as np
import xgboost

import quantbin as qb

folder, label, memory = sys.argv[1:4]
folds, trees = map(int, sys.argv[4:])


def with_lightgbm(train: qb.QuantizedMatrix, test: qb.QuantizedMatrix) -> tuple[Any, float]:
    parameters = {"objective": "binary", "metric": "binary_error", "learning_rate": 0.3, "verbose": -1}
    datasets = [qb.lightgbm.dataset(part, params=parameters) for part in (train, test)]
    booster = lightgbm.train(parameters, datasets[0], trees, valid_sets=datasets[1:])
    return booster, 1 - booster.best_score["valid_0"]["binary_error"]


def with_xgboost(train: qb.QuantizedMatrix, test: qb.QuantizedMatrix) -> tuple[Any, float]:
    pages = qb.xgboost.external_matrix(train)
    booster = xgboost.train({"objective": "binary:logistic", "max_bin": pages.max_bin}, pages, trees)
    return booster, np.mean((booster.predict(qb.xgboost.external_matrix(test, ref=pages)) > 0.5) == test.label)


def with_catboost(train: qb.QuantizedMatrix, test: qb.QuantizedMatrix) -> tuple[Any, float]:
    model = catboost.CatBoostClassifier(trees, 0.3, eval_metric="Accuracy", verbose=0, allow_writing_files=False)
    model.fit(qb.catboost.pool(train), eval_set=qb.catboost.pool(test), use_best_model=False)
    return model, model.evals_result_["validation"]["Accuracy"][-1]


table = qb.quantize(folder, label=label, max_bin=255, memory=memory)  # The bins go to a temporary file.
trainers = {"LightGBM": with_lightgbm, "XGBoost": with_xgboost, "CatBoost": with_catboost}
models: dict[str, list[qb.Model]] = {name: [] for name in trainers}  # Each scores raw tables, and pickles.
accuracies: dict[str, list[float]] = {name: [] for name in trainers}
for train, test in table.folds(folds, seed=1):
    for name, fit in trainers.items():
        booster, accuracy = fit(train, test)
        models[name].append(qb.Model(booster, table.cuts))
        accuracies[name].append(accuracy)
for name in trainers:
    print(f"{name} accuracy {np.mean(accuracies[name]):.4f}")
