"""What a user's object is as a table: its columns' names, and batches of any of those columns."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._columns import from_numpy, from_pandas, in_native_order
from ._core import ArrowStream, Batch
from ._errors import DataError, UsageError

_DLPACK_CUDA = (2, 13)  # Device and managed memory.


@dataclass
class Frame:
    names: list[str] | None
    width: int
    read: Callable[[list[int]], Iterator[Batch]]
    """Takes the positions of the columns that are wanted, in order."""
    in_memory: bool = True
    """If not, a batch may last only until the next."""


def _is(data: object, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def is_sparse(data: object) -> bool:
    return _is(data, "scipy.sparse", "sparray") or _is(data, "scipy.sparse", "spmatrix")


def is_frame(data: object) -> bool:
    """Whether it is one table, and not a collection of them."""
    if isinstance(data, list | tuple):
        return not data or not (is_path(data[0]) or hasattr(data[0], "columns") or getattr(data[0], "ndim", 0) == 2)
    return (
        is_path(data)
        or is_sparse(data)
        or any(hasattr(data, way) for way in ("__arrow_c_stream__", "__dlpack__", "__array__"))
        or isinstance(data, memoryview)
    )


def on_gpu(array: Any) -> bool:
    return (
        not isinstance(array, np.ndarray)
        and hasattr(array, "__dlpack_device__")
        and not hasattr(array, "null_count")
        and array.__dlpack_device__()[0] in _DLPACK_CUDA
    )


def borrowed(array: Any) -> Any:
    """What the extension takes for an array. One on a GPU is made ready on CUDA's default stream, which it awaits."""
    array = array.detach() if hasattr(array, "detach") else array
    return array.__dlpack__(stream=1) if on_gpu(array) else in_native_order(np.asarray(array))


def _whole(batch: Batch) -> Frame:
    def read(positions: list[int]) -> Iterator[Batch]:
        if positions != list(range(batch.cols)) or not positions:
            yield Batch.join([(batch, position) for position in positions])
        else:
            yield batch

    return Frame(None, batch.cols, read)


def _by_column(names: list[str] | None, width: int, column: Callable[[int, str], Batch]) -> Frame:
    def read(positions: list[int]) -> Iterator[Batch]:
        yield Batch.join([(column(at, repr(names[at] if names else at)), 0) for at in positions])

    return Frame(names, width, read)


def _from_array(data: Any) -> Frame:
    if on_gpu(data):
        return _whole(Batch.dense(borrowed(data)))
    if str(getattr(data, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        return _whole(Batch.dense(data.detach().__dlpack__()))
    try:
        array = np.asanyarray(data.detach() if hasattr(data, "detach") else data)
    except (TypeError, ValueError) as error:
        raise DataError(f"the rows do not make an array; have they different lengths? {error}") from None
    if array.dtype.name == "bfloat16":  # That of ml_dtypes, which NumPy cannot lend.
        array = array.astype(np.float32)
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        array = np.array(data, object)  # NumPy would make text of the numbers too.
    if fields := array.dtype.names:
        return _by_column(list(fields), len(fields), lambda at, name: from_numpy(array[fields[at]], name))
    if array.ndim not in (1, 2):
        raise DataError(f"the array has {array.ndim} dimensions; give rows by columns")
    if array.dtype.kind in "biuf" and array.itemsize <= 8 and not np.ma.isMaskedArray(array):
        return _whole(Batch.dense(in_native_order(array)))
    table = array[:, None] if array.ndim == 1 else array
    return _by_column(None, table.shape[1], lambda at, name: from_numpy(table[:, at], name))


def _from_sparse(matrix: Any) -> Frame:
    def read(positions: list[int]) -> Iterator[Batch]:
        rows = matrix.tocsr()
        if positions != list(range(rows.shape[1])):
            rows = rows[:, positions]
        if not rows.has_canonical_format:  # SciPy means the sum of repeated entries.
            rows = rows.copy()
            rows.sum_duplicates()
        yield Batch.sparse(rows.indptr, rows.indices, rows.data, rows.shape[1])

    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(f"a sparse table has two dimensions of real numbers, not {matrix.ndim} of {matrix.dtype}")
    return Frame(None, matrix.shape[1], read)


def _list_of(name: str) -> str:
    """The column of lists that has this element, as `v` has `v[2]`."""
    return re.sub(r"\[\d+\]$", "", name)


def _from_arrow(data: Any) -> Frame:
    stream = ArrowStream(data.__arrow_c_stream__())
    names = stream.names

    def read(positions: list[int]) -> Iterator[Batch]:
        wanted = [names[at] for at in positions] if names and positions != list(range(len(names))) else []
        while (batch := stream.next(wanted)) is not None:
            yield batch if names or len(positions) == batch.cols else Batch.join([(batch, at) for at in positions])

    return Frame(names, stream.width, read, hasattr(data, "__len__"))


def as_frame(data: Any) -> Frame:
    if _is(data, "pandas", "Series"):
        data = data.to_frame()
    if _is(data, "pandas", "DataFrame"):
        numbered = list(data.columns) == list(range(data.shape[1]))
        names = None if numbered else [str(name) for name in data.columns]
        return _by_column(names, data.shape[1], lambda at, name: from_pandas(data.iloc[:, at], name))
    if is_sparse(data):
        return _from_sparse(data)
    return _from_arrow(data) if hasattr(data, "__arrow_c_stream__") else _from_array(data)


def position_of(column: str | int, names: Sequence[str] | None, width: int | None, role: str) -> int:
    """A column is given by its name or its position."""
    if isinstance(column, str):
        if names is None or names.count(column) != 1:
            known = (
                "they have no names"
                if names is None
                else "they are " + ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)
            )
            raise UsageError(
                f"{role}: the table has {names.count(column) if names else 0} columns named {column!r}; {known}"
            )
        return names.index(column)
    if column < 0 or (width is not None and column >= width):
        raise UsageError(f"{role}: the table has no column {column}")
    return int(column)


def positions_of(columns: Iterable[str | int], names: Sequence[str] | None, width: int | None, role: str) -> list[int]:
    """As `position_of` for each, but the name of a column of lists stands for all its elements."""
    positions = []
    for column in columns:
        known = names is None or column in names
        elements = [] if known else [at for at, name in enumerate(names or []) if _list_of(name) == column]
        positions += elements or [position_of(column, names, width, role)]
    return positions
