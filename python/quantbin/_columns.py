"""One column of NumPy or pandas as a batch. Numbers are borrowed."""

import datetime
import decimal
import numbers
import uuid
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._core import Batch, Dictionary, arrow_column, scalar_text
from ._errors import DataError

Decoder: TypeAlias = Callable[[NDArray[Any]], Batch]
"""Makes a column of each cell's position among some distinct values, or -1 if it is missing."""

# What the plan may ask of a column's cells: the flags of `read_as`.
AS_TEXT = 1  # Decimals and UUIDs.
AS_DOUBLES = 2  # Even integers that this rounds.
WITHOUT_ORDER = 4  # Ordered categories of numbers stay numbers.

_FEW_ROWS = 64  # Up to here, a loop in Python costs less than a call of `factorize`.

# For each list of pandas categories that is still alive, by its identity. Slices of a frame share it.
_decoders: dict[tuple[int, bool, int], Decoder] = {}


def in_native_order(array: NDArray[Any]) -> NDArray[Any]:
    """The same array if DLPack can describe it, and otherwise a copy that it can."""
    fits = array.dtype.isnative and (array.flags.forc or all(stride % array.itemsize == 0 for stride in array.strides))
    return array if fits else np.array(array, array.dtype.newbyteorder("="), order="C")


def _validity(present: NDArray[np.bool_]) -> NDArray[np.uint8] | None:
    return None if present.all() else np.packbits(present, bitorder="little")


def _validity_of_codes(codes: NDArray[Any]) -> NDArray[np.uint8] | None:
    return _validity(codes >= 0) if len(codes) and codes[codes.argmin()] < 0 else None  # Far quicker than `min`.


def holds_numbers(array: Any) -> bool:
    """Whether it is a NumPy array whose cells the library reads as they are."""
    return type(array) is np.ndarray and array.dtype.kind in "biuf" and array.itemsize <= 8


def nanoseconds(times: NDArray[Any]) -> NDArray[Any]:
    """As the library counts times: in int64, or in doubles if one is too far from 1970 for that."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        times = times.astype(f"{times.dtype.kind}8[D]")
    unit, count = np.datetime_data(times.dtype)
    tick = int(np.timedelta64(count, unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]
    if tick <= 1:
        return times.astype(f"{times.dtype.kind}8[ns]", copy=False).view(np.int64)
    ticks = np.where(np.isnat(times), 0, times.view(np.int64))
    return ticks * (tick if np.abs(ticks).max(initial=0) <= (2**63 - 1) // tick else float(tick))


def _time_kind(cells: NDArray[Any]) -> str:
    return {"M": "instant", "m": "duration"}.get(cells.dtype.kind, "")


def _is_null(value: object) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    return value is None or type(value).__name__ == "NAType" or (not isinstance(value, np.ndarray) and value != value)


def _is_whole(value: object) -> bool:
    """Whether it would be written as an integer."""
    if isinstance(value, decimal.Decimal):
        return value.is_finite() and int(value.as_tuple().exponent) >= 0
    return isinstance(value, numbers.Integral | np.bool_)


def _numbers(values: list[Any], name: str, read_as: int) -> NDArray[Any]:
    """As a CSV file's are read: 64-bit integers if those hold them all, and otherwise doubles."""
    integers = [int(value) for value in values if _is_whole(value)]
    if len(integers) == len(values):
        least, most = min(integers), max(integers)
        if least >= -(2**63) and most < (2**63 if least < 0 else 2**64):
            return np.array(integers, np.int64 if most < 2**63 else np.uint64)
    for integer in integers:
        if integer.bit_length() > 1023 or (float(integer) != integer and not read_as & AS_DOUBLES):
            raise DataError(
                f"column {name}: {integer} has more digits than a double keeps, and no 64-bit integer type holds the "
                f"whole column; `doubles = {name}` rounds it"
            )
    return np.array(values, np.float64)


def as_numpy_time(value: Any) -> Any:
    """A date, a time with a date, or a duration, without losing pandas' nanoseconds. One with a zone counts in UTC."""
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value)
    return np.datetime64(value) if isinstance(value, datetime.date) else value


def _typed(values: list[Any], name: str, read_as: int) -> NDArray[Any]:
    """Python objects that are all numbers, or all times, as an array."""
    for kinds in (datetime.date | np.datetime64, datetime.timedelta | np.timedelta64):
        if all(isinstance(value, kinds) for value in values):
            times = [as_numpy_time(value) for value in values]
            finest = np.array(times)
            # One value with nanoseconds makes that the unit, in which a far date wraps around.
            coarse = np.array(times, f"{finest.dtype.kind}8[us]")
            return finest if np.array_equal(finest.astype(coarse.dtype), coarse) else coarse
    if all(isinstance(value, numbers.Real | decimal.Decimal | np.bool_) for value in values):
        return _numbers(values, name, read_as)
    if all(isinstance(value, datetime.time) and value.tzinfo is None for value in values):
        midnight = datetime.datetime.min
        return np.array([datetime.datetime.combine(midnight, value) - midnight for value in values], "m8[us]")
    types = ", ".join(sorted({type(value).__name__ for value in values}))
    raise DataError(f"column {name} holds objects of type {types}; it must be all numbers, all text or all times")


