"""A user's table, or collection of tables, as batches of features with their rows' labels and weights."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ._columns import holds_numbers
from ._core import Batch, Cuts, FileReader, Options, Plan, Requests, Store, max_features, remembered
from ._cuda import on_gpu
from ._errors import DataError, UsageError
from ._frames import as_frame, borrowed, columns_without_zone, is_frame, is_in_memory, is_path, is_plain_csr
from ._names import Columns, numbered
from ._reading import Reading, errors_in_python
from ._roles import row_data
from ._settings import CutSettings


def _names_columns(role: str, value: object) -> bool:
    if isinstance(value, list | tuple):  # Strings that repeat are the rows' own labels or group ids.
        return len(value) > 0 and all(isinstance(item, str) for item in value) and len(set(value)) == len(value)
    # One number could be meant as every row's weight or base margin.
    return isinstance(value, str) or (isinstance(value, int | np.integer) and role in ("label", "group"))


def _is_borrowed(part: Any) -> bool:
    if type(part) is np.ndarray:
        return holds_numbers(part) and part.dtype.isnative
    return on_gpu(part)


def _locate(plan: Plan, columns: Columns) -> Requests | None:
    return plan.locate(columns.names or [], columns.width, columns.index, columns.is_matrix, columns.lists)


def _zoned_features(cuts: Cuts) -> set[str]:
    """Those of instants that Spark read under a zone other than UTC."""
    zoned = set(remembered(cuts, "zoned"))
    return zoned.intersection(cuts.names) if zoned else zoned


def _check_zones(table: Any, zoned: set[str]) -> None:
    """Spark gives pandas its instants as local times, which would count as UTC here."""
    if local := zoned.intersection(columns_without_zone(table)):
        raise DataError(
            f"the column {min(local)!r} has no time zone, but the cuts were made in Spark under one other than "
            "UTC; give it its zone with `dt.tz_localize`, or take Arrow from Spark in place of pandas"
        )


def features_as_columns(names: Sequence[str] | None) -> Columns:
    """Of a table that has only its features. Without names their number is not known."""
    return Columns(names, len(names)) if names else Columns(None, max_features, is_matrix=True)


def options_for(settings: CutSettings, columns: Columns, given: dict[str, Any]) -> Options:
    """What `Source.cut_options` would be for a table in memory with these columns and arguments."""
    with errors_in_python():
        plan = Plan(Reading(settings, given).options(columns), None)
        _locate(plan, columns)
        return plan.complete(settings.options())


class Source:
    """It reads the first batch at once, to learn the features' names and their device.

    Each of `roles` is None, some columns, or an array with a value for every row of the whole table. `names` are those
    of the features that an earlier table has fixed, or empty if they have none. `classes` number a label of text.
    `replayed` says that the table will be read more than once.
    """

    def __init__(
        self,
        data: Any,
        reading: Reading,
        *,
        names: Sequence[str] | None = None,
        replayed: bool = False,
        classes: Sequence[str] | None = None,
        **roles: Any,
    ) -> None:
        self._known = names
        self._replayed = replayed
        self._arrays: dict[str, Batch] = {}
        self._array_classes: list[str] = []
        given = {name: list(own) if hasattr(own, "__next__") else own for name, own in reading.given.items()}
        for role, value in roles.items():
            if value is not None and _names_columns(role, value):
                given[role] = value
            elif value is not None:
                self._arrays[role], found = row_data(role, value, classes, replayed)
                self._array_classes += found
        # Without them, a reference's label has the classes that its cuts remember.
        self._classes = classes if "label" in given else None
        self.reading = Reading(reading.how, given, reading.missing, reading.threads, reading.memory)
        self.columns: Columns | None = None
        """Those of the first part, if that is in memory."""
        self._plan: Plan | None = None  # The first part's, which has the settings.
        self._frames_plan: Plan | None = None
        self._readers: dict[tuple[bytes, ...], FileReader] = {}
        is_one = is_frame(data)
        if not is_one and not isinstance(data, Iterable):
            raise UsageError(f"a {type(data).__name__} is not a table, a path, or an iterable of those")
        self._parts = [data] if is_one else data
        if replayed and (hasattr(data, "__next__") or hasattr(data, "read_next_batch")):
            raise UsageError(
                "making cuts reads the table twice, and an iterator is spent after once; "
                "give an object whose __iter__ starts again, or a list, or make the cuts with a Sketch"
            )
        self._in_memory = isinstance(self._parts, list | tuple)
        rest = self._read()
        first = next(rest, None)
        if first is None or self._plan is None:
            raise DataError("the table has no batches; is it empty, or an iterator that is spent?")
        if not self._readers and not (isinstance(self._parts, list | tuple) and any(map(is_path, self._parts))):
            reading.refuse_options_for_files()
        self.plan: Plan = self._plan
        self.device: int = first.device
        self._started: Iterator[Batch] | None = itertools.chain([first], rest)
        # Batches that are held are known not to change between passes. Arrays are borrowed, so many cost nothing.
        # Unless memory is limited, frames are held to be converted only once, and sparse rows to be binned together.
        may_hold = is_in_memory if replayed else is_plain_csr
        is_held = self._in_memory and (
            len(self._parts) == 1
            or all(_is_borrowed(part) or (not reading.memory and may_hold(part)) for part in self._parts)
        )
        self._held: list[Batch] | None = list(self._started) if is_held else None

    def table(self) -> list[Batch] | Callable[[], Iterator[Batch]]:
        """What the extension takes."""
        return self.batches if self._held is None else self._held

    def batches(self) -> Iterator[Batch]:
        """Starts a pass."""
        if self._held is not None:
            return iter(self._held)
        started, self._started = self._started, None
        return started or self._read(again=True)

    @property
    def classes(self) -> list[str]:
        """Those of the first label, if it is text."""
        return self._array_classes if "label" in self._arrays else next(iter(self.plan.classes), [])

    def cut_options(self, settings: CutSettings) -> Options:
        """The settings for this table's features, and how it is read, which its cuts will remember."""
        with errors_in_python():
            options = self.plan.complete(settings.options())
        if self._array_classes:
            options.remember_classes(self._array_classes)
        return options

    def cuts(self, reference: Cuts) -> Cuts:
        """The reference, with any missing numbers that were added to it for files."""
        return next(iter(self._readers.values())).complete(reference) if self._readers else reference

    def describe_labels(self, store: Store) -> None:
        """Gives a `.qbin` file the names and classes of the labels."""
        if "label" not in self._arrays:
            self.plan.describe_labels(store)
        elif self._array_classes:
            store.set_classes("", self._array_classes)

    def _from_earlier_parts(self) -> tuple[Sequence[str] | None, dict[str, Any]]:
        """The features that a new plan must have, and its other options."""
        more: dict[str, Any] = {"given_apart": list(self._arrays) or None}
        if self._plan is None:
            return self._known, more | {"classes": self._classes or self.reading.given.get("classes")}
        more |= {"classes": None} | {f"classes/{label}": own for label, own in enumerate(self._plan.classes)}
        return self._plan.names, more

    def _check_classes(self, plan: Plan) -> None:
        if self._plan is not None and plan is not self._plan and plan.classes != self._plan.classes:
            raise DataError("the label is text in one part of the table, but not in another")

    def _read_files(self, parts: Iterable[Any]) -> Iterator[Batch]:
        """Adjacent paths are one table, which is opened once for all passes."""
        self._in_memory, paths = False, tuple(map(os.fsencode, parts))
        if paths not in self._readers:
            known, more = self._from_earlier_parts()
            are_all_paths = isinstance(self._parts, list | tuple) and len(paths) == len(self._parts)
            options = self.reading.options(None, hash_groups=not are_all_paths, **more)
            if self._replayed and are_all_paths and not self.reading.memory:
                options.cache_in_spare_memory()
            self._readers[paths] = FileReader.open(paths, options, known)
        reader = self._readers[paths]
        self._plan = self._plan or reader.plan
        self._check_classes(reader.plan)
        reader.reset()
        while (batch := reader.next()) is not None:
            yield batch

    def _as_planned(self, columns: Columns) -> Columns:
        """A frame that was made from an array goes by position, as that would, under features that have names."""
        if columns.integer_labels and columns.names == numbered(columns.width):
            known = self.reading.how.names if isinstance(self.reading.how, Cuts) else self._from_earlier_parts()[0]
            if known and not any(map(columns.has, known)):
                return Columns(None, columns.width)
        return columns

    def _read_frames(self, tables: Iterable[Any]) -> Iterator[Batch]:
        zoned = _zoned_features(self.reading.how) if isinstance(self.reading.how, Cuts) else None
        plain_type, plain_width = None, 0  # Of the last table, if that is an array that the plan takes as it is.
        for table in tables:
            # A list may hold thousands of short arrays, which take a GPU less time than the steps below do.
            is_alike = type(table) is plain_type and table.ndim == 2 and _is_borrowed(table)
            if is_alike and self._frames_plan and (read := Batch.dense(borrowed(table))).cols == plain_width:
                yield self._frames_plan.assemble(read)
                continue
            if zoned:
                _check_zones(table, zoned)
            frame = as_frame(table, self.reading.threads)
            self._in_memory = self._in_memory and frame.in_memory
            columns = self._as_planned(frame.columns)
            if self._frames_plan is None:
                known, more = self._from_earlier_parts()
                self._frames_plan = Plan(self.reading.options(columns, known is None, **more), known)
            plan = self._frames_plan
            if self._plan is None:
                self._plan, self.columns = plan, columns
            wanted = _locate(plan, columns)
            is_plain = wanted is None and hasattr(table, "ndim") and _is_borrowed(table)
            plain_type, plain_width = type(table) if is_plain else None, columns.width
            for read in frame.read(wanted):
                if self._replayed and plan.lacks_classes(read):
                    self._find_classes(plan)
                batch = plan.assemble(read)
                self._check_classes(plan)
                yield batch

    def _find_classes(self, plan: Plan) -> None:
        """In a pass of their own."""
        for frame in (as_frame(part, self.reading.threads) for part in self._parts if not is_path(part)):
            requests = _locate(plan, frame.columns)
            for labels in frame.read(requests and plan.labels_among(requests)):
                plan.note_classes(labels)
        plan.settle_classes()

    def _read(self, again: bool = False) -> Iterator[Batch]:
        rows, count = 0, 0
        with errors_in_python():
            if self._frames_plan is not None:
                self._frames_plan.reset()
            for are_paths, parts in itertools.groupby(self._parts, is_path):
                for batch in self._read_files(parts) if are_paths else self._read_frames(parts):
                    end = rows + batch.rows
                    for role, whole in self._arrays.items():
                        if whole.rows < end:
                            raise DataError(f"`{role}` has {whole.rows} values, but the table has at least {end} rows")
                        batch.add_row_data(whole, rows)
                    rows, count = end, count + 1
                    yield batch
            if self._frames_plan is not None:
                self._frames_plan.finish()
        if again and count == 0:
            raise DataError(
                "the table gave no batches when it was read again; is it built on an iterator that is spent?"
            )
        for role, whole in self._arrays.items():
            if whole.rows != rows:
                raise DataError(f"`{role}` has {whole.rows} values, but the table has {rows} rows")
