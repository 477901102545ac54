"""Times the user's whole job with and without quantbin, on all cores.

It needs the package with its `test` extra, and `gpu` needs CuPy and XGBoost's GPU wheel. Run it under `taskset` for
fewer cores. Each trainer is imported only where it is used, so that a job's peak memory is its own.
"""

import argparse
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import quantbin as qb

QUIET = {"verbose": -1}
TREES = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "base_score": 0.5}

clock = time.perf_counter


def dense_table(count: int, width: int = 32) -> tuple[Any, Any]:
    """Floats, with half of the columns normal and half skewed."""
    random = np.random.default_rng(1)
    rows = random.normal(size=(count, width)).astype(np.float32)
    labels = rows[:, 0] * rows[:, 1] + rows[:, 2:8].sum(axis=1) / 2 + random.normal(size=count) > 0
    rows[:, 1::2] = np.exp(rows[:, 1::2])
    return rows, labels.astype(np.float32)


def sparse_table(kind: str) -> tuple[Any, Any]:
    """200,000 rows of 20 one-hot columns of 100 levels, or 50,000 of 60 words that are hashed into 2^18 counts."""
    random = np.random.default_rng(1)
    if kind == "one-hot rows":
        width, indices = 2000, random.integers(0, 100, (200_000, 20)) + 100 * np.arange(20)
    else:
        width, indices = 2**18, random.zipf(1.2, (50_000, 60)) % 2**32 * 40_503 % 2**18
    offsets = np.arange(len(indices) + 1) * indices.shape[1]
    rows = scipy.sparse.csr_matrix((np.ones(indices.size, np.float32), indices.ravel(), offsets), (len(indices), width))
    rows.sum_duplicates()
    signal = rows @ random.normal(size=width)
    return rows, (signal > np.median(signal)).astype(np.float32)


