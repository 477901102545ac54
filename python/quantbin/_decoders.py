"""What the library's file readers take from Python: compressed text, other encodings, Parquet and Feather.

The extension calls these by name. They only decode; columns, types and roles are the library's to decide.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from ._errors import DataError, Error, FormatError, UsageError

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".br": "brotli"}
_CHUNK = 1 << 20

# The longest lists that a file without rows is trusted to declare.
_MOST_UNREAD_ITEMS = 65_536


@contextlib.contextmanager
def _pyarrow(path: str) -> Iterator[Any]:
    """The module, with its errors turned into ours."""
    try:
        import pyarrow.compute
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"{path}: Parquet, Feather and compressed text need the package pyarrow") from None
    try:
        yield pyarrow
    except Error:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise FormatError(f"cannot read {path}: {error}") from None


def text_chunks(path: str, compression: str, encoding: str) -> Iterator[bytes]:
    """The file's text as UTF-8, in pieces that are not empty."""
    with contextlib.ExitStack() as stack:
        stream: Any = stack.enter_context(open(path, "rb"))
        if compression:
            stream = stack.enter_context(_pyarrow(path)).CompressedInputStream(stream, _CODECS[compression])
        try:
            stream = io.TextIOWrapper(stream, encoding, newline="") if encoding else stream
            while chunk := stream.read(_CHUNK):
                yield chunk.encode() if encoding else chunk
        except LookupError:
            raise UsageError(f'`encoding = "{encoding}"` is not known') from None
        except UnicodeError:
            raise DataError(f"{path} is not valid {encoding}; check `encoding`") from None


def _value_type(stored: Any) -> Any:
    """The type of the values that a column's cells stand for."""
    import pyarrow

    stored = getattr(stored, "storage_type", stored)
    return _value_type(stored.value_type) if pyarrow.types.is_dictionary(stored) else stored


def _is_list(stored: Any) -> bool:
    from pyarrow import types

    return bool(types.is_list(stored) or types.is_large_list(stored) or types.is_fixed_size_list(stored))


def _kind(stored: Any) -> str:
    from pyarrow import types

    kinds = {
        "null": ["null"],
        "boolean": ["boolean"],
        "decimal": ["decimal"],
        "number": ["integer", "floating"],
        "time": ["date", "time", "timestamp", "duration"],
        "text": ["string", "large_string", "string_view", "binary", "large_binary", "binary_view", "fixed_size_binary"],
        "nested": ["nested"],
    }
    fitting = (kind for kind, tests in kinds.items() if any(getattr(types, f"is_{test}")(stored) for test in tests))
    return next(fitting, "unsupported")


def _plain(cells: Any) -> Any:
    """The column as the library takes it: booleans as in CSV, decimals as digits, and a dictionary only of text."""
    import pyarrow

    cells = getattr(cells, "storage", cells)
    values = _value_type(cells.type)
    if pyarrow.types.is_dictionary(cells.type) and _kind(values) != "text":
        cells = cells.dictionary_decode()
    if pyarrow.types.is_boolean(values):
        return cells.cast(pyarrow.int64())
    if pyarrow.types.is_fixed_size_binary(values):
        return cells.cast(pyarrow.binary())
    return cells.cast(pyarrow.string()) if pyarrow.types.is_decimal(values) else cells


