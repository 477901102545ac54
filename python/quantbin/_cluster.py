"""Cuts, and a folder of bins, of a table whose partitions an engine such as Dask or Spark holds.

The engine schedules three kinds of task: sketch a partition, merge some sketches, and write a partition. Only sketches
and the names of files come back to the driver. No task changes its inputs, so any may run again.
"""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import numbers
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from . import _core, _matrix
from ._cuts import Cuts
from ._errors import DataError, Error, IoError, LimitError, UsageError
from ._matrix import QuantizedMatrix
from ._reading import Reading, checked_options
from ._settings import CutSettings, byte_count, device_number, thread_count
from ._source import Source

FAN_IN = 32
"""The most results that one task merges, or that the driver does. A tree with fewer levels has smaller sketches."""

ROLES = ("label", "weight", "group", "base_margin")

_MOST_CLASSES = 65_536
_CUT_SETTINGS = tuple(field.name for field in dataclasses.fields(CutSettings))
_PART_NAME = re.compile(r"part-\d+-[0-9a-f]+\.qbin")
_FOR_ONE_PROCESS = {
    "exact": "leave it out, or give max_error=0 for sketches that keep every distinct value",
    "path": "the bins go to the folder",
    "progress": "the engine shows its own",
    "weight_file": "give the table a column of weights",
    "group_file": "give the table a column of groups",
}

Result = TypeVar("Result")

Task: TypeAlias = Callable[[int, Iterable[Any], Mapping[str, Any]], Result]
"""Takes a partition's number, its tables, and its values of the roles that are no columns."""


class Partitions(Protocol):
    """What an engine provides."""

    def run(self, task: Task[Result], merge: Callable[[int, Sequence[Result]], Result] | None = None) -> list[Result]:
        """The results of all the partitions, in order.

        With `merge`, for each of `merge_levels` every `FAN_IN` adjacent results first become `merge(level, results)`.
        """

    def without_rows(self) -> Any:
        """An empty table with the same columns."""


def merge_levels(partitions: int) -> range:
    """The levels of merges that workers make, counting down to the driver's, which is 1."""
    levels = 1
    while FAN_IN**levels < partitions:
        levels += 1
    return range(levels, 1, -1)


