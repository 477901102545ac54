"""Measures `quantbin.spark` and `quantbin.dask` on one machine. docs/clusters.md has the results.

spark         Fits both QuantileDiscretizers to a cached table of 1M x 32 floats, in local mode.
dask-memory   The peak memory of a worker, for ever more partitions of one size.
spark-memory  The same for Spark's Python workers.
tasks         The time and the bytes of each kind of task, on one thread, for the manual's projection.
"""

import argparse
import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import dask.array
import distributed
import numpy as np
import psutil
import pyarrow
from pyspark.ml.feature import QuantileDiscretizer
from pyspark.sql import SparkSession, functions

import quantbin as qb
from quantbin import _cluster

FEATURES = 32
NAMES = [f"x{at}" for at in range(FEATURES)]


@contextlib.contextmanager
def local_spark(cores: int) -> Iterator[Any]:
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {"spark.driver.memory": "4g", "spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    with SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate() as session:
        yield session


def spark_table(session: Any, rows: int, partitions: int) -> Any:
    columns = [functions.randn(seed << 20).cast("float").alias(name) for seed, name in enumerate(NAMES)]
    return session.range(rows, numPartitions=partitions).select(columns)


def cpu_seconds() -> float:
    """Of this process and all below it, the JVM and its Python workers among them."""
    own = psutil.Process()
    return float(sum(sum(process.cpu_times()[:4]) for process in [own, *own.children(recursive=True)]))


def time_discretizers(cores: int) -> None:
    arguments = {"numBuckets": 256, "inputCols": NAMES, "outputCols": [f"{name}_bin" for name in NAMES]}
    with local_spark(cores) as session:
        frame = spark_table(session, 1_000_000, cores).cache()
        columns = [np.sort(column.to_numpy()) for column in frame.toArrow().columns]
        estimators = {"Spark": QuantileDiscretizer(**arguments), "quantbin": qb.spark.QuantileDiscretizer(**arguments)}
        runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in estimators}
        for _ in range(6):
            for name, estimator in estimators.items():
                wall, cpu = time.perf_counter(), cpu_seconds()
                model = estimator.fit(frame)
                wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
                inner = [splits[1:-1] for splits in model.getSplitsArray()]
                ranks = np.array(list(map(np.searchsorted, columns, inner))) * 256 / len(columns[0])
                runs[name].append((wall, cpu, np.abs(ranks - np.arange(1, 256)).max()))
    for name, (first, *rest) in runs.items():
        wall, cpu, error = map(statistics.median, zip(*rest, strict=True))
        print(f"{name}: {wall:.2f} s, {cpu:.2f} CPU s, error {error:.3f} bin; the first {first[1]:.2f} CPU s")


def peak_mib(process: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def measure_dask(cores: int) -> None:
    rows = 10_000
    for partitions in (40, 320, 1280, 3840):
        workers = distributed.LocalCluster(
            n_workers=cores, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        with workers, distributed.Client(workers) as client, tempfile.TemporaryDirectory() as folder:
            random = dask.array.random.default_rng(0)
            qb.dask.quantize(random.random((partitions * rows, FEATURES), np.float32, chunks=(rows, -1)), folder)
            print(f"Dask, {partitions} partitions: {max(map(peak_mib, client.run(os.getpid).values())):.0f} MiB")


def measure_spark(cores: int) -> None:
    rows = 50_000
    for partitions in (40, 320):
        with local_spark(cores) as session, tempfile.TemporaryDirectory() as folder:
            qb.spark.quantize(spark_table(session, partitions * rows, partitions), folder)
            own = [child.pid for child in psutil.Process().children(True) if "pyspark.daemon" in child.cmdline()]
            print(f"Spark, {partitions} partitions: {max(map(peak_mib, own)):.0f} MiB in a Python worker")


class TimedPartitions:
    """Runs every task on this thread."""

    def __init__(self, count: int, rows: int, features: int, real: Any = np.float32) -> None:
        self.count, self.rows, self.features, self.real = count, rows, features, real

    def table(self, index: int) -> Any:
        cells = np.random.default_rng(index).standard_normal((self.features + 1, self.rows), self.real)
        return pyarrow.table(dict(zip([*NAMES[: self.features], "y"], cells, strict=True)))

    def without_rows(self) -> Any:
        return self.table(0)[:0]

    def run(self, task: Callable[..., Any], merge: Callable[[int, Sequence[Any]], Any] | None = None) -> list[Any]:
        def timed(name: str, work: Callable[..., Any], inputs: Iterator[tuple[Any, ...]]) -> list[Any]:
            results, seconds = [], 0.0
            for own in inputs:
                start = time.process_time()
                results.append(work(*own))
                seconds += time.process_time() - start
            sent = (
                f", {max(len(own.sketch) for own in results) / self.features / 1024:.0f} KiB a feature" if merge else ""
            )
            print(f"{name}: {len(results)} tasks of {seconds / len(results):.4f} CPU s{sent}")
            return results

        batches: Iterator[tuple[Any, ...]] = ((at, self.table(at).to_batches(10_000), {}) for at in range(self.count))
        results = timed("sketch" if merge else "write", task, batches)
        for level in _cluster.merge_levels(self.count) if merge else ():
            starts = range(0, len(results), _cluster.FAN_IN)
            groups = [(level, results[at : at + _cluster.FAN_IN]) for at in starts]
            results = timed(f"merge level {level}", merge, iter(groups)) if merge else results
        return results


def time_tasks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        made = _cluster.quantize(TimedPartitions(64, 1_000_000, FEATURES), folder, {"label": "y"})
        size, start = sum(file.stat().st_size for file in Path(folder).iterdir()), time.process_time()
        qb.open(folder)
        print(
            f"{size / made.shape[0]:.1f} bytes a row; opening takes {(time.process_time() - start) / 64:.5f} s a part"
        )
    for real in (np.float32, np.float64):
        cuts = _cluster.make_cuts(TimedPartitions(10_000, 50_000, 1, real), {"label": "y"})
        print(f"one feature of {real.__name__}: certified error {256 * cuts[0].rank_error:.3f} bin")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["spark", "dask-memory", "spark-memory", "tasks"])
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()
    if given.what == "tasks":
        time_tasks()
    else:
        {"spark": time_discretizers, "dask-memory": measure_dask, "spark-memory": measure_spark}[given.what](
            given.cores
        )
