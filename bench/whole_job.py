"""Times the user's whole job with and without quantbin, on 2 million x 32 floats and all cores.

It needs the package with its `test` extra. Run it under `taskset` for fewer cores.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import KBinsDiscretizer

import quantbin as qb
import quantbin.lightgbm
import quantbin.sklearn
import quantbin.xgboost

QUIET = {"verbose": -1}
TREES = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "base_score": 0.5}


def seconds(job: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def compare(title: str, alone: Callable[[], object], with_ours: Callable[[], object], runs: int = 3) -> None:
    theirs, ours = seconds(alone, runs), seconds(with_ours, runs)
    print(f"| {title} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} |", flush=True)


def compare_binners(rows: Any) -> None:
    def case(title: str, table: Any, **settings: Any) -> None:
        compare(
            title,
            lambda: KBinsDiscretizer(256, encode="ordinal", **settings).fit_transform(table),
            lambda: quantbin.sklearn.QuantileBinner(256).fit_transform(table),
        )

    case("`fit_transform`, against `KBinsDiscretizer` fitted on all rows", rows, subsample=None)
    case("against its default, a sample of 200,000 rows", rows)
    case("the last with float64", rows.astype(np.float64))


def compare_datasets(rows: Any, labels: Any, parquet: Path, *, train: bool) -> None:
    def read() -> tuple[Any, Any]:
        frame = pd.read_parquet(parquet)
        return frame, frame.pop("y")

    def their_dataset() -> Any:
        return lightgbm.Dataset(*read(), params=QUIET).construct()

    def our_dataset() -> Any:
        return quantbin.lightgbm.dataset(qb.quantize(parquet, label="y", max_bin=255), params=QUIET)

    compare(
        "array to a LightGBM `Dataset`",
        lambda: lightgbm.Dataset(rows, labels, params=QUIET).construct(),
        lambda: quantbin.lightgbm.dataset(qb.quantize(rows, label=labels, max_bin=255), params=QUIET),
    )
    compare("Parquet file to that", their_dataset, our_dataset)
    binary = QUIET | {"objective": "binary"}
    if train:
        compare(
            "and on to 100 trees",
            lambda: lightgbm.train(binary, their_dataset()),
            lambda: lightgbm.train(binary, our_dataset()),
            1,
        )
    compare(
        "array to an XGBoost `QuantileDMatrix`",
        lambda: xgboost.QuantileDMatrix(rows, labels),
        lambda: quantbin.xgboost.matrix(rows, labels),
    )
    compare("Parquet file to that", lambda: xgboost.QuantileDMatrix(*read()), lambda: quantbin.xgboost.matrix(*read()))
    if train:
        compare(
            "and on to 100 trees",
            lambda: xgboost.train(TREES, xgboost.QuantileDMatrix(*read()), 100),
            lambda: xgboost.train(TREES, quantbin.xgboost.matrix(*read()), 100),
            1,
        )


def compare_trainers(rows: Any, labels: Any, trainer: str, npy: Path) -> None:
    stump = xgboost.QuantileDMatrix(rows, labels)
    ten = seconds(lambda: xgboost.train(TREES | {"max_depth": 1, "nthread": 1}, stump, 11))
    one = seconds(lambda: xgboost.train(TREES | {"max_depth": 1, "nthread": 1}, stump, 1))
    print(f"XGBoost's tree of depth 1 on one thread: {100 * (ten - one):.0f} ms")
    split = len(rows) * 4 // 5
    start = time.perf_counter()
    model = xgboost.train(TREES, xgboost.QuantileDMatrix(rows[:split], labels[:split]), 100)
    elapsed = time.perf_counter() - start
    print(f"XGBoost: {elapsed:.1f} s, AUC {roc_auc_score(labels[split:], model.inplace_predict(rows[split:])):.4f}")
    np.save(npy, np.column_stack([labels, rows]))
    print(
        "example trainer: {} s, AUC {}".format(
            *re.findall(r"\d+\.\d+", subprocess.check_output([trainer, npy], text=True))
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", nargs="?", help="the path of example_trainer; without it, no trees are grown")
    trainer = parser.parse_args().trainer
    random = np.random.default_rng(1)
    rows = random.normal(size=(2_000_000, 32)).astype(np.float32)
    labels = (rows[:, 0] * rows[:, 1] + rows[:, 2:8].sum(axis=1) / 2 + random.normal(size=len(rows)) > 0).astype(
        np.float32
    )
    rows[:, 1::2] = np.exp(rows[:, 1::2])
    print(
        f"LightGBM {lightgbm.__version__}, XGBoost {xgboost.__version__}\n| job | alone, s | with quantbin, s | times |"
    )
    compare_binners(rows)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(rows).add_prefix("x").assign(y=labels).to_parquet(Path(folder, "rows.parquet"))
        compare_datasets(rows, labels, Path(folder, "rows.parquet"), train=trainer is not None)
        if trainer is not None:
            compare_trainers(rows, labels, trainer, Path(folder, "rows.npy"))


if __name__ == "__main__":
    main()
