"""What a user's object is as a table: its columns' names, and batches of any of those columns."""

import array
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from ._columns import from_arrow, from_numpy, from_pandas, holds_numbers, in_native_order, is_arrow_column
from ._core import ArrowFrame, Batch, Requests, max_features
from ._cuda import capsule_of, on_gpu, refuse_sparse
from ._errors import DataError, LimitError
from ._names import Columns

Form: TypeAlias = Literal["pandas", "arrow", "sparse", "other"]


@dataclass
class Frame:
    columns: Columns
    read: Callable[[Requests | None], Iterator[Batch]]
    """Takes the columns that the plan wants. That is None only of a matrix, which is then wanted as it is."""
    in_memory: bool = True
    """If not, a batch may last only until the next."""


def _is(data: object, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_path(data: object) -> bool:
    return isinstance(data, str) or hasattr(type(data), "__fspath__")


def _blocks_of(data: Any) -> tuple[list[Any], Any, Any]:
    """The arrays that a pandas frame keeps, and for each column which one it is in, and in which row of that.

    pandas' public calls make a series of each column, which costs far more than binning a few rows of it.
    """
    if hasattr(manager := getattr(data, "_mgr", None), "blklocs") and manager is not None:
        return [block.values for block in manager.blocks], manager.blknos, manager.blklocs
    width = data.shape[1]
    return [data.iloc[:, at].array for at in range(width)], np.arange(width), np.zeros(width, np.int64)


def declared_categories(data: Any) -> dict[str, Any]:
    """If it is a pandas frame: the categories of each column of that type, as its own objects."""
    if not _is(data, "pandas", "DataFrame"):
        return {}
    blocks, block_of, _ = _blocks_of(data)
    declared = [getattr(block.dtype, "categories", None) for block in blocks]
    if all(own is None for own in declared):
        return {}
    of_columns = zip(data.columns.tolist(), map(declared.__getitem__, block_of.tolist()), strict=True)
    return {str(name): own for name, own in of_columns if own is not None}


def columns_without_zone(data: Any) -> list[str]:
    """If it is a pandas frame: those of its columns that hold dates and times with no zone."""
    if not _is(data, "pandas", "DataFrame"):
        return []
    return [str(name) for name, dtype in data.dtypes.items() if isinstance(dtype, np.dtype) and dtype.kind == "M"]


def form_of(data: object) -> Form:
    """That of a table, or of the first in a list. Polars' frames count as Arrow's."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if type(first) is np.ndarray:
        return "other"
    if _is(first, "pandas", "DataFrame"):
        return "pandas"
    if hasattr(first, "__arrow_c_stream__") or _is(first, "polars", "LazyFrame"):
        return "arrow"
    return "sparse" if is_sparse(first) else "other"


def is_sparse(data: object) -> bool:
    return _is(data, "scipy.sparse", "sparray") or _is(data, "scipy.sparse", "spmatrix")


def is_plain_csr(data: Any) -> bool:
    """Whether it is a sparse matrix that is read without a copy."""
    return is_sparse(data) and data.format == "csr" and bool(data.has_canonical_format)


def is_immutable(data: object) -> bool:
    """JAX lends its arrays' memory as if it could be written."""
    return _is(data, "jax", "Array")


def is_data_frame(data: object) -> bool:
    """Whether it is a whole table of pandas, Polars or PyArrow."""
    return _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame") or _is(data, "pyarrow", "Table")


def is_in_memory(data: object) -> bool:
    """Whether it is a frame or sparse matrix that holds its cells, so that its batches add at most a like amount."""
    return is_sparse(data) or is_data_frame(data) or _is(data, "pyarrow", "RecordBatch")


def _is_row(data: object) -> bool:
    """Whether it is a dict of cells, and not of columns."""
    return isinstance(data, Mapping) and not is_sparse(data) and not any(map(_is_sequence, data.values()))


def _is_sequence(cells: object) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str | bytes) and getattr(cells, "ndim", 1) != 0


def _is_table(data: object) -> bool:
    """Whether an element of a list is a whole table, and not a row."""
    if isinstance(data, Mapping):
        return not _is_row(data)
    return is_path(data) or hasattr(type(data), "columns") or getattr(data, "ndim", 0) == 2 or is_sparse(data)


def is_frame(data: object) -> bool:
    """Whether it is one table, and not a collection of them."""
    if type(data) is np.ndarray:
        return True
    if isinstance(data, list | tuple):
        return not data or not _is_table(data[0])
    ways = ("__arrow_c_stream__", "__array__", "__dlpack__", "__cuda_array_interface__", "__array_interface__")
    return (
        any(hasattr(data, way) for way in ways)
        or is_path(data)
        or is_sparse(data)
        or isinstance(data, memoryview | array.array | Mapping)
        or _is(data, "polars", "LazyFrame")
    )


def on_host(values: Any) -> Any:
    """A NumPy array of anything in host memory, without a copy where it can be lent."""
    if type(values) is np.ndarray:
        return values
    values = values.detach() if hasattr(values, "detach") else values
    only_dlpack = hasattr(values, "__dlpack__") and not hasattr(values, "__array__")
    return np.from_dlpack(values) if only_dlpack else np.asanyarray(values)


