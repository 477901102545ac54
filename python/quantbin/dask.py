"""Cuts and bins of Dask arrays and data frames."""

import copy
import functools
from typing import Any

import dask
import numpy as np

from ._cuts import Cuts, bin_type
from ._errors import UsageError
from ._sketch import Sketch

__all__ = ["make_cuts", "transform"]

_FAN_IN = 8


def _is_array(collection: Any) -> bool:
    # A frame has an attribute for each column, so its type is asked.
    return hasattr(type(collection), "chunks")


def _in_whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise UsageError(f"the array has {array.ndim} dimensions; give rows by columns")
    return array.rechunk({1: -1})


def _sketch(part: Any, weight: Any, ignore: Any, settings: dict[str, Any]) -> Sketch:
    sketch = Sketch(**settings)
    # An empty partition's columns may have the wrong types.
    return sketch.push(part, weight=weight, ignore=ignore) if part.shape[0] else sketch


def _merge(*parts: Sketch) -> Sketch:
    # Dask may run a task again, so its inputs must stay as they are.
    first, *others = sorted(parts, key=lambda part: part.rows == 0)
    return functools.reduce(Sketch.merge, others, copy.copy(first))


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
        ignore: Columns to leave out, such as the label.
        threads: For each task.
        settings: Others of `quantbin.Sketch`.

    >>> import dask.array
    >>> make_cuts(dask.array.arange(8, chunks=3)[:, None], max_bin=2)[0].values.tolist()
    [4]
    """
    settings |= {"max_bin": max_bin, "threads": threads}
    parts = (
        list(np.ravel(_in_whole_rows(collection).to_delayed())) if _is_array(collection) else collection.to_delayed()
    )
    weights = list(weight.to_delayed()) if dask.is_dask_collection(weight) else [weight] * len(parts)
    if len(weights) != len(parts) or not (weight is None or isinstance(weight, str) or dask.is_dask_collection(weight)):
        raise UsageError("weight must be a column's name, or a Dask collection with the table's partitions")
    level = [dask.delayed(_sketch)(part, own, ignore, settings) for part, own in zip(parts, weights, strict=True)]
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
    cuts: Cuts = level[0].cuts().compute()
    return cuts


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
