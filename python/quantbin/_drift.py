"""Drift: how differently two tables fall into the same bins."""

import contextlib
import os
import warnings
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import FormatError, UsageError
from ._frames import is_path
from ._matrix import QuantizedMatrix, open
from ._reading import FileOptions
from ._settings import device_number, thread_count, whole_number


@dataclass(frozen=True, eq=False, kw_only=True)
class Drift:
    """One feature's rows in two tables.

    `counts` are by bin. `unseen` are the rows with a category that the cuts lack. `below` and `above` are those beyond
    the range that the cuts were made from, which are among `counts` too; a file of an earlier release may have None.
    """

    name: str
    psi: float
    """The population stability index over groups of bins, with missing, unseen, below and above as four more."""
    counts: NDArray[np.int64]
    missing: int
    unseen: int
    below: int | None
    above: int | None
    reference_counts: NDArray[np.int64]
    reference_missing: int
    reference_unseen: int
    reference_below: int | None
    reference_above: int | None


def _rows_by_feature(table: _core.BinCounts, offsets: NDArray[np.uint32], prefix: str) -> list[dict[str, Any]]:
    """Each feature's fields of `Drift` for one table, with `prefix` before their names."""
    for recorded, cells, place in (
        (table.unseen_apart, "unseen categories", "as missing"),
        (table.below.size > 0, "values beyond the range of the cuts", "in the first or last bin"),
    ):
        if not recorded:
            warnings.warn(
                f"a file is from an earlier release, which did not record {cells}, so both tables count them {place}; "
                "quantize it again to tell them apart",
                stacklevel=3,
            )
    counts = np.split(table.counts.astype(np.int64), offsets[1:-1])
    unknown = [None] * len(counts)
    fields = {
        "counts": counts,
        "missing": table.missing.tolist(),
        "unseen": table.unseen.tolist(),
        "below": table.below.tolist() or unknown,
        "above": table.above.tolist() or unknown,
    }
    return [{prefix + name: values[at] for name, values in fields.items()} for at in range(len(counts))]


def compare(
    reference: QuantizedMatrix | str | os.PathLike[str],
    data: Any,
    *,
    groups: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    **options: Unpack[FileOptions],
) -> list[Drift]:
    """Each feature's drift, in the features' order.

    Args:
        reference: A quantized matrix, or the path of one.
        data: Any table that `quantize` takes, with named columns matched by name, or a matrix with the same cuts,
            or the path of one.
        groups: The most groups of bins in an index, or 0 for every bin. By default 10, and fewer for small tables.
        options: How files are read, where that differs from the reference's own.

    >>> import quantbin as qb
    >>> train = qb.quantize([[1], [2], [3], [4]], max_bin=2)
    >>> (drift,) = qb.compare(train, [[1], [3], [4], [9]])
    >>> drift.counts.tolist(), round(drift.psi, 3)
    ([1, 3], 0.275)
    """
    groups = None if groups is None else whole_number("groups", groups, 0, 2**24)
    before = open(reference) if isinstance(reference, str | os.PathLike) else reference
    if not isinstance(before, QuantizedMatrix):
        raise UsageError(f"reference is a {type(reference).__name__}; give a quantized matrix, or the path of one")
    cuts = before.cuts
    if is_path(data) and os.fspath(data).endswith(".qbin"):
        data = open(data)
    elif is_path(data) and os.path.isdir(data):
        with contextlib.suppress(FormatError):  # It may be a folder of tables, and not of parts.
            data = open(data)
    if isinstance(data, QuantizedMatrix):
        new = data._bin_counts
    else:
        source = cuts._source(data, options, threads)
        where = device_number(device, source.device)
        new = _core.BinCounts.of_rows(source.table(), cuts._core, where, thread_count(threads))
    old = before._bin_counts
    indices, offsets = old.stability(new, groups).tolist(), cuts._core.offsets
    features = zip(
        indices, _rows_by_feature(new, offsets, ""), _rows_by_feature(old, offsets, "reference_"), strict=True
    )
    return [Drift(name=cuts._name(at), psi=psi, **now, **then) for at, (psi, now, then) in enumerate(features)]
