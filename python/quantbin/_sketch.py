"""Sketches: summaries of a table that grow and merge."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Self, Unpack

from . import _core
from ._cuts import Cuts
from ._errors import DataError, UsageError
from ._frames import is_frame, is_path
from ._names import Column, Columns, numbered
from ._reading import FileOptions, Reading, checked_options
from ._settings import CutSettings, device_number, thread_count, whole_number
from ._source import Source, features_as_columns, options_for


class Sketch:
    """A mergeable summary of each feature, with a certified error. It pickles as its stored bytes.

    The arguments are those of `quantize`. One thread may use it at a time.

    >>> import quantbin as qb
    >>> monday, tuesday = qb.Sketch(max_bin=2).push([[1], [2]]), qb.Sketch(max_bin=2).push([[3], [4]])
    >>> monday.merge(tuesday).cuts()[0].values.tolist()
    [3]
    """

    def __init__(
        self,
        max_bin: int = 256,
        *,
        max_error: float = 0.125,
        categorical: Column | Iterable[Column] | None = None,
        columns: Mapping[Column, Mapping[str, Any]] | None = None,
        max_categories: int | None = None,
        missing: float | str | Iterable[float | str] | None = None,
        absent: Literal["missing", "zero"] = "missing",
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._settings = CutSettings(
            whole_number("max_bin", max_bin, 2, 65_536),
            max_error,
            categorical,
            columns,
            missing,
            absent,
            max_categories,
        )
        self._device = device
        self._threads = thread_count(threads)
        self._core: _core.Sketch | None = None  # Made with the first rows, which give the columns' names.
        self._names: list[str] | None = None
        self._first: tuple[Columns, dict[str, Any]] | None = None  # Its columns and arguments, if it was in memory.
        self._how: CutSettings | _core.Cuts | None = self._settings  # What its files are read under.
        self._remembers_weight = False
        self._busy = threading.Lock()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise UsageError("the sketch is in use; give each thread its own, and merge them")
        try:
            yield
        finally:
            self._busy.release()

    def _start(self, options: _core.Options, table_device: int) -> None:
        self._core = _core.Sketch.make(options, device_number(self._device, table_device), self._threads)

    def _started(self) -> _core.Sketch:
        if self._core is None:
            raise DataError("the sketch has been given no table")
        return self._core

    def _adopt(self, stored: bytes) -> None:
        self._core = _core.Sketch.from_bytes(stored, self._threads)
        self._names = self._core.names() or None
        self._how = None

    def _reading(self, data: Any, given: dict[str, Any]) -> Reading:
        """The sketch tells how its first table was read only through cuts, so they are made once that may matter."""
        may_matter = self._remembers_weight or is_path(data) or not is_frame(data)
        if self._how is None and may_matter and self._started().rows:
            self._how = self._started().cuts(0)
        return Reading(self._how or self._settings, given | {"may_widen": True}, threads=self._threads)

    @property
    def rows(self) -> int:
        with self._alone():
            return 0 if self._core is None else self._core.rows

    def push(
        self,
        data: Any,
        *,
        weight: Any = None,
        ignore: Column | Iterable[Column] | None = None,
        **options: Unpack[FileOptions],
    ) -> Self:
        """Adds a table in one pass, so an iterator will do. Columns are matched by name.

        The first table is the reference for later ones: a weight column, and the options for files, need no repeating.
        """
        with self._alone():
            names = None if self._core is None else self._names or ()
            reading = self._reading(data, checked_options(options) | {"ignore": ignore})
            source = Source(data, reading, names=names, weight=weight)
            if self._core is None:
                self._start(source.cut_options(self._settings), source.device)
                self._first = (source.columns, source.reading.given) if source.columns else None
                self._remembers_weight = "weight" in source.reading.given
                self._how = self._settings if source.columns and not self._remembers_weight else None
            self._names = self._names or source.plan.names or None
            self._started().push(source.table())
        return self

    def merge(self, other: "Sketch") -> Self:
        """Adds the rows of another sketch, which was made with the same arguments."""
        with self._alone(), contextlib.nullcontext() if other is self else other._alone():
            if other._core is None:
                return self
            if self._core is None:
                self._first, self._names = other._first, other._names
                self._start(options_for(self._settings, *(other._first or (features_as_columns(other._names), {}))), -1)
            ours = self._names or numbered(len(other._names or []))
            self._started().merge(other._core, ours)
            self._names = self._names or (ours if sorted(ours) == sorted(other._names or []) else other._names) or None
        return self

    def cuts(self, max_bin: int | None = None) -> Cuts:
        """The cuts of all the rows so far, for the sketch's `max_bin` or a lower one."""
        with self._alone():
            return Cuts(self._started().cuts(0 if max_bin is None else whole_number("max_bin", max_bin, 2, 65_536)))

    def to_bytes(self) -> bytes:
        """The contents of a `.qsk` file."""
        with self._alone():
            return self._started().to_bytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """A sketch on the host, which can go on taking rows."""
        sketch = cls()
        sketch._adopt(bytes(stored))
        return sketch

    def __getstate__(self) -> dict[str, Any]:
        """Arguments of the constructor, and any `stored` bytes. Later releases must read this."""
        if self._core is not None:
            return {"stored": self.to_bytes(), "threads": self._threads}
        settings = {name: value for name, value in vars(self._settings).items() if name != "exact"}
        return settings | {"device": self._device, "threads": self._threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Sketch.__init__(self, **{name: value for name, value in state.items() if name != "stored"})
        if "stored" in state:
            self._adopt(state["stored"])

    def __repr__(self) -> str:
        return f"<quantbin.Sketch: {self.rows} rows>"
