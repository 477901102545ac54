import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import quantbin as qb


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers,
        Client(workers),
    ):
        yield


def test_an_arrays_cuts_are_within_their_certified_error():
    random = np.random.default_rng(4)
    rows = np.column_stack([random.normal(size=400_000), np.sort(random.lognormal(size=400_000))])
    weights = random.uniform(0.5, 2, len(rows))
    array = dask.array.from_array(rows, chunks=(20_000, 1))
    cuts = qb.dask.make_cuts(array, 64, weight=dask.array.from_array(weights, chunks=20_000))
    for column, own in zip(rows.T, cuts, strict=True):
        shares = np.array([weights[column < cut].sum() for cut in own.values]) / weights.sum()
        assert np.abs(shares - np.arange(1, 64) / 64).max() <= own.rank_error + 2 / weights.sum()
        assert own.rank_error <= 1 / 2048
    assert np.array_equal(qb.dask.transform(array, cuts).compute(), cuts.transform(rows))


def test_a_frame_with_text_and_empty_partitions(table):
    frame = dask.dataframe.from_pandas(table.sort_values("level", ignore_index=True), npartitions=10)
    frame = frame[frame.level > -1]
    cuts = qb.dask.make_cuts(frame, ignore="y")
    assert cuts["region"].values == ["east", "north", "south", "west"]
    assert cuts["level"].present == (table.level > -1).sum()
    binned = qb.dask.transform(frame, cuts).compute()
    assert tuple(binned.columns) == cuts.names
    assert np.array_equal(binned, cuts.transform(frame.compute()))


def test_columns_are_found_by_label_and_positions_count_the_tables_own():
    frame = pd.DataFrame({"y": [0, 1] * 6, "a": range(12), "chunks": [7, 8, 9] * 4})
    parts = dask.dataframe.from_pandas(frame, npartitions=3)
    cuts = qb.dask.make_cuts(parts, ignore="y", categorical=[2], columns={1: {"max_bin": 2}})
    assert [(own.kind, own.bins) for own in cuts] == [("numeric", 2), ("categorical", 3)]
    assert np.array_equal(qb.dask.transform(parts[["chunks", "a"]], cuts).compute(), cuts.transform(frame))
    numbered = dask.dataframe.from_pandas(pd.DataFrame(frame.to_numpy()), npartitions=3)
    cuts = qb.dask.make_cuts(numbered)
    assert np.array_equal(qb.dask.transform(numbered[[2, 0, 1]], cuts).compute(), cuts.transform(frame.to_numpy()))


def test_a_partition_whose_text_is_all_null():
    parts = dask.dataframe.from_pandas(pd.DataFrame({"s": [None, None, "a", "b"]}), npartitions=2)
    assert qb.dask.transform(parts, qb.dask.make_cuts(parts)).compute().s.tolist() == [-1, -1, 0, 1]
