"""Drift: how differently two tables fall into the same bins."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import UsageError
from ._frames import is_path
from ._matrix import QuantizedMatrix, open
from ._settings import device_number, thread_count


@dataclass(frozen=True, eq=False, kw_only=True)
class Drift:
    """One feature's rows in two tables. `unseen` are those with a category that the cuts lack."""

    name: str
    psi: float
    """The population stability index, with missing and unseen as two more bins."""
    counts: NDArray[np.int64]
    missing: int
    unseen: int
    reference_counts: NDArray[np.int64]
    reference_missing: int
    reference_unseen: int


def _rows_by_feature(table: _core.BinCounts, offsets: NDArray[np.uint32]) -> list[tuple[NDArray[np.int64], int, int]]:
    if not table.unseen_apart:
        warnings.warn(
            "a matrix does not say which cells had unseen categories, so they count as missing; "
            "give its raw rows to tell them apart",
            stacklevel=3,
        )
    counts = np.split(table.counts.astype(np.int64), offsets[1:-1])
    return list(zip(counts, table.missing.tolist(), table.unseen.tolist(), strict=True))


def compare(
    reference: QuantizedMatrix | str | os.PathLike[str],
    data: Any,
    *,
    device: str | None = None,
    threads: int | None = None,
) -> list[Drift]:
    """Each feature's drift, in the features' order.

    Args:
        reference: A quantized matrix, or the path of one.
        data: Any table that `quantize` takes, with named columns matched by name, or a matrix with the same cuts.

    >>> import quantbin as qb
    >>> train = qb.quantize([[1], [2], [3], [4]], max_bin=2)
    >>> (drift,) = qb.compare(train, [[1], [3], [4], [9]])
    >>> drift.counts.tolist(), round(drift.psi, 3)
    ([1, 3], 0.275)
    """
    before = open(reference) if isinstance(reference, str | os.PathLike) else reference
    if not isinstance(before, QuantizedMatrix):
        raise UsageError(f"reference is a {type(reference).__name__}; give a quantized matrix, or the path of one")
    cuts = before.cuts
    if is_path(data) and os.fspath(data).endswith(".qbin"):
        data = open(data)
    if isinstance(data, QuantizedMatrix):
        other = data._core
    else:
        source = cuts._source(data)
        where = device_number(device, source.device)
        # Only a matrix in a file knows each feature's unseen categories.
        other = _core.quantize(
            source.table(), cuts._core, _core.Store(b"", 0), False, where, thread_count(threads), None
        )
    old, new = before._core.count_bins(), other.count_bins()
    indices, offsets = old.stability(new).tolist(), cuts._core.offsets
    features = zip(indices, _rows_by_feature(new, offsets), _rows_by_feature(old, offsets), strict=True)
    return [
        Drift(
            name=cuts._name(at),
            psi=psi,
            counts=counts,
            missing=missing,
            unseen=unseen,
            reference_counts=old_counts,
            reference_missing=old_missing,
            reference_unseen=old_unseen,
        )
        for at, (psi, (counts, missing, unseen), (old_counts, old_missing, old_unseen)) in enumerate(features)
    ]
