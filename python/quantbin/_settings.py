"""Python's arguments as the library's options."""

import contextlib
import datetime
import decimal
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._columns import as_numpy_time, nanoseconds
from ._errors import UsageError
from ._names import Column, as_list

Progress: TypeAlias = Callable[[str, int, int], None]

_BAR_LABELS = {"sketch": "sketching", "reduce": "merging", "cuts": "cutting", "refine": "refining", "pack": "binning"}


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not hasattr(value, "__index__") or not least <= (number := operator.index(value)) <= most:
        raise UsageError(f"{name} is {value!r}; it must be a whole number from {least} to {most}")
    return number


def numbers_of(name: str, values: Any) -> list[Any]:
    """One or several, as the extension takes them."""
    items = [
        value.item() if isinstance(value, np.generic) and not isinstance(value, np.float32) else value
        for value in (values if isinstance(values, Iterable) else [values])
    ]
    if not all(isinstance(value, int | float | np.float32) for value in items):
        raise UsageError(f"{name} must be numbers, not {values!r}")
    return items


def _as_word(value: Any) -> Any:
    """A date, a time or a decimal as the library reads it, a duration in nanoseconds, and anything else as it is."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return nanoseconds(np.array([as_numpy_time(value)]))[0]
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return str(value) if isinstance(value, datetime.date | datetime.time | np.datetime64 | decimal.Decimal) else value


def _cuts(values: Any) -> list[float]:
    numbers, words = numbers_and_words("cuts", values)
    for word in words:
        if (cut := _core.parse_scalar(word)) is None:
            raise UsageError(f"the cut {word!r} is neither a number nor a date")
        numbers.append(cut)
    return numbers


def numbers_and_words(name: str, values: Any) -> tuple[list[float], list[str]]:
    if isinstance(values, list) and all(type(value) in (int, float) for value in values):  # As nearly all are.
        return list(values), []
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    items = [_as_word(value) for value in items]
    words = [value for value in items if isinstance(value, str)]
    return numbers_of(name, [value for value in items if not isinstance(value, str)]), words


def plain_settings(column: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of `columns` in the types that the extension reads, which asks for this of any that it cannot."""
    settings = ("max_bin", "cuts", "special", "missing", "max_categories")
    if not isinstance(own, Mapping):
        raise UsageError(f"columns: {column!r} needs a dict, such as {{'max_bin': 10}}")
    if unknown := [key for key in own if key not in settings]:
        raise UsageError(f"columns: {column!r} has the unknown setting {unknown[0]!r}; there are {', '.join(settings)}")
    plain: dict[str, Any] = {}
    if "max_bin" in own:
        plain["max_bin"] = whole_number("max_bin", own["max_bin"], 2, 65_536)
    if cap := _category_cap(own.get("max_categories")):
        plain["max_categories"] = cap
    plain["cuts"] = _cuts(own.get("cuts", []))
    for name in ("special", "missing"):
        plain[name] = [*itertools.chain(*numbers_and_words(name, own.get(name, [])))]
    return plain


def _category_cap(given: int | None) -> int:
    return 0 if given is None else whole_number("max_categories", given, 2, 2**24)


@dataclass
class CutSettings:
    max_bin: int
    max_error: float
    categorical: Column | Iterable[Column] | None
    columns: Mapping[Column, Mapping[str, Any]] | None
    missing: float | str | Iterable[float | str] | None
    absent: Literal["missing", "zero"]
    max_categories: int | None
    exact: bool = False

    def options(self) -> _core.Options:
        """Those for the whole table. Its plan adds the columns' own."""
        if self.absent not in ("missing", "zero"):
            raise UsageError(f"absent is {self.absent!r}; it must be 'missing' or 'zero'")
        options = _core.Options()
        options.max_bin = whole_number("max_bin", self.max_bin, 2, 65_536)
        options.max_error = float(self.max_error)
        options.exact = bool(self.exact)
        options.max_categories = _category_cap(self.max_categories)
        numbers = [] if self.missing is None else numbers_and_words("missing", as_list(self.missing))[0]
        options.set_missing(numbers, self.absent == "zero")
        return options


def device_number(device: str | None, table_device: int) -> int:
    """-1 for the host. By default the work is done where the table is."""
    if device is None or (device == "cuda" and table_device >= 0):
        return table_device
    if named := re.fullmatch(r"cuda(?::(\d+))?", str(device)):
        return int(named[1] or 0)
    if str(device) != "cpu" or table_device >= 0:
        raise UsageError(f"device is {device!r}; it must be 'cuda', 'cuda:N' or, for a table in host memory, 'cpu'")
    return -1


def thread_count(threads: int | None) -> int:
    return 0 if threads is None else whole_number("threads", threads, 0, 4096)


def byte_count(size: int | str | None) -> int:
    """Takes bytes, or a size such as "512M", in powers of 1024."""
    if not isinstance(size, str):
        return 0 if size is None else whole_number("memory", size, 0, 2**63)
    if not (parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", size.upper())):
        raise UsageError(f"memory is {size!r}; give bytes, or a size such as '512M'")
    return int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " "))


def progress_callback(progress: bool | Progress) -> contextlib.AbstractContextManager[Progress | None]:
    return _progress_bar() if progress is True else contextlib.nullcontext(progress or None)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    from tqdm.auto import tqdm

    with tqdm(unit=" rows", unit_scale=True, leave=False) as bar:

        def show(stage: str, done: int, total: int) -> None:
            if bar.desc != _BAR_LABELS[stage] or done < bar.n:
                bar.set_description_str(_BAR_LABELS[stage], refresh=False)
                bar.reset(total or None)
            bar.update(done - bar.n)

        yield show
