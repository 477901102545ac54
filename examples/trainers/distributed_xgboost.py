"""Trains one XGBoost model on several workers, each of which holds only its share of a folder's bins.

Usage: python distributed_xgboost.py FOLDER WORKERS MODEL

The folder comes from `quantbin.dask.quantize` or `quantbin.spark.quantize`, with a label of two classes. Here the
workers are processes of one machine. On a cluster, give the tracker an address that all reach, and run `train` on each.
"""

import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import xgboost
from xgboost import collective
from xgboost.tracker import RabitTracker

import quantbin as qb

PARAMETERS = {"objective": "binary:logistic", "nthread": 1}
ROUNDS = 20


def train(folder: str, tracker: dict[str, Any]) -> qb.Model:
    """Every worker ends with the same model."""
    with collective.CommunicatorContext(**tracker):
        share = qb.open(folder, part=collective.get_rank(), parts=collective.get_world_size())
        matrix = qb.xgboost.matrix(share, nthread=1)
        booster = xgboost.train(PARAMETERS | {"max_bin": matrix.max_bin}, matrix, ROUNDS)
    return qb.Model(booster, share.cuts)


if __name__ == "__main__":
    folder, workers, output = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    tracker = RabitTracker(workers, host_ip="127.0.0.1")
    tracker.start()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        models = [pool.submit(train, folder, tracker.worker_args()) for _ in range(workers)]
        Path(output).write_bytes(pickle.dumps(models[0].result()))
    tracker.wait_for()
