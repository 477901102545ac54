"""Labels, weights, groups and base margins that are given as arrays of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._columns import AS_TEXT, WITHOUT_ORDER, from_arrow, from_numpy, holds_numbers, in_native_order, is_arrow_column
from ._core import Batch, Plan, ReadingOptions
from ._cuda import on_gpu
from ._errors import DataError
from ._frames import borrowed, on_host
from ._reading import errors_in_python, library_name


def refuse_masked(role: str, value: Any) -> None:
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        row = np.argwhere(np.atleast_1d(value.mask))[0][0]
        raise DataError(f"`{role}` is masked in row {row}, and it cannot be missing; drop such rows, or fill them")


def row_data(role: str, value: Any, classes: Sequence[str] | None, may_number: bool) -> tuple[Batch, list[str]]:
    """Takes a value for each row of the whole table. Returns them as a batch's row data, with a label's classes.

    Without `classes`, a label of text is numbered only if `may_number`.
    """
    if holds_numbers(value) and value.ndim == 1 and not classes and role != "group":  # The commonest.
        return Batch.row_data(role, in_native_order(value)), []
    refuse_masked(role, value)
    read_as = WITHOUT_ORDER | (AS_TEXT if role == "group" else 0)
    classes = classes if role == "label" else None
    if is_arrow_column(value) and not on_gpu(value) and not hasattr(getattr(value, "dtype", None), "inner"):
        return _through_plan(role, from_arrow(value, role, read_as), classes, may_number)
    array = value if on_gpu(value) else np.asarray(on_host(value))
    if array.ndim != 1 and (array.ndim != 2 or role in ("weight", "group")):
        raise DataError(f"`{role}` has {array.ndim} dimensions; give a value for each row")
    if not isinstance(array, np.ndarray):
        return Batch.row_data(role, borrowed(array)), []
    if role == "group" and array.dtype.kind == "O" and not any(isinstance(cell, str | None) for cell in array):
        array = np.unique(array, return_inverse=True)[1]  # Any objects that sort, such as tuples or UUIDs.
    classes = classes if array.ndim == 1 else None
    needs_numbering = role == "group" and (array.dtype.kind == "f" or array.dtype == np.uint64)
    if array.dtype.kind in "biuf" and not classes and not needs_numbering:
        return Batch.row_data(role, borrowed(array)), []
    if array.ndim != 1 or (array.dtype.kind in "mM" and role != "group"):
        raise DataError(f"`{role}` holds {array.dtype}; give numbers, with none missing")
    return _through_plan(role, from_numpy(array, f"`{role}`", read_as), classes, may_number)


def _through_plan(role: str, column: Batch, classes: Sequence[str] | None, may_number: bool) -> tuple[Batch, list[str]]:
    """Reads it as a column with that role. A table needs a feature too, so it is there twice."""
    options = ReadingOptions.make(None, 0, 0)
    options.set(library_name(role), [role])
    options.set(library_name("classes"), classes or [])
    with errors_in_python():
        plan = Plan(options, None)
        plan.locate(["feature", role], 2, [], False, [])
        if may_number and role == "label":
            plan.note_classes(column)
            plan.settle_classes()
        return plan.assemble(Batch.join([(column, 0), (column, 0)])), next(iter(plan.classes), [])
