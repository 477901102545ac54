"""What cuts or settings say about reading a text file, and CSV cells as the tool reads them."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core
from ._errors import DataError
from ._names import Columns

PADDING = " \t"

# The tool's words for missing in any column.
_USUAL = ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "NaT", "\\N")


@dataclass(frozen=True)
class Words:
    """How one column's cells are written."""

    missing: Sequence[str] = ()
    categories: Collection[str] = ()
    """These are not missing for being usual words for it, as NA is."""
    is_text: bool = False
    """Even if the cells look like numbers."""
    categorical: bool = False
    """Whether the user said so."""


AS_TYPED = Words(categories=_USUAL, is_text=True)
"""For a kept column, in which only an empty cell is missing."""


@dataclass(frozen=True)
class Spelling:
    words: Callable[[Columns], Mapping[int, Words]]
    """Takes the table's columns, and answers by feature. It is called only for CSV files."""
    index_base: int = 0


def spelling_of(cuts: _core.Cuts) -> Spelling:
    def words(feature: int) -> Words:
        values = cuts.values(feature)
        if isinstance(values, list):
            return Words(categories=set(_USUAL).intersection(values), is_text=True)
        return Words(missing=cuts.missing_words(feature))

    return Spelling(lambda _: {feature: words(feature) for feature in range(cuts.features)}, cuts.index_base)


def delimiter_of(file: Path, usual: str) -> str:
    """The usual one for the file's suffix, unless the header lacks it and has another."""
    import pyarrow

    with pyarrow.input_stream(file) as stream:
        header = (stream.read(1 << 16).strip().splitlines() or [b""])[0]
    return next((mark for mark in usual + "\t;,|" if mark.encode() in header), usual)


def _warn_of_numbers_as_text(name: str, cells: Any) -> None:
    import pyarrow.compute

    def matching(pattern: str) -> Any:
        return pyarrow.compute.match_substring_regex(cells, pattern)

    if 2 * matching(r"^\PL*\pN\PL*$").true_count > len(cells) - cells.null_count:  # Digits, and no letters.
        odd = cells.filter(pyarrow.compute.invert(matching(r"^[-+]?\d*\.?\d+$")))
        warnings.warn(
            f"column {name!r} looks like numbers or dates, but cells such as {(odd or cells)[0].as_py()!r} make it "
            "text; mend them, give them as its `missing` words, or name it in `categorical`",
            stacklevel=2,
        )


class CsvCells:
    """One pass over CSV files, given some columns' `Words` by name.

    PyArrow has one list of missing words for all columns, so it is left to find them only in those without their own.
    """

    def __init__(self, words: Mapping[str, Words]) -> None:
        self._words = words
        self._types: dict[str, Any] = {}  # Of columns that PyArrow read as text, from their first batch with a value.

    @staticmethod
    def _options(types: Mapping[str, Any], missing: Sequence[str] = ()) -> Any:
        import pyarrow.csv

        nulls = [*pyarrow.csv.ConvertOptions().null_values, *_USUAL, *missing]
        return pyarrow.csv.ConvertOptions(column_types=types, null_values=nulls)

    def file_format(self, delimiter: str) -> Any:
        import pyarrow.csv
        import pyarrow.dataset

        as_text = {name: pyarrow.string() for name, own in self._words.items() if own.is_text or own.missing}
        return pyarrow.dataset.CsvFileFormat(
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            convert_options=self._options(as_text),
        )

    def finish(self, rows: Any) -> Any:
        """Takes a record batch of that format."""
        import pyarrow

        columns = [self._column(name, cells) for name, cells in zip(rows.schema.names, rows.columns, strict=True)]
        return pyarrow.record_batch(columns, rows.schema.names)

    def _column(self, name: str, cells: Any) -> Any:
        import pyarrow.compute

        if cells.type not in (pyarrow.string(), pyarrow.binary()):
            return cells
        own = self._words.get(name, Words())
        is_new = name not in self._types
        if cells.type == pyarrow.string():
            cells = pyarrow.compute.ascii_trim(cells, PADDING)
            # Padding, or a missing word of its own, may be all that kept the column from being numbers or times.
            if not own.is_text and len(cells) and (typed := self._typed(name, cells, own.missing)).type != cells.type:
                return typed
        nulls = [word for word in _USUAL if not word or word not in own.categories] + list(own.missing)
        cells = pyarrow.compute.if_else(pyarrow.compute.is_in(cells, pyarrow.array(nulls, cells.type)), None, cells)
        if is_new and name in self._types and not own.categorical:
            _warn_of_numbers_as_text(name, cells)
        return cells

    def _typed(self, name: str, cells: Any, missing: Sequence[str]) -> Any:
        """Reads the cells again as a file of their own, since a cast neither infers a type nor takes the same forms."""
        import pyarrow.csv

        if self._types.get(name) == cells.type:
            return cells
        file = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(pyarrow.table({name: cells}), file)
        try:
            typed = pyarrow.csv.read_csv(
                file.getvalue(),
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                convert_options=self._options(self._types, missing),
            )[0].combine_chunks()
        except pyarrow.ArrowInvalid as error:
            raise DataError(f"column {name!r}: {str(error).removeprefix('In CSV column #0: ')}") from None
        if typed.type != pyarrow.null():
            self._types[name] = typed.type
        return typed
