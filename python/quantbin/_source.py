"""A user's table, or collection of tables, as batches of features with their rows' labels and weights."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._core import Batch, Cuts, Options
from ._cuda import on_gpu
from ._errors import DataError, UsageError
from ._files import Files
from ._frames import Frame, as_frame, borrowed, is_frame, is_path
from ._names import Column, Columns, as_list, numbered
from ._reading import record_roles, replay_roles
from ._roles import Numbering, row_array
from ._settings import CutSettings


def _names_columns(role: str, value: object) -> bool:
    if isinstance(value, list | tuple):  # Strings that repeat are the rows' own labels or group ids.
        return len(value) > 0 and all(isinstance(item, str) for item in value) and len(set(value)) == len(value)
    # One number could be meant as every row's weight or base margin.
    return isinstance(value, str) or (isinstance(value, int | np.integer) and role in ("label", "group"))


def _is_borrowed(part: Any) -> bool:
    return on_gpu(part) or (type(part) is np.ndarray and part.dtype.kind in "biuf" and part.dtype.isnative)


class Source:
    """It reads the first batch at once, to learn the features' names and their device.

    Each of `roles` is None, some columns, or an array with a value for every row of the whole table. `names` are those
    of the features that the table must have, or empty if they have none. If it is None, the features are the first
    batch's columns that have no role and are not ignored. `classes` number a label of text.
    """

    def __init__(
        self,
        data: Any,
        files: Files,
        *,
        names: Sequence[str] | None = None,
        ignore: Column | Iterable[Column] | None = None,
        keep: Column | Iterable[Column] | None = None,
        replayed: bool = False,
        classes: Sequence[str] | None = None,
        **roles: Any,
    ) -> None:
        self.names = list(names) if names else None
        self.columns = Columns(None, None)
        """Those of the first batch, which is where settings find their features."""
        self.numbering = Numbering(classes, self._label_texts if replayed else None)
        self._files = files
        self._classes = classes
        self._is_new = names is None
        self._has_columns = False
        self._positions: dict[str, list[int]] = {}  # Of each role's columns, in the first batch.
        self._unread: list[int] = []  # Positions that had a role in the reference, and are left out here.
        self._picked: list[Column] = []  # The features of a reference without names, if they were listed.
        self._exactly_these = not names
        self._ignore = list(ignore) if isinstance(ignore, Iterator) else ignore
        self._keep = list(keep) if isinstance(keep, Iterator) else keep
        self._columns = {role: as_list(value) for role, value in roles.items() if _names_columns(role, value)}
        self._arrays = {
            role: row_array(role, value, self.numbering)
            for role, value in roles.items()
            if value is not None and role not in self._columns
        }
        is_one = is_frame(data)
        if not is_one and not isinstance(data, Iterable):
            raise UsageError(f"a {type(data).__name__} is not a table, a path, or an iterable of those")
        self._parts = [data] if is_one else data
        if replayed and (isinstance(data, Iterator) or hasattr(data, "read_next_batch")):
            raise UsageError(
                "making cuts reads the table twice, and an iterator is spent after once; "
                "give an object whose __iter__ starts again, or a list, or make the cuts with a Sketch"
            )
        self._in_memory = isinstance(self._parts, list | tuple)
        rest = self._read()
        first = next(rest, None)
        if first is None:
            raise DataError("the table has no batches; is it empty, or an iterator that is spent?")
        files.refuse_unused()
        self.has_label_array = "label" in self._arrays
        self.device = first.device
        self._started: Iterator[Batch] | None = itertools.chain([first], rest)
        # Batches that are held are known not to change between passes. Arrays are borrowed, so many cost nothing.
        is_held = self._in_memory and (len(self._parts) == 1 or all(map(_is_borrowed, self._parts)))
        self._held = list(self._started) if is_held else None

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
    def keeps_columns(self) -> bool:
        return bool(self._positions.get("keep")) or self._files.keeps_columns

    def cut_options(self, settings: CutSettings) -> Options:
        """The settings for this table's features, and how it is read, which its cuts will remember."""
        options = self._files.cut_options(settings, self.columns)
        if not self._files.in_use:
            record_roles(options, self.columns, self._positions, list(self.numbering.classes))
        return options

    def _replay(self, reference: Cuts, columns: Columns) -> None:
        """Takes the reference's roles, but for those that are given, and for columns that are given another."""
        roles = replay_roles(reference, self.names is not None, columns)
        if not any(roles.values()):
            return
        picked = roles.pop("features")
        given = {role: columns.positions(named, role) for role, named in self._columns.items()}
        ignored = columns.positions(self._ignore, "ignore")
        taken = {*ignored, *itertools.chain(*given.values())}
        unread: list[Column] = []
        for role, named in roles.items():
            free = [column for column in named if role == "keep" or columns.position(column, role) not in taken]
            if role == "ignore":
                unread += free if self._ignore is None else []
            elif self._files.features_only or role in self._arrays:
                unread += free
            elif role == "keep":
                self._keep = free if self._keep is None else self._keep
            elif free:
                self._columns.setdefault(role, free)
        if self.names is None:  # Named features are picked by name, but others are whichever columns are left.
            self._unread, self._picked = columns.positions(unread, "ignore"), picked

    def _features(self, columns: Columns, taken: set[int]) -> Sequence[int]:
        """The position of each feature."""
        if self._picked:
            return columns.positions(self._picked, "features")
        everything = range(columns.width or 0)
        free = [at for at in everything if at not in taken] if taken else everything
        if columns.names is None:
            return free
        found = [columns.names[at] for at in free]
        if found == self.names:
            return free
        if self.names is None:
            if found == numbered(len(found)):
                return free
            counts = any(set(names) == set(numbered(len(names))) for names in (found, columns.names))
            if counts and not self._is_new:
                return [columns.position(name, "features") for name in sorted(found, key=int)]
            self.names = found
            return free
        if lacking := [name for name in self.names if not columns.has(name)]:
            if (
                columns.integer_labels
                and len(lacking) == len(self.names) == len(free)
                and columns.names == numbered(len(everything))
            ):
                return free  # A frame that was made from an array, whose columns go by position too.
            raise DataError(f"the table lacks the column {lacking[0]!r}")
        if self._exactly_these and (extra := set(found).difference(self.names)):
            raise DataError(f"a later batch has a column {min(extra)!r} that the first lacks; give it to `ignore`")
        return [columns.position(name, "features") for name in self.names]

    def _label_texts(self) -> Iterator[str]:
        """The strings of a label column, in a pass of their own."""
        for frame in map(as_frame, itertools.filterfalse(is_path, self._parts)):
            for batch in frame.read(frame.columns.positions(self._columns["label"], "label")):
                yield from batch.factorize(0)[1] if batch.numbers(0, False) is None else []

    def _read_files(self, paths: Iterable[Any]) -> Iterator[Batch]:
        self._in_memory = False
        classes = self._classes if "label" in self._columns else None
        roles = {"ignore": self._ignore, "keep": self._keep, "classes": classes, **self._columns}
        for batch, names in self._files.read(paths, self.names, **roles):
            if not self._has_columns:
                self.names = self.names or names
                self.columns, self._has_columns, self._is_new = Columns(self.names, None), True, False
            yield batch

    def _read_frames(self, tables: Iterable[Any]) -> Iterator[Batch]:
        for frame in map(as_frame, tables):
            self._in_memory = self._in_memory and frame.in_memory
            yield from self._split(frame)

    def _read(self, again: bool = False) -> Iterator[Batch]:
        rows, count = 0, 0
        for run, (are_paths, parts) in enumerate(itertools.groupby(self._parts, is_path)):
            for batch in self._read_files(parts) if are_paths else self._read_frames(parts):
                if run and "label" in self._columns and self._classes is None and self._files.classes:
                    raise DataError("the label holds text, in both files and tables in memory; give its `classes`")
                for role, array in self._arrays.items():
                    if len(array) < rows + batch.rows:
                        raise DataError(
                            f"`{role}` has {len(array)} values, but the table has at least {rows + batch.rows} rows"
                        )
                    batch.set_rows(**{role: borrowed(array[rows : rows + batch.rows])})
                rows, count = rows + batch.rows, count + 1
                yield batch
        if again and count == 0:
            raise DataError(
                "the table gave no batches when it was read again; is it built on an iterator that is spent?"
            )
        for role, array in self._arrays.items():
            if len(array) != rows:
                raise DataError(f"`{role}` has {len(array)} values, but the table has {rows} rows")

    def _split(self, frame: Frame) -> Iterator[Batch]:
        """The frame's features, with the columns that have other roles as their rows' data."""
        columns = frame.columns
        if not self._has_columns and self._files.reference is not None:
            self._replay(self._files.reference, columns)
        roles = {role: columns.positions(named, role) for role, named in self._columns.items()}
        ignored, kept = columns.positions(self._ignore, "ignore"), columns.positions(self._keep, "keep")
        others = [at for positions in roles.values() for at in positions]
        features = self._features(columns, {*others, *kept, *ignored, *self._unread, *columns.index})
        if not features:
            raise DataError("the table has no columns left to be features")
        if not self._has_columns:
            self.columns = columns if features == range(columns.width or 0) else replace(columns, features=features)
            self._has_columns, self._is_new = True, False
            self._positions = roles | {"ignore": ignored, "keep": kept}
        wanted, places = features, {}
        if others or kept:
            wanted = list(dict.fromkeys([*features, *others, *kept]))
            places = {at: place for place, at in enumerate(wanted)}
            only_kept = wanted[len({*features, *others}) :]
            frame.as_text.update(only_kept, set(roles.get("group", [])).difference(features))
        for whole in frame.read(wanted):
            batch = Batch.join([(whole, at) for at in range(len(features))]) if len(wanted) > len(features) else whole
            if columns.names is not None and self.names is not None:
                batch.set_names(self.names)
            if kept:
                titles = [columns.names[at] if columns.names else f"column_{at}" for at in kept]
                batch.set_kept(whole, [places[at] for at in kept], titles)
            for role, positions in roles.items():
                batch.set_rows(**{role: self.numbering.of_columns(role, whole, [places[at] for at in positions])})
            yield batch