def seconds(job: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        start = clock()
        _held = job()  # It is freed after the clock is read.
        return clock() - start

    return statistics.median(once() for _ in range(runs))


def compare(
    title: str, alone: Callable[[], object], with_ours: Callable[[], object], runs: int = 3, floor: float | None = None
) -> None:
    """With a floor, it says whether that holds. Our calls are the shorter, and vary more, so they get more runs."""
    theirs, ours = seconds(alone, runs), seconds(with_ours, 2 * runs + 1)
    verdict = "" if floor is None else f" {floor:g}: {'holds' if theirs / ours >= floor else 'MISSED'} |"
    print(f"| {title} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.3g} |{verdict}", flush=True)


def compare_binners(rows: Any) -> None:
    from sklearn.preprocessing import KBinsDiscretizer

    def case(title: str, table: Any, **settings: Any) -> None:
        compare(
            title,
            lambda: KBinsDiscretizer(256, encode="ordinal", **settings).fit_transform(table),
            lambda: qb.sklearn.QuantileBinner(256).fit_transform(table),
        )

    case("`fit_transform`, against `KBinsDiscretizer` fitted on all rows", rows, subsample=None)
    case("against its default, a sample of 200,000 rows", rows)
    case("the last with float64", rows.astype(np.float64))


def compare_lightgbm(rows: Any, labels: Any) -> None:
    import lightgbm

    def case(title: str, table: Any, label: Any, runs: int, floor: float) -> None:
        compare(
            f"{title} to a LightGBM `Dataset`",
            lambda: lightgbm.Dataset(table, label, params=QUIET).construct(),
            lambda: qb.lightgbm.dataset(qb.quantize(table, label=label, max_bin=255), params=QUIET),
            runs,
            floor,
        )

    case("array", rows, labels, 5, 8 if len(os.sched_getaffinity(0)) <= 2 else 6)
    case("100 x 20", rows[:100, :20].copy(), labels[:100], 201, 0.5)
    case("hashed text", *sparse_table("hashed text"), 3, 1)


def compare_xgboost(rows: Any, labels: Any) -> None:
    import xgboost

    def case(title: str, table: Any, label: Any, runs: int, floor: float | None) -> None:
        compare(
            f"{title} to a `QuantileDMatrix`",
            lambda: xgboost.QuantileDMatrix(table, label),
            lambda: qb.xgboost.matrix(table, label),
            runs,
            floor,
        )

    def pages(title: str, table: Any, floor: float) -> None:
        compare(
            f"{title} to XGBoost's pages, against that",
            lambda: xgboost.QuantileDMatrix(table, labels),
            lambda: qb.xgboost.external_matrix(qb.quantize(table, label=labels)),
            3,
            floor,
        )

    case("100 x 20", rows[:100, :20].copy(), labels[:100], 201, 0.4)
    case("hashed text", *sparse_table("hashed text"), 7, 0.8)
    case("array", rows, labels, 1, None)
    pages("array", rows, 12)
    pages("array with 10% NaN", np.where(np.random.default_rng(2).random(rows.shape) < 0.1, np.nan, rows), 8)


def compare_catboost(rows: Any, labels: Any) -> None:
    import catboost

    def alone() -> object:
        pool = catboost.Pool(rows, labels)
        pool.quantize()
        return pool

    def with_ours() -> object:
        return qb.catboost.pool(qb.quantize(rows, label=labels, max_bin=255))

    compare("array to a CatBoost pool", alone, with_ours, 5, 15)


def compare_sparse_training(kind: str) -> None:
    import lightgbm

    rows, labels = sparse_table(kind)
    theirs = lightgbm.Dataset(rows, labels, params=QUIET).construct()
    ours = qb.lightgbm.dataset(qb.quantize(rows, label=labels, max_bin=255), params=QUIET)
    binary = QUIET | {"objective": "binary"}
    title = f"LightGBM's 100 trees on {kind}, from its `Dataset`"
    compare(title, lambda: lightgbm.train(binary, theirs), lambda: lightgbm.train(binary, ours), 3, 0.9)


def train_from(parquet: Path, trainer: str, route: str, own_clock: Callable[[], float]) -> tuple[float, float]:
    """The seconds and the process's peak MiB for 100 trees. Alone, a trainer gets the file as a pandas frame."""
    import pandas

    library = __import__(trainer.lower())
    bridge = getattr(qb, trainer.lower())
    start = own_clock()
    if route == "alone":
        frame = pandas.read_parquet(parquet)
        labels = frame.pop("y")
        kinds = {"LightGBM": "Dataset", "XGBoost": "QuantileDMatrix", "CatBoost": "Pool"}
        data = getattr(library, kinds[trainer])(frame, labels)
    else:
        quiet = {"params": QUIET} if trainer == "LightGBM" else {}
        data = getattr(bridge, route)(qb.quantize(parquet, label="y", max_bin=255, memory="128M"), **quiet)
    if trainer == "LightGBM":
        library.train(QUIET | {"objective": "binary"}, data, 100)
    elif trainer == "XGBoost":
        library.train(TREES | {"max_bin": data.max_bin or 256}, data, 100)
    else:
        library.CatBoostClassifier(100, verbose=0, allow_writing_files=False).fit(data)
    return own_clock() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare_jobs(rows: Any, labels: Any, folder: Path) -> None:
    import pandas

    parquet = folder / "rows.parquet"
    pandas.DataFrame(rows).add_prefix("x").assign(y=labels).to_parquet(parquet, row_group_size=2**16)
    print("| Parquet file to 100 trees | s | peak MiB |")
    routes = {"LightGBM": ["dataset"], "XGBoost": ["matrix", "external_matrix"], "CatBoost": ["pool"]}
    for trainer, ours in routes.items():
        for route in ["alone", *ours]:
            # A process that was forked from this one would start with its peak.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
                elapsed, peak = fresh.submit(train_from, parquet, trainer, route, clock).result()
            print(f"| {trainer}, {route} | {elapsed:.1f} | {peak:.0f} |", flush=True)


def compare_on_gpu() -> None:
    import xgboost

    def ours(table: Any, label: Any) -> None:
        xgboost.train(TREES | {"device": "cuda"}, qb.xgboost.matrix(table, label, device="cuda"), 100)

    rows, labels = dense_table(8_000_000, 64)
    ours(rows[:999], labels[:999])  # CUDA starts.
    alone = xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, device="cuda")
    compare(
        "8 million x 64 host array to 100 trees on the GPU",
        lambda: alone.fit(rows, labels),
        lambda: ours(rows, labels),
        1,
        6,
    )


def compare_trainers(rows: Any, labels: Any, trainer: str, npy: Path) -> None:
    import xgboost
    from sklearn.metrics import roc_auc_score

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
    global clock
    parser = argparse.ArgumentParser(description=__doc__)
    choices = ["binners", "lightgbm", "xgboost", "catboost", "sparse", "jobs", "gpu", "trainer"]
    parser.add_argument("parts", nargs="+", choices=choices)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the dense table, which has 32 columns")
    parser.add_argument("--trainer", default="build/bin/example_trainer", help="the example, for the part `trainer`")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else clock
    rows, labels = dense_table(options.rows)
    if options.parts != ["jobs"]:
        print("| job | alone, s | with quantbin, s | times as fast | floor |")
    with tempfile.TemporaryDirectory() as folder:
        parts: dict[str, Callable[[], object]] = {
            "binners": lambda: compare_binners(rows),
            "lightgbm": lambda: compare_lightgbm(rows, labels),
            "xgboost": lambda: compare_xgboost(rows, labels),
            "catboost": lambda: compare_catboost(rows, labels),
            "sparse": lambda: list(map(compare_sparse_training, ["one-hot rows", "hashed text"])),
            "jobs": lambda: compare_jobs(rows, labels, Path(folder)),
            "gpu": compare_on_gpu,
            "trainer": lambda: compare_trainers(rows, labels, options.trainer, Path(folder, "rows.npy")),
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
