"""Trains one LightGBM model on several workers, each of which holds only its share of a folder's bins.

Usage: python distributed_lightgbm.py FOLDER WORKERS MODEL

The folder comes from `quantbin.dask.quantize` or `quantbin.spark.quantize`, with a label of two classes. Here the
workers are processes of one machine. On a cluster, run `train` on each machine with the list of them all.
"""

import contextlib
import multiprocessing
import pickle
import socket
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lightgbm

import quantbin as qb

PARAMETERS = {"objective": "binary", "num_iterations": 40, "num_threads": 1, "verbose": -1}


def train(folder: str, machines: list[str], rank: int) -> qb.Model:
    """Every worker ends with the same model."""
    share = qb.open(folder, part=rank, parts=len(machines))
    network = {
        "tree_learner": "data",
        "machines": machines,
        "num_machines": len(machines),
        "local_listen_port": int(machines[rank].split(":")[1]),
        "time_out": 5,  # Minutes to wait for another worker.
    }
    parameters = PARAMETERS | network
    booster = lightgbm.train(parameters, qb.lightgbm.dataset(share, params=parameters))
    return qb.Model(booster.free_network(), share.cuts)


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


if __name__ == "__main__":
    folder, workers, output = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    machines = free_addresses(workers)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        models = [pool.submit(train, folder, machines, rank) for rank in range(workers)]
        Path(output).write_bytes(pickle.dumps(models[0].result()))