def borrowed(values: Any) -> Any:
    """What the extension takes for an array."""
    return capsule_of(values) if on_gpu(values) else in_native_order(np.asarray(on_host(values)))


def _whole(batch: Batch) -> Frame:
    def read(wanted: Requests | None) -> Iterator[Batch]:
        yield batch if wanted is None else Batch.join([(batch, at) for at, _ in wanted.listed()])

    return Frame(Columns(None, batch.cols, is_matrix=True), read)


def _by_column(columns: Columns, cells: Callable[[int], Any], convert: Callable[[Any, str, int], Batch]) -> Frame:
    names = columns.names

    def read(wanted: Requests | None) -> Iterator[Batch]:
        assert wanted is not None
        yield Batch.join(
            [(convert(cells(at), repr(names[at] if names else at), how), 0) for at, how in wanted.listed()]
        )

    return Frame(columns, read)


def _labelled(labels: list[Any]) -> Columns:
    if (types := set(map(type, labels))) <= {str}:
        return Columns(labels, len(labels))
    integers = any(issubclass(kind, int | np.integer) and kind is not bool for kind in types)
    return Columns(list(map(str, labels)), len(labels), integers)


def _holds_arrow_strings(block: Any) -> bool:
    return type(block.dtype).__name__ == "StringDtype" and block.dtype.storage == "pyarrow" and len(block) > 0


def _read_strings(blocks: list[Any], names: list[str], threads: int) -> Batch | None:
    """As one Arrow table, so that threads share out the columns."""
    table = sys.modules["pyarrow"].Table.from_arrays([block.__arrow_array__() for block in blocks], names)
    arrow = ArrowFrame(table.combine_chunks(), threads)
    return arrow.next(arrow.all())


def _from_pandas(data: Any, threads: int) -> Frame:
    columns = _labelled(data.columns.tolist())
    width = columns.width
    # The named levels of the index follow the columns, as they do in Arrow.
    levels = [name for name in data.index.names if isinstance(name, str) and not columns.has(name)]
    names = [*(columns.names or []), *levels]
    if levels:
        columns = Columns(names, len(names), columns.integer_labels, range(width, len(names)))
    blocks, block_of, place_in = _blocks_of(data)

    def convert(at: int, read_as: int) -> Batch:
        cells = blocks[block_of[at]] if at < width else data.index.get_level_values(levels[at - width]).array
        return from_pandas(cells if cells.ndim == 1 else cells[place_in[at]], repr(names[at]), read_as)

    def read(wanted: Requests | None) -> Iterator[Batch]:
        assert wanted is not None
        ready = [Batch.dense(in_native_order(block.T)) if holds_numbers(block) else None for block in blocks]
        places = place_in
        if None in ready and any(are_strings := list(map(_holds_arrow_strings, blocks))):
            text = list({at: None for at, _ in wanted.listed() if at < width and are_strings[block_of[at]]})
            strings = _read_strings([blocks[block_of[at]] for at in text], [names[at] for at in text], threads)
            places = place_in.copy()
            for place, at in enumerate(text):
                ready[block_of[at]], places[at] = strings, place
        yield wanted.pick(ready, block_of, places, convert)

    return Frame(columns, read)


def _from_sequence(cells: Any, name: str, read_as: int) -> Batch:
    if _is(cells, "pandas", "Series") or _is(cells, "pandas", "Categorical"):
        return from_pandas(getattr(cells, "array", cells), name, read_as)
    if is_arrow_column(cells):
        return from_arrow(cells, name, read_as)
    if on_gpu(cells):
        if cells.ndim != 1:
            raise DataError(f"the column {name} has {cells.ndim} dimensions; give a value for each row")
        return Batch.dense(capsule_of(cells))
    # NumPy would make text of numbers among strings, and floats of large integers.
    plain = np.fromiter(cells, object, len(cells)) if isinstance(cells, list | tuple) else on_host(cells)
    return from_numpy(plain, name, read_as)


def _from_dict(data: Mapping[Any, Any]) -> Frame:
    """Of columns, or of the cells of one row."""
    values = [[cell] for cell in data.values()] if _is_row(data) else list(data.values())
    if not all(map(_is_sequence, values)) or len(set(map(len, values))) > 1:
        raise DataError("a dict must hold columns of one length, or else the cells of one row")
    return _by_column(_labelled(list(data)), values.__getitem__, _from_sequence)


def _from_records(rows: Sequence[Any]) -> Frame:
    """A key that a row lacks is a missing cell."""
    if not all(map(_is_row, rows)):
        raise DataError("the first row is a dict of cells, so all must be")
    return _from_dict({key: [row.get(key) for row in rows] for key in {key: None for row in rows for key in row}})