class StoredFile:
    """A Parquet or Feather file. Columns are given by position."""

    def __init__(self, path: str, is_parquet: bool) -> None:
        self._path = path
        self._parquet = None
        self._intervals: set[str] = set()  # PyArrow gives Parquet's INTERVAL as plain bytes.
        with _pyarrow(path) as pyarrow:
            if is_parquet:
                # In nanoseconds, far dates would wrap.
                self._parquet = pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False)
                self._intervals = {leaf.path for leaf in self._parquet.schema if leaf.converted_type == "INTERVAL"}
            self._schema = self._parquet.schema_arrow if self._parquet else self._open_feather(pyarrow).schema
        self.names: list[str] = self._schema.names
        self._names_repeat = len(set(self.names)) < len(self.names)
        try:
            frame = self._schema.pandas_metadata or {"index_columns": [], "columns": []}
            index = {name for name in frame["index_columns"] if isinstance(name, str)}
            self._categories = {own["field_name"] for own in frame["columns"] if own["pandas_type"] == "categorical"}
        except (ValueError, KeyError, TypeError):  # The columns can be read without it.
            index, self._categories = set(), set()
        self.index = [position for position, name in enumerate(self.names) if name in index]

    def _open_feather(self, pyarrow: Any) -> Any:
        file = pyarrow.OSFile(self._path)
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        return pyarrow.ipc.open_stream(file) if is_stream else pyarrow.ipc.open_file(file)

    def _read(self, pyarrow: Any, positions: list[int], rows: int) -> Iterator[tuple[int, dict[int, Any]]]:
        """Each batch's number of rows, and its cells by position."""
        by_name = self._parquet is not None and not self._names_repeat
        if self._parquet:
            batches = self._parquet.iter_batches(
                rows, columns=[self.names[at] for at in positions] if by_name else None
            )
        else:
            batches = reader = self._open_feather(pyarrow)
            if hasattr(reader, "get_batch"):
                batches = map(reader.get_batch, range(reader.num_record_batches))
        for whole in batches:
            whole.validate(full=self._parquet is None)  # Feather's buffers are used as the file has them.
            for first in range(0, len(whole), rows):
                batch = whole.slice(first, rows)
                yield len(batch), {at: batch.column(self.names[at] if by_name else at) for at in positions}

    def describe(self, position: int, in_lists: bool) -> tuple[str, str, bool]:
        """The kind of the column's cells or its lists' items, their type's name, and whether they are categories."""
        import pyarrow

        name, stored = self.names[position], self._schema.field(position).type
        if name in self._intervals:
            return "unsupported", "INTERVAL", False
        values = _value_type(stored)
        if in_lists and not _is_list(values):
            raise DataError(f"{self._path}: column {name!r} holds lists in the first file, but not here")
        values = _value_type(values.value_type) if in_lists else values
        return _kind(values), str(values).split("<")[0], name in self._categories or pyarrow.types.is_dictionary(stored)

    def list_length(self, position: int) -> int:
        """That of the column's first list that is not null, or 0 if it has no lists."""
        stored = _value_type(self._schema.field(position).type)
        if not _is_list(stored):
            return 0
        with _pyarrow(self._path) as pyarrow:
            for _, columns in self._read(pyarrow, [position], 64):
                if len(lengths := pyarrow.compute.list_value_length(_plain(columns[position])).drop_null()):
                    return int(lengths[0].as_py())
        if (declared := int(getattr(stored, "list_size", 0))) > _MOST_UNREAD_ITEMS:
            raise FormatError(f"{self._path}: a column is declared to have lists of {declared} items, but has none")
        return declared

    def batches(self, wanted: list[tuple[int, int, int]], batch_bytes: int) -> Iterator[Any]:
        """Record batches of the columns, each given as its position, its lists' length or else 0, and an element.

        For a list of another length, it gives a tuple instead: the place in `wanted`, the batch's row, and that length.
        """
        positions = list(dict.fromkeys(position for position, _, _ in wanted))
        lists = {position: (place, length) for place, (position, length, _) in enumerate(wanted) if length}
        with _pyarrow(self._path) as pyarrow:
            compute = pyarrow.compute
            for count, stored in self._read(pyarrow, positions, max(batch_bytes // (8 + 8 * len(wanted)), 64)):
                columns = {position: _plain(cells) for position, cells in stored.items()}
                for position, (place, length) in lists.items():
                    lengths = compute.list_value_length(columns[position])
                    if (row := compute.index(compute.not_equal(lengths, length), True).as_py()) >= 0:
                        yield place, row, lengths[row].as_py()
                cells = [
                    _plain(compute.list_element(columns[position], element)) if length else columns[position]
                    for position, length, element in wanted
                ] or [pyarrow.nulls(count)]
                yield pyarrow.record_batch(cells, [str(place) for place in range(len(cells))])
