"""Tables that are given by path. The library reads them, as it does for the tool."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from . import _core
from ._errors import Error, UsageError
from ._names import Columns, as_list
from ._settings import CutSettings, whole_number


class FileOptions(TypedDict, total=False):
    """How files are read. docs/files.md explains each. Under a reference, the defaults are those of its own table."""

    features: str | int | Iterable[str | int]
    text: str | int | Iterable[str | int]
    doubles: str | int | Iterable[str | int]
    weight_file: str | os.PathLike[str]
    group_file: str | os.PathLike[str]
    header: bool
    delimiter: str
    quote: str
    escape: str
    decimal: str
    thousands: str
    date_format: str
    encoding: str
    skip_rows: int
    keep_empty_rows: bool
    index_base: int


_LISTS = ("label", "base_margin", "features", "ignore", "keep", "categorical", "text", "doubles", "columns")

_ARGUMENTS = {
    "labels": "label",
    "base_margins": "base_margin",
    "quote = 0": 'quote = ""',
    "encoding = utf-16": 'encoding = "utf-16"',
    "encoding = windows-1252": 'encoding = "windows-1252"',
}


def _in_python(message: str) -> str:
    """The options that a message advises between backticks, as Python's arguments."""

    def spell(option: re.Match[str]) -> str:
        argument = _ARGUMENTS.get(option[1], option[1])
        return f"`{re.sub(r' = (true|false)$', lambda value: value[0].title(), argument)}`"

    return re.sub(r"`([^`]+)`", spell, message)


def warn(message: str) -> None:
    """The extension calls this by name."""
    warnings.warn(_in_python(message), stacklevel=2)


@contextlib.contextmanager
def _errors_in_python() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(_in_python(str(error))) from None


def _for_library(name: str, value: Any) -> Any:
    if name in (*_LISTS, "weight", "group"):
        if any(isinstance(column, bool | np.bool_) for column in as_list(value)):
            raise UsageError(f"{name}: a file's columns are given by name or position, and not by a mask")
        columns = [str(column) for column in as_list(value)]
        if name not in _LISTS and len(columns) != 1:
            raise UsageError(f"{name} is one column, not {len(columns)}")
        return columns if name in _LISTS else columns[0]
    if name == "missing":
        return [str(word) for word in as_list(value)]
    if name == "classes":
        return [list(value)]
    if name in ("header", "keep_empty_rows"):
        if not isinstance(value, bool | np.bool_):
            raise UsageError(f"{name} is {value!r}; it must be True or False")
        return bool(value)
    if name in ("skip_rows", "index_base"):
        return whole_number(name, value, 0, 1 if name == "index_base" else 2**63)
    if name in ("weight_file", "group_file"):
        return os.fsencode(value)
    is_mark = name in ("delimiter", "quote", "escape", "decimal", "thousands")
    if not isinstance(value, str) or (is_mark and len(value.encode()) > 1):
        raise UsageError(f"{name} is {value!r}; it must be {'one ASCII character' if is_mark else 'a string'}")
    return value


class Files:
    """Reads the paths among one call's tables. Adjacent ones are one table, which is opened once for all passes."""

    def __init__(self, how: CutSettings | _core.Cuts, options: Mapping[str, Any] | None = None, **fixed: Any) -> None:
        """`how` is what cuts will be made with, or the reference. `fixed` goes to the extension as it is."""
        self.options = {name: value for name, value in (options or {}).items() if value is not None}
        if unknown := [name for name in self.options if name not in (*FileOptions.__annotations__, "missing")]:
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        self._how = how
        self.reference = how if isinstance(how, _core.Cuts) else None
        self.features_only = bool(fixed.get("features_only"))
        self._fixed = {name: value for name, value in fixed.items() if value}
        self._readers: dict[tuple[bytes, ...], _core.FileReader] = {}

    def _open(self, paths: tuple[bytes, ...], columns: Mapping[str, Any]) -> _core.FileReader:
        given, settings = {**columns, **self.options}, _core.Options()
        if isinstance(self._how, CutSettings):
            own: dict[str | int, Any] = {str(column): entry for column, entry in (self._how.columns or {}).items()}
            settings = replace(self._how, columns=own, categorical=None, missing=None).options(
                Columns(list(map(str, own)), None)
            )
            given |= {"categorical": self._how.categorical, "missing": self._how.missing, "columns": own}
        given = {name: _for_library(name, value) for name, value in given.items() if value is not None}
        if self.reference is not None:
            given["reference"] = self.reference
        return _core.FileReader.open(paths, given | self._fixed, settings)

    def read(
        self, paths: Iterable[Any], names: list[str] | None, **columns: Any
    ) -> Iterator[tuple[_core.Batch, list[str] | None]]:
        """Batches with their features' names. `names` are the features if those are known, and `columns` the roles."""
        key = tuple(map(os.fsencode, paths))
        with _errors_in_python():
            if key not in self._readers:
                features = names if isinstance(self._how, CutSettings) else None
                self._readers[key] = self._open(key, {"features": features, **columns})
            reader = self._readers[key]
            reader.reset()
            names = reader.names or None
            while (batch := reader.next()) is not None:
                yield batch, names

    def _first(self) -> _core.FileReader | None:
        return next(iter(self._readers.values()), None)

    @property
    def in_use(self) -> bool:
        return bool(self._readers)

    @property
    def keeps_columns(self) -> bool:
        """A reference may bring some."""
        return any(reader.keeps_columns for reader in self._readers.values())

    @property
    def classes(self) -> list[str]:
        """Those of the first label, if it is text."""
        return [] if (reader := self._first()) is None else reader.classes

    def refuse_unused(self) -> None:
        """For a table whose first batch has been read."""
        if self.options and not self.in_use:
            raise UsageError(f"`{next(iter(self.options))}` says how to read files, but the table is not given by path")

    def cut_options(self, settings: CutSettings, columns: Columns) -> _core.Options:
        """If the table starts with files, the library has found the settings' columns, and notes how it read them."""
        if (reader := self._first()) is None:
            return settings.options(columns)
        return reader.complete(replace(settings, categorical=None, columns=None, missing=None).options(columns))

    def cuts(self, reference: _core.Cuts) -> _core.Cuts:
        """The reference, with any missing numbers that were added to it."""
        return reference if (reader := self._first()) is None else reader.complete(reference)

    def describe_labels(self, store: _core.Store) -> None:
        """Gives a `.qbin` file the names and classes of the labels that were read."""
        if (reader := self._first()) is not None:
            reader.describe_labels(store)
