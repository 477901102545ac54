"""Python's arguments as the options of the library's table plan, and that plan's messages in Python's words."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from . import _core
from ._errors import Error, UsageError
from ._names import Columns, as_list
from ._settings import CutSettings, numbers_and_words, plain_settings


class FileOptions(TypedDict, total=False):
    """How a table is read. docs/files.md explains each. Under a reference, the defaults are those of its own table."""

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


_NAMING_COLUMNS = (
    "label",
    "weight",
    "group",
    "base_margin",
    "features",
    "ignore",
    "keep",
    "categorical",
    "text",
    "doubles",
)
_FOR_FILES = frozenset(FileOptions.__annotations__) - {*_NAMING_COLUMNS, "weight_file", "group_file"}

_ARGUMENTS = {
    "labels": "label",
    "base_margins": "base_margin",
    "quote = 0": 'quote = ""',
    "encoding = utf-16": 'encoding = "utf-16"',
    "encoding = windows-1252": 'encoding = "windows-1252"',
}


_LIBRARY_NAMES = {"label": "labels", "base_margin": "base_margins", "classes": "classes/0"}


def library_name(argument: str) -> str:
    return _LIBRARY_NAMES.get(argument, argument)


def _in_python(message: str) -> str:
    """The options that a message advises between backticks, as Python's arguments."""

    def spell(option: re.Match[str]) -> str:
        argument = _ARGUMENTS.get(option[1], option[1])
        return f"`{re.sub(r' = (true|false)$', lambda value: value[0].title(), argument)}`"

    return re.sub(r"`([^`]+)`", spell, message)


def warn(message: str) -> None:
    """The extension calls this by name."""
    warnings.warn(_in_python(message), stacklevel=2)


class errors_in_python:
    """A context that rewords the library's errors."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            raise type(error)(_in_python(str(error))) from None


def _texts(name: str, value: Any, columns: Columns | None) -> list[str | bytes]:
    """An argument as the library takes it."""
    if name in _NAMING_COLUMNS:
        if columns is None and any(isinstance(column, bool | np.bool_) for column in as_list(value)):
            raise UsageError(f"{name}: a file's columns are given by name or position, and not by a mask")
        named = list(map(str, as_list(value))) if columns is None else columns.spelled(value, name)
        if name in ("weight", "group") and len(named) != 1:
            raise UsageError(f"{name} is one column, not {len(named)}")
        return list(named)
    if name.startswith("classes"):
        return list(value)
    if name == "given_apart":
        return list(map(library_name, value))
    if name in ("weight_file", "group_file"):
        return [os.fsencode(value)]
    if name == "quote" and value == "":
        return ["none"]
    return [str(value).lower() if isinstance(value, bool | np.bool_) else str(value)]


def _check_categorical(given: Mapping[str, Any], columns: Columns) -> None:
    """A position that is no feature's was most likely counted among the features alone."""
    roles = [own for own in ("label", "weight", "group", "base_margin", "ignore", "keep") if given.get(own) is not None]
    listed = as_list(given.get("categorical")) if roles else []
    positions = [own for own in listed if not isinstance(own, str | bool | np.bool_)]
    for role in roles if positions else ():
        if both := set(columns.spelled(positions, "categorical")) & set(columns.spelled(given.get(role), role)):
            raise UsageError(f"categorical: column {min(both)!r} is no feature; positions count all the columns")


def checked_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those of a call's keyword arguments that are set."""
    if not options:
        return {}
    if unknown := [name for name in options if name not in FileOptions.__annotations__]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    return {name: value for name, value in options.items() if value is not None}


@dataclass
class Reading:
    """How one call reads its table."""

    how: CutSettings | _core.Cuts
    """What cuts will be made with, or the reference."""
    given: dict[str, Any]
    """Arguments that name columns, those of `FileOptions`, and flags of the library's."""
    missing: Any = None
    """Under a reference, words and numbers to add to its own."""
    threads: int = 0
    memory: int = 0

    def options(self, columns: Columns | None, with_settings: bool = True, **more: Any) -> _core.ReadingOptions:
        """`columns` are those of a table in memory, or None for files."""
        settings = self.how if isinstance(self.how, CutSettings) else None
        reference = None if isinstance(self.how, CutSettings) else self.how
        options = _core.ReadingOptions.make(reference, self.threads, self.memory)
        given = self.given | more | ({"categorical": settings.categorical} if settings and with_settings else {})
        if columns is not None and given.get("categorical") is not None:
            _check_categorical(given, columns)
        for name, value in given.items():
            if value is not None:
                options.set(library_name(name), _texts(name, value, columns))
        if (missing := settings.missing if settings else self.missing) is not None:
            numbers, words = numbers_and_words("missing", missing)
            # Text would lose the width of a float32, which new cuts take as a number.
            options.set(
                "missing", [*words, *(str(own) for own in numbers if not settings or not hasattr(own, "dtype"))]
            )
        if settings and with_settings and settings.columns:
            listed = list(settings.columns)
            named = list(map(str, listed)) if columns is None else columns.each_spelled(listed, "columns")
            options.add_columns(named, list(settings.columns.values()), plain_settings)
        return options

    def refuse_options_for_files(self) -> None:
        for name in self.given:
            if name in _FOR_FILES:
                raise UsageError(f"`{name}` says how to read files, but the table is not given by path")
