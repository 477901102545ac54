"""Labels, weights, groups and base margins as the numbers that the library takes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import from_numpy
from ._core import Batch
from ._cuda import on_gpu
from ._errors import DataError, UsageError
from ._frames import on_host


class Numbering:
    """Numbers one table's text labels and text group ids, so that all its batches agree.

    Without `classes`, labels are numbered in byte order, and `all_labels` gives those of a column. It is None under a
    reference, whose numbering a table that lacks one of its classes would not repeat.
    """

    def __init__(self, classes: Sequence[str] | None, all_labels: Callable[[], Iterable[str]] | None) -> None:
        if classes is not None and (
            isinstance(classes, str)
            or not all(isinstance(name, str) for name in classes)
            or len(set(classes)) < len(classes)
        ):
            raise UsageError(f"classes must be distinct strings, not {classes!r}")
        self.classes: dict[str, int] = {}
        """Each one's number, once a label of text has been read."""
        self._given = classes
        self._all_labels = all_labels
        self._groups: dict[str, int] = {}

    def _class_numbers(self, texts: list[str], is_whole: bool) -> list[int]:
        if not self.classes:
            if self._given is not None:
                names = list(self._given)
            elif self._all_labels is not None:
                found = set(texts if is_whole else self._all_labels())
                names = sorted(found, key=lambda name: name.encode(errors="surrogateescape"))
            else:
                raise DataError(
                    "the label holds text, and `ref` does not say how it was numbered; "
                    "give the training matrix as `ref`, or its `classes`"
                )
            self.classes = {name: number for number, name in enumerate(names)}
        if unknown := [text for text in texts if text not in self.classes]:
            raise DataError(f"the label {unknown[0]!r} is not among the classes {list(self.classes)[:12]}")
        return [self.classes[text] for text in texts]

    def of_numbers(self, role: str, values: NDArray[Any]) -> NDArray[Any]:
        """Classes that spell numbers apply to a label of numbers, as they do to its cells in a text file."""
        if role == "group" and values.dtype == np.uint64:
            return values.view(np.int64)  # The library's group ids are signed, and need only differ.
        if role != "label" or not self._given or values.ndim != 1:
            return values
        try:
            words = {float({"false": "0", "true": "1"}.get(word.lower(), word)): word for word in self._given}
        except ValueError:
            return values  # They are words, so this label has been numbered already.
        distinct, codes = np.unique(values, return_inverse=True)
        texts = [words.get(value, f"{value:.15g}") for value in distinct.tolist()]
        return np.array(self._class_numbers(texts, False), np.int64)[codes]

    def of_columns(self, role: str, batch: Batch, positions: list[int], is_whole: bool = False) -> NDArray[Any]:
        """`is_whole` says that the batch has every row of the table."""
        if len(positions) > 1 and role in ("weight", "group"):
            raise DataError(f"`{role}` is {len(positions)} columns; give a value for each row")
        numbers = [column for at in positions if (column := batch.numbers(at, role == "group")) is not None]
        if len(numbers) == len(positions):
            return self.of_numbers(role, numbers[0]) if len(numbers) == 1 else np.column_stack(numbers)
        if role not in ("label", "group") or len(positions) > 1:
            raise DataError(f"`{role}` holds text; give it as numbers")
        codes, texts = batch.factorize(positions[0])
        if (codes < 0).any():
            raise DataError(f"`{role}` has a missing cell; drop such rows, or fill them")
        if role == "label":
            return np.array(self._class_numbers(texts, is_whole), np.int64)[codes]
        return np.array([self._groups.setdefault(text, len(self._groups)) for text in texts], np.int64)[codes]


def refuse_masked(role: str, value: Any) -> None:
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        row = np.argwhere(np.atleast_1d(value.mask))[0][0]
        raise DataError(f"`{role}` is masked in row {row}, and it cannot be missing; drop such rows, or fill them")


def row_array(role: str, value: Any, numbering: Numbering) -> Any:
    """Takes a value for each row of the whole table."""
    refuse_masked(role, value)
    array = value if on_gpu(value) else np.asarray(on_host(value))
    if array.ndim != 1 and (array.ndim != 2 or role in ("weight", "group")):
        raise DataError(f"`{role}` has {array.ndim} dimensions; give a value for each row")
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind in "biuf":
        return numbering.of_numbers(role, array)
    if array.ndim != 1 or (array.dtype.kind in "mM" and role != "group"):
        raise DataError(f"`{role}` holds {array.dtype}; give numbers, with none missing")
    if role == "group" and array.dtype.kind == "O" and not any(isinstance(cell, str | None) for cell in array):
        return np.unique(array, return_inverse=True)[1]  # Any objects that sort, such as tuples or UUIDs.
    return numbering.of_columns(role, from_numpy(array, f"`{role}`"), [0], is_whole=True)
