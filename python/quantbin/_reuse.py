"""What a matrix's rows are chosen by, and what is made of them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._cuda import downloaded
from ._cuts import Cuts
from ._errors import DataError, UsageError
from ._names import Column
from ._reading import library_name
from ._roles import refuse_masked

Item = TypeVar("Item")


def row_numbers(rows: Any, count: int) -> NDArray[np.uint64]:
    """Takes positions, a flag for each row, or a slice, as NumPy does."""
    refuse_masked("rows", rows)
    listed = np.arange(*rows.indices(count)) if isinstance(rows, slice) else np.asarray(downloaded(rows))
    if listed.ndim != 1 or (listed.size and listed.dtype.kind not in "biu"):
        raise UsageError("rows must be a list of positions, a flag for each row, or a slice")
    if listed.dtype.kind == "b":
        if len(listed) != count:
            raise UsageError(f"rows has {len(listed)} flags, but the matrix has {count} rows")
        listed = np.flatnonzero(listed)
    for end in (listed.min(), listed.max()) if listed.size else ():
        if not -count <= int(end) < count:
            raise UsageError(f"there is no row {end}; the matrix has {count}")
    return (listed.astype(np.int64) % max(count, 1)).view(np.uint64)


def per_row(name: str, values: Any, count: int) -> NDArray[np.float64]:
    refuse_masked(name, values)
    array = np.ascontiguousarray(downloaded(values), np.float64)
    if array.shape != (count,):
        raise DataError(f"`{name}` has the shape {array.shape}, but the matrix has {count} rows")
    return array


def without_roles(cuts: _core.Cuts, roles: Iterable[str], classes: Sequence[str]) -> _core.Cuts:
    """Cuts under which a table's columns for these roles are ignored. `classes` are those of a new label."""
    changes = {"ignore": _core.remembered(cuts, "ignore")}
    for role in map(library_name, roles):
        columns = _core.remembered(cuts, role)
        changes[role] = []
        changes["ignore"] += [column for column in columns if column not in changes["ignore"]]
        if role == "labels":
            changes |= {f"classes/{at}": [] for at in range(len(columns))} | {"classes/0": list(classes)}
    for option, values in changes.items():
        if values != _core.remembered(cuts, option):
            cuts = _core.with_remembered(cuts, option, values)
    return cuts


class Lazy(Sequence[Item]):
    """Makes an item each time that it is asked for, so that a loop holds one at a time."""

    def __init__(self, count: int, make: Callable[[int], Item]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._make(at) for at in range(self._count)[index]]
        return self._make(range(self._count)[operator.index(index)])


class Histogram:
    """Sums of gradients and hessians by bin. They do not depend on the order of the rows, or on paging."""

    def __init__(self, cuts: Cuts, sums: NDArray[np.float64]) -> None:
        """Not for users: a histogram comes from `QuantizedMatrix.histogram`."""
        sums.flags.writeable = False
        self.cuts = cuts
        self._sums = sums.reshape(-1, 2)
        self._starts = cuts._core.offsets + np.arange(len(cuts) + 1)

    @property
    def total(self) -> NDArray[np.float64]:
        """The two sums over all the rows."""
        return self._sums[-1, :]

    def __len__(self) -> int:
        return len(self.cuts)

    def __getitem__(self, column: Column) -> NDArray[np.float64]:
        """A feature's two sums in each bin, and last in its missing cells, whose bin is -1."""
        at = self.cuts._columns.position(column, "histogram")
        return self._sums[self._starts[at] : self._starts[at + 1]]

    def __iter__(self) -> Iterator[NDArray[np.float64]]:
        return (self[at] for at in range(len(self)))

    def __repr__(self) -> str:
        return f"<quantbin.Histogram: {len(self)} features>"