@contextlib.contextmanager
def naming_partitions(first: int, last: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        place = f"partition {first}" if first == last else f"partitions {first} to {last}"
        raise type(error)(f"{place}: {error}") from None


def _with_rows(tables: Iterable[Any]) -> Iterator[Any]:
    """The columns of an empty table may have the wrong types."""
    return (table for table in tables if table.shape[0])


def _cut_settings(arguments: Mapping[str, Any]) -> CutSettings:
    given: dict[str, Any] = {name: arguments.get(name) for name in _CUT_SETTINGS}
    given |= {name: own for name, own in {"max_bin": 256, "absent": "missing"}.items() if given[name] is None}
    return CutSettings(**given)


def _checked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """All the arguments of `quantbin.quantize` but its table, checked as far as they can be before any task runs."""
    bound = inspect.signature(_matrix.quantize).bind(None, **{"threads": 1, **arguments})
    bound.apply_defaults()
    given = {name: own for name, own in bound.arguments.items() if name not in ("data", "options")}
    given |= checked_options(bound.arguments["options"])
    # The first task would use up an iterator.
    complete: dict[str, Any] = {name: list(own) if isinstance(own, Iterator) else own for name, own in given.items()}
    for name, remedy in _FOR_ONE_PROCESS.items():
        if complete.pop(name, None):
            raise UsageError(f"`{name}` does not apply to a cluster's table; {remedy}")
    for role in ROLES:
        named = complete[role] if isinstance(complete[role], list | tuple) else [complete[role]]
        is_position = role in ("label", "group") and isinstance(complete[role], numbers.Integral)
        if complete[role] is not None and not is_position and not all(isinstance(name, str) for name in named):
            raise UsageError(f"`{role}` must name a column, or be a Dask collection with the table's partitions")
    _matrix.quantize([[0]], **{name: complete[name] for name in ("classes", "unseen", "threads")})
    byte_count(complete["memory"])
    _cut_settings(complete).options()
    Reading(_cut_settings(complete), complete).refuse_options_for_files()
    return complete


class _Summary(NamedTuple):
    """What the first pass has learnt of some adjacent partitions."""

    first: int
    last: int
    rows: int = 0
    sketch: bytes = b""
    features: frozenset[str] = frozenset()
    classes: Sequence[Sequence[str]] = ()
    """For each label; empty for one of numbers."""


def _joined_classes(parts: Sequence[Sequence[Sequence[str]]]) -> list[Sequence[str]]:
    """Those that were given are alike in all parts, and keep their order. Those that were found are in byte order."""
    joined = []
    for lists in zip(*parts, strict=True):
        if any(lists) and not all(lists):
            raise DataError("the label is text in one part of the table, but not in another")
        if len(words := set().union(*lists)) > _MOST_CLASSES:
            raise LimitError(f"the label has over {_MOST_CLASSES} classes")
        are_alike = all(own == lists[0] for own in lists)
        joined.append(lists[0] if are_alike else sorted(words, key=lambda word: word.encode(errors="surrogateescape")))
    return joined


def _sketch(arguments: Mapping[str, Any], index: int, tables: Iterable[Any], arrays: Mapping[str, Any]) -> _Summary:
    """Holds one table at a time, and so finds the labels' classes in each."""
    settings, threads = _cut_settings(arguments), thread_count(arguments["threads"])
    columns = {name: arguments.get(name) for name in ("ignore", "keep", "features", "text", "doubles")}
    roles = {role: arrays.get(role, arguments[role]) for role in ROLES}
    sketch: _core.Sketch | None = None
    classes: list[Sequence[str]] = []
    with naming_partitions(index, index):
        for table in _with_rows(tables):
            reading = Reading(settings, columns, threads=threads)
            source = Source(table, reading, replayed=True, classes=arguments["classes"], **roles)
            if sketch is None:
                device = device_number(arguments["device"], source.device)
                sketch = _core.Sketch.make(source.cut_options(settings), device, threads)
            sketch.push(source.table())
            found = source.plan.classes or [source.classes]
            classes = _joined_classes([classes or found, found])
    if sketch is None:
        return _Summary(index, index)
    return _Summary(index, index, sketch.rows, sketch.to_bytes(), frozenset(source.plan.names), classes)


def _merged(threads: int, level: int, parts: Sequence[_Summary]) -> tuple[_core.Sketch, list[Sequence[str]]]:
    """The levels that are left share the rest of the error budget evenly, so that sketches stay small."""
    with naming_partitions(parts[0].first, parts[-1].last):
        if odd := {name for part in parts for name in part.features ^ parts[0].features}:
            raise DataError(f"only some have the column {min(odd)!r}; choose among the columns with `features`")
        sketch = _core.Sketch.merged([part.sketch for part in parts], 1 / level, threads)
        return sketch, _joined_classes([part.classes for part in parts])


def _merge(threads: int, level: int, parts: Sequence[_Summary]) -> _Summary:
    if len(filled := [part for part in parts if part.rows]) < 2:
        return (filled or parts)[0]
    sketch, classes = _merged(threads, level, filled)
    return _Summary(filled[0].first, filled[-1].last, sketch.rows, sketch.to_bytes(), filled[0].features, classes)


def _make_cuts(partitions: Partitions, arguments: Mapping[str, Any]) -> tuple[Cuts, int]:
    """With the number of rows."""
    threads = thread_count(arguments["threads"])
    summaries = partitions.run(functools.partial(_sketch, arguments), functools.partial(_merge, threads))
    if not (filled := [part for part in summaries if part.rows]):
        return _matrix.quantize(partitions.without_rows(), **arguments).cuts, 0
    sketch, classes = _merged(threads, 1, filled)
    cuts = sketch.cuts(0)
    for label, words in enumerate(classes):
        cuts = cuts.with_classes(label, words) if words else cuts
    return Cuts(cuts), sketch.rows


def make_cuts(partitions: Partitions, arguments: Mapping[str, Any]) -> Cuts:
    """One pass. The cuts remember the columns' roles, and the classes of all the partitions."""
    if arguments.get("ref") is not None:
        raise UsageError("`ref` has its cuts already")
    return _make_cuts(partitions, _checked(arguments))[0]


class _Part(NamedTuple):
    name: str
    rows: int


def _write_part(folder: Path, job: str, arguments: Mapping[str, Any], index: int, table: Any) -> _Part:
    """Each attempt has a name of its own, so one that runs late cannot replace the part that the manifest lists."""
    if not folder.is_dir():
        raise IoError(f"this worker does not see {folder}; give a folder that all workers share with the driver")
    name = f"part-{index:05}-{job}{secrets.token_hex(4)}.qbin"
    return _Part(name, _matrix.quantize(table, path=folder / name, **arguments).shape[0])


def _write(
    folder: Path, job: str, arguments: Mapping[str, Any], index: int, tables: Iterable[Any], arrays: Mapping[str, Any]
) -> _Part | None:
    rest = _with_rows(tables)
    if (first := next(rest, None)) is None:
        return None
    with naming_partitions(index, index):
        return _write_part(folder, job, {**arguments, **arrays}, index, itertools.chain([first], rest))


def _claim(folder: Path) -> bool:
    """Returns whether it had to make the folder. One that exists may hold only what an earlier call left."""
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        names = os.listdir(folder)
    except OSError as error:
        raise IoError(f"cannot make the folder {folder}: {error.strerror}") from None
    for name in names:
        if name == "manifest":
            Cuts.load(folder)  # It raises if the file is another program's.
        elif not name.startswith(".") and not _PART_NAME.fullmatch(name):
            raise UsageError(f"{folder} holds other files, such as {name}; give a new or empty folder")
    return is_new


def _remove_parts(folder: Path, is_unwanted: Callable[[str], bool]) -> None:
    """Any that stay do no harm."""
    with contextlib.suppress(OSError):
        for name in filter(is_unwanted, filter(_PART_NAME.fullmatch, os.listdir(folder))):
            (folder / name).unlink(missing_ok=True)


def _under_cuts(partitions: Partitions, arguments: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
    """The arguments that bin a partition, and the table's rows if making cuts has counted them."""
    if (ref := arguments["ref"]) is None:
        cuts, rows = _make_cuts(partitions, arguments)
        return {name: own for name, own in arguments.items() if name not in _CUT_SETTINGS} | {"ref": cuts}, rows
    cuts = _matrix.cuts_of(ref)
    # A matrix stays on the driver, so its cuts must bring its classes.
    if (classes := list(_matrix._classes_of(ref, cuts) or ())) != _core.remembered_classes(cuts._core):
        cuts = Cuts(cuts._core.with_classes(0, classes))
    return arguments | {"ref": cuts}, None


def quantize(partitions: Partitions, folder: str | os.PathLike[str], arguments: Mapping[str, Any]) -> QuantizedMatrix:
    """Two passes, or one under `ref`. Until the manifest is written, the folder keeps any table that it had."""
    arguments = _checked(arguments)
    if not os.fspath(folder) or "://" in os.fspath(folder):
        raise UsageError(f"the folder is {folder!r}; give a path on a file system that all workers share")
    path, job = Path(folder).absolute(), secrets.token_hex(4)
    is_new = _claim(path)
    try:
        arguments, rows = _under_cuts(partitions, arguments)
        parts = [part for part in partitions.run(functools.partial(_write, path, job, arguments)) if part]
        if rows not in (None, written := sum(part.rows for part in parts)):
            raise DataError(f"the table had {rows} rows, but {written} when it was read again; persist it first")
        names = [part.name for part in parts or [_write_part(path, job, arguments, 0, partitions.without_rows())]]
        _core.finish_folder(os.fsencode(path), names)
    except Exception:
        _remove_parts(path, lambda name: f"-{job}" in name)
        with contextlib.suppress(OSError):
            if is_new:
                path.rmdir()
        raise
    listed = set(names)
    _remove_parts(path, lambda name: name not in listed)
    return _matrix.open(path)