def _decoder(values: list[Any], name: str, read_as: int, categorical: bool = False, ordered: bool = False) -> Decoder:
    if not values:
        return lambda codes: Batch.column(np.full(len(codes), np.nan, np.float32))
    if type(values[0]).__name__ == "Period":
        values = [value.start_time if hasattr(value, "start_time") else value for value in values]
    if categorical and type(values[0]).__name__ == "Interval":
        values = list(map(str, values))
    if read_as & AS_TEXT and all(isinstance(value, decimal.Decimal) for value in values):
        values = [format(value, "f") for value in values]
    if read_as & AS_TEXT and all(isinstance(value, uuid.UUID) for value in values):
        values = list(map(str, values))
    if not all(issubclass(kind, str | bytes) for kind in set(map(type, values))):
        cells = _typed(values, name, read_as)
        time = "time_of_day" if isinstance(values[0], datetime.time) else _time_kind(cells)
        cells = nanoseconds(cells) if time else cells
        if not ordered or read_as & WITHOUT_ORDER or (cells[:-1] <= cells[1:]).all():
            return lambda codes: Batch.column(cells[codes], _validity_of_codes(codes), None, categorical, time)
        # The bins of numbers always rise, so numbers in another order are read as text, as they are from Arrow.
        values = [scalar_text(cell, time) for cell in cells.tolist()]
    dictionary = Dictionary(values, ordered)
    return lambda codes: Batch.column(codes, _validity_of_codes(codes), dictionary)


def from_numpy(cells: NDArray[Any], name: str, read_as: int = 0) -> Batch:
    """`name` is for messages. A masked cell is missing."""
    present = ~np.ma.getmaskarray(cells) if isinstance(cells, np.ma.MaskedArray) else None
    cells = np.asarray(cells)
    if time := _time_kind(cells):
        cells = in_native_order(cells)
        present = ~np.isnat(cells) if present is None else present & ~np.isnat(cells)
        cells = nanoseconds(cells)
    if cells.ndim == 1 and cells.dtype.kind in "biuf" and cells.itemsize <= 8:
        return Batch.column(in_native_order(cells), None if present is None else _validity(present), None, False, time)
    if cells.ndim != 1 or cells.dtype.kind not in "OSTU":
        raise DataError(f"column {name} has the unsupported type {cells.dtype if cells.ndim == 1 else 'array'}")
    places: dict[Any, int] = {}
    try:
        codes = np.array(
            [-1 if _is_null(cell) else places.setdefault(cell, len(places)) for cell in cells.tolist()], np.int64
        )
    except TypeError as error:
        raise DataError(f"column {name} holds nested values, or the rows have different lengths: {error}") from None
    return _decoder(list(places), name, read_as)(codes if present is None else np.where(present, codes, -1))


def _from_categorical(cells: Any, name: str, read_as: int) -> Batch:
    dtype = cells.dtype
    categories, ordered = dtype.categories, bool(dtype.ordered)
    key = (id(categories), ordered, read_as)
    if (decode := _decoders.get(key)) is None:
        decode = _decoders[key] = _decoder(categories.tolist(), name, read_as, categorical=True, ordered=ordered)
        weakref.finalize(categories, _decoders.pop, key, None)
    return decode(cells.codes)


def is_arrow_column(cells: object) -> bool:
    """Whether it is an array of PyArrow, Polars or the like. NumPy would lose its nulls, long integers or order."""
    is_other = hasattr(type(cells), "columns") or hasattr(type(cells), "iloc")
    return not is_other and (hasattr(cells, "__arrow_c_array__") or hasattr(cells, "__arrow_c_stream__"))


def from_arrow(cells: Any, name: str, read_as: int) -> Batch:
    if len(cells) == 0:
        return Batch.column(np.empty(0, np.float32))
    if hasattr(cells, "combine_chunks"):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    # The library's messages add quotes of their own.
    return arrow_column(cells.rechunk() if hasattr(cells, "rechunk") else cells, name.strip("'"), read_as)


def from_pandas(cells: Any, name: str, read_as: int = 0) -> Batch:
    """Takes a column's values: a NumPy array, or one of pandas' extension arrays."""
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and (dtype.kind != "O" or len(cells) <= _FEW_ROWS):
        return from_numpy(np.asarray(cells), name, read_as)
    if dtype.name == "category":
        return _from_categorical(cells, name, read_as)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(cells.__arrow_array__(), name, read_as)
    if getattr(dtype, "tz", None) is not None:
        return from_numpy(cells.tz_convert(None).to_numpy(), name)
    if hasattr(dtype, "numpy_dtype") and dtype.numpy_dtype.kind in "biuf":  # Nullable.
        plain = cells.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return Batch.column(in_native_order(plain), _validity(~cells.isna()))
    if len(cells) <= _FEW_ROWS:
        return from_numpy(np.asarray(cells, object), name, read_as)
    import pandas

    try:
        codes, values = pandas.factorize(cells)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"column {name} holds nested values: {error}") from None
    return _decoder(values.tolist(), name, read_as)(codes)
