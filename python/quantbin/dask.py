"""Cuts and bins of Dask arrays and data frames."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np

from . import _cluster
from ._cluster import Result, Task
from ._cuts import Cuts, bin_type
from ._errors import UsageError
from ._matrix import QuantizedMatrix

__all__ = ["make_cuts", "quantize", "transform"]


def _is_array(collection: Any) -> bool:
    # A frame has an attribute for each column, so its type is asked.
    return hasattr(type(collection), "chunks")


def _in_whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise UsageError(f"the array has {array.ndim} dimensions; give rows by columns")
    return array.rechunk({1: -1})


def _on_partition(task: Task[Result], index: int, table: Any, arrays: dict[str, Any]) -> Result:
    return task(index, [table], arrays)


class _Partitions:
    """Takes out of `arguments` the roles that are collections of their own."""

    def __init__(self, collection: Any, arguments: dict[str, Any]) -> None:
        if not dask.is_dask_collection(collection) or not hasattr(collection, "_meta"):
            raise UsageError(f"the table is a {type(collection).__name__}; give a Dask array or data frame")
        self._table = _in_whole_rows(collection) if _is_array(collection) else collection
        apart = {role: arguments.pop(role) for role in _cluster.ROLES if dask.is_dask_collection(arguments.get(role))}
        # Optimizing joins the partitions of a narrow frame, which would then no longer be those of the others.
        self._optimize = not apart
        self._parts = self._delayed(self._table)
        self._arrays = {role: self._delayed(values) for role, values in apart.items()}
        for role, parts in self._arrays.items():
            if len(parts) != len(self._parts):
                raise UsageError(f"`{role}` has {len(parts)} partitions, but the table has {len(self._parts)}")

    def _delayed(self, collection: Any) -> list[Any]:
        if not _is_array(collection):
            return list(collection.to_delayed(optimize_graph=self._optimize))
        return list(np.ravel((collection if collection.ndim == 1 else _in_whole_rows(collection)).to_delayed()))

    def run(self, task: Task[Result], merge: Callable[[int, Sequence[Result]], Result] | None = None) -> list[Result]:
        shared = dask.delayed(task, traverse=False)  # Once in the graph, since it may hold cuts.
        results = [
            dask.delayed(_on_partition)(shared, at, part, {role: parts[at] for role, parts in self._arrays.items()})
            for at, part in enumerate(self._parts)
        ]
        for level in _cluster.merge_levels(len(results)) if merge else ():
            step = _cluster.FAN_IN
            results = [dask.delayed(merge)(level, results[at : at + step]) for at in range(0, len(results), step)]
        return list(dask.compute(*results))

    def without_rows(self) -> Any:
        table = self._table
        return np.empty((0, table.shape[1]), table.dtype) if _is_array(table) else table._meta


def make_cuts(
    collection: Any,
    max_bin: int = 256,
    *,
    weight: Any = None,
    ignore: Any = None,
    threads: int | None = 1,
    **settings: Any,
) -> Cuts:
    """Sketches each partition, merges the sketches up a tree, and returns their cuts, within the certified error.

    Args:
        weight: A column's name, or a Dask array or series with the same partitions.
        ignore: Columns to leave out.
        threads: For each task.
        settings: Other arguments of `quantbin.quantize`, such as `label` and `categorical`.

    >>> import dask.array
    >>> make_cuts(dask.array.arange(8, chunks=3)[:, None], max_bin=2)[0].values.tolist()
    [4]
    """
    settings |= {"max_bin": max_bin, "weight": weight, "ignore": ignore, "threads": threads}
    return _cluster.make_cuts(_Partitions(collection, settings), settings)


def quantize(collection: Any, folder: str | os.PathLike[str], **arguments: Any) -> QuantizedMatrix:
    """Writes each partition's bins as a `.qbin` file under one set of cuts, and opens those as one table.

    Args:
        folder: A path that the workers and the driver share. It may hold an earlier result, which is then replaced.
        arguments: Those of `quantbin.quantize`, but for `exact`, `path`, `progress` and the options for files. A label,
            weight, group or base margin is a column, or a Dask collection with the same partitions. `threads` and
            `memory` are for each task, which has one thread by default.
    """
    return _cluster.quantize(_Partitions(collection, arguments), folder, arguments)


def _transform(part: Any, cuts: Cuts, threads: int | None) -> Any:
    bins = cuts.transform(part, threads=threads) if part.shape[0] else np.empty((0, len(cuts)), bin_type(cuts._core))
    return type(part)(bins, part.index, cuts.names) if hasattr(part, "columns") else bins


def transform(collection: Any, cuts: Cuts, *, threads: int | None = 1) -> Any:
    """The bins as a lazy collection of the same kind and partitions, with -1 for missing."""
    if not _is_array(collection):
        return collection.map_partitions(
            functools.partial(_transform, cuts=cuts, threads=threads), meta=_transform(collection._meta, cuts, threads)
        )
    rows = _in_whole_rows(collection)
    return rows.map_blocks(
        _transform, dask.delayed(cuts, traverse=False), threads, meta=np.empty((0, 0), bin_type(cuts._core))
    )
