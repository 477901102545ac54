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


@contextlib.contextmanager
def _pyarrow(path: str) -> Iterator[Any]:
    """The module, with its errors turned into ours."""
    try:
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


def _with_nanoseconds(pyarrow: Any, coarse: Any, fine: Any) -> Any:
    """Takes a batch with its INT96 times in microseconds, and again in nanoseconds, in which far dates wrap around."""
    columns = []
    for micro, nano in zip(coarse.columns, fine.columns, strict=True):
        is_int96 = micro.type != nano.type and pyarrow.types.is_timestamp(nano.type)
        columns.append(nano if is_int96 else micro)
        if not is_int96:
            continue
        whole, wrapped = (times.view("int64").fill_null(0).to_numpy() for times in (micro, nano))
        exact = whole.astype("longdouble") * 1000 + (wrapped - whole * 1000)
        if (exact != wrapped).any():
            columns[-1] = pyarrow.array(exact.astype("float64"), mask=nano.is_null().to_numpy(zero_copy_only=False))
    return pyarrow.record_batch(columns, names=coarse.schema.names)


class StoredFile:
    """A Parquet or Feather file."""

    def __init__(self, path: str, is_parquet: bool) -> None:
        self._path = path
        self._parquet = None
        with _pyarrow(path) as pyarrow:
            if not is_parquet:
                self.schema = self._open_feather(pyarrow).schema
                return
            self._parquet = self._open_parquet(pyarrow, "us")
            self.schema = self._parquet.schema_arrow
            # PyArrow gives Parquet's INTERVAL as plain bytes, which would pass for text.
            for name in (leaf.path for leaf in self._parquet.schema if leaf.converted_type == "INTERVAL"):
                for at in self.schema.get_all_field_indices(name):
                    self.schema = self.schema.set(at, pyarrow.field(name, pyarrow.month_day_nano_interval()))

    def _open_parquet(self, pyarrow: Any, int96_unit: str) -> Any:
        return pyarrow.parquet.ParquetFile(
            self._path, coerce_int96_timestamp_unit=int96_unit, pre_buffer=False, page_checksum_verification=True
        )

    def _open_feather(self, pyarrow: Any) -> Any:
        file = pyarrow.OSFile(self._path)
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        return pyarrow.ipc.open_stream(file) if is_stream else pyarrow.ipc.open_file(file)

    def batches(self, positions: list[int], batch_bytes: int) -> Iterator[Any]:
        """Record batches of these columns."""
        names, rows = self.schema.names, max(batch_bytes // (8 + 8 * len(positions)), 64)
        wanted = [names[at] for at in positions] if self._parquet and len(set(names)) == len(names) else None
        has_lists = any(self.schema.field(at).type.num_fields for at in positions)
        with _pyarrow(self._path) as pyarrow:
            if self._parquet:
                # A row of lists may be of any size, so the first rows are measured.
                first = next(self._parquet.iter_batches(64, columns=wanted), None) if has_lists else None
                rows = min(rows, max(64 * batch_bytes // (1 + first.nbytes), 64)) if first else rows
                batches = self._parquet.iter_batches(rows, columns=wanted)
                if any(leaf.physical_type == "INT96" for leaf in self._parquet.schema):
                    fine = self._open_parquet(pyarrow, "ns").iter_batches(rows, columns=wanted)
                    batches = (_with_nanoseconds(pyarrow, *both) for both in zip(batches, fine, strict=True))
            else:
                batches = reader = self._open_feather(pyarrow)
                if hasattr(reader, "get_batch"):
                    batches = map(reader.get_batch, range(reader.num_record_batches))
            for whole in batches:
                whole.validate(full=self._parquet is None)  # Feather's buffers are used as the file has them.
                picked = whole.select(positions if wanted is None else wanted)
                yield from (picked.slice(start, rows) for start in range(0, len(whole), rows))