def _from_array(data: Any) -> Frame:
    if str(getattr(data, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        return _whole(Batch.dense(data.detach().__dlpack__()))
    try:
        cells = on_host(data)
    except (BufferError, TypeError, ValueError) as error:
        raise DataError(f"the rows do not make an array; have they different lengths? {error}") from None
    if cells.dtype.kind == "V" and cells.dtype.name == "bfloat16":  # That of ml_dtypes, which NumPy cannot lend.
        cells = cells.astype(np.float32)
    # NumPy makes text of numbers among strings, and floats of large integers among others.
    if isinstance(data, list | tuple) and (cells.dtype.kind == "U" or _may_have_rounded(cells)):
        cells = np.array(data, object)
    if fields := cells.dtype.names:
        return _by_column(Columns(list(fields), len(fields)), lambda at: cells[fields[at]], from_numpy)
    if cells.ndim not in (1, 2):
        raise DataError(f"the array has {cells.ndim} dimensions; give rows by columns")
    if cells.dtype.kind in "biuf" and cells.itemsize <= 8 and not np.ma.isMaskedArray(cells):
        return _whole(Batch.dense(in_native_order(cells)))
    table = cells[:, None] if cells.ndim == 1 else cells
    return _by_column(Columns(None, table.shape[1]), lambda at: table[:, at], from_numpy)


def _may_have_rounded(cells: Any) -> bool:
    return cells.dtype == np.float64 and bool(((np.abs(cells) >= 2**53) & np.isfinite(cells)).any())


def _from_sparse(matrix: Any) -> Frame:
    def read(wanted: Requests | None) -> Iterator[Batch]:
        rows = matrix.tocsr() if wanted is None else matrix.tocsr()[:, [at for at, _ in wanted.listed()]]
        if not rows.has_canonical_format:  # SciPy means the sum of repeated entries.
            rows = rows.copy()
            rows.sum_duplicates()
        yield Batch.sparse(rows.indptr, rows.indices, rows.data, rows.shape[1])

    if matrix.ndim != 2:
        raise DataError(f"a sparse table has two dimensions, not {matrix.ndim}; take a row as `table[[i]]`")
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"a sparse table holds real numbers, not {matrix.dtype}")
    if matrix.shape[1] > max_features:
        raise LimitError(f"the table has {matrix.shape[1]} columns; the limit is {max_features}")
    return Frame(Columns(None, matrix.shape[1], is_matrix=True), read)


def _few_categories(codes: Any, dtype: Any) -> Any:
    """A Polars series of those up to the greatest code, or None: other columns may have added far more."""
    polars, greatest = sys.modules["polars"], codes.max()
    if greatest is None or greatest >= len(codes) or not hasattr(codes.cat, "to"):  # Polars 1 lacks that.
        return None
    return polars.Series(np.arange(greatest + 1), dtype=codes.dtype).cat.to(dtype).cast(str)


def _with_polars_codes(data: Any) -> tuple[Any, dict[int, Batch]]:
    """A long Polars frame with codes in place of its categories, and the strings of each such column, by position.

    Its own export to Arrow hashes every cell, on one thread.
    """
    dictionaries: dict[int, Batch] = {}
    if not _is(data, "polars", "DataFrame") or data.height < 2048:
        return data, dictionaries
    for at, dtype in enumerate(data.dtypes):
        if not _is(dtype, "polars", "Categorical"):
            continue
        codes = data.to_series(at).to_physical()
        if (words := _few_categories(codes, dtype)) is not None:
            data = (data if dictionaries else data.clone()).replace_column(at, codes)
            dictionaries[at] = from_arrow(words, "categories", 0)
    return data, dictionaries


def _from_arrow(data: Any, threads: int) -> Frame:
    data, dictionaries = _with_polars_codes(data)
    arrow = ArrowFrame(data, threads)

    def read(wanted: Requests | None) -> Iterator[Batch]:
        assert wanted is not None
        # A stream with no rows may have no batch either.
        batch: Batch | None = arrow.next(wanted) or Batch.dense(np.empty((0, len(wanted.listed())), np.float32))
        while batch is not None:
            for column, (at, _) in enumerate(wanted.listed() if dictionaries else ()):
                if at in dictionaries:
                    batch.set_dictionary(column, dictionaries[at])
            yield batch
            batch = arrow.next(wanted)

    return Frame(
        Columns(arrow.names or None, arrow.width, index=arrow.index, lists=arrow.lists), read, hasattr(data, "__len__")
    )


def as_frame(data: Any, threads: int) -> Frame:
    if holds_numbers(data) and data.ndim in (1, 2):  # The commonest, which for a few rows costs only these steps.
        return _whole(Batch.dense(in_native_order(data)))
    if not hasattr(data, "__arrow_c_stream__") and on_gpu(data):  # First, since a GPU may be given many short batches.
        return _whole(Batch.dense(capsule_of(data)))
    if _is(data, "pandas", "Series"):
        data = data.to_frame()
    if _is(data, "pandas", "DataFrame"):
        return _from_pandas(data, threads)
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_sparse(data):
        return _from_sparse(data)
    if _is(data, "cupyx.scipy.sparse", "spmatrix"):
        refuse_sparse()
    if isinstance(data, Mapping):
        return _from_dict(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_records(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data, threads)
    return _by_column(Columns(None, 1), lambda _: data, from_arrow) if is_arrow_column(data) else _from_array(data)
