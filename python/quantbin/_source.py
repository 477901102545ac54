"""A user's table, or collection of tables, as batches of features with their rows' labels and weights."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ._core import Batch
from ._errors import DataError, UsageError
from ._frames import Frame, as_frame, borrowed, is_frame, is_path, on_gpu, position_of, positions_of

if TYPE_CHECKING:
    from ._files import Files

Column: TypeAlias = str | int


def as_list(columns: Column | Iterable[Column] | None) -> list[Column]:
    return [] if columns is None else [columns] if isinstance(columns, str | int) else list(columns)


def _names_columns(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(item, str) for item in value)
    )


def refuse_masked(role: str, value: Any) -> None:
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        row = np.argwhere(np.atleast_1d(value.mask))[0][0]
        raise DataError(f"`{role}` is masked in row {row}, and it cannot be missing; drop such rows, or fill them")


def _as_row_array(role: str, value: Any) -> Any:
    refuse_masked(role, value)
    array = value if on_gpu(value) else np.asarray(value.detach() if hasattr(value, "detach") else value)
    if isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
        if role != "group":
            raise DataError(f"`{role}` holds {array.dtype}; give numbers, with none missing")
        array = np.unique(array, return_inverse=True)[1]
    if array.ndim != 1 and (array.ndim != 2 or role in ("weight", "group")):
        raise DataError(f"`{role}` has {array.ndim} dimensions; give a value for each row")
    return array


class Source:
    """It reads the first batch at once, to learn the features' names and their device.

    Each of `roles` is None, the names of columns, or an array with a value for every row of the whole table. The
    features are those in `names` if the table has names, and otherwise all its other columns that are not ignored.
    """

    def __init__(
        self,
        data: Any,
        files: "Files",
        *,
        names: Sequence[str] | None = None,
        ignore: Column | Iterable[Column] | None = None,
        keep: Column | Iterable[Column] | None = None,
        replayed: bool = False,
        **roles: Any,
    ) -> None:
        self.names = list(names) if names else None
        self._files = files
        self._exactly_these = not names
        self._ignore = as_list(ignore)
        self._keep = as_list(keep)
        self._columns = {role: as_list(value) for role, value in roles.items() if _names_columns(value)}
        self._arrays = {
            role: _as_row_array(role, value)
            for role, value in roles.items()
            if value is not None and role not in self._columns
        }
        if not is_frame(data) and not isinstance(data, Iterable):
            raise UsageError(f"a {type(data).__name__} is not a table, a path, or an iterable of those")
        if isinstance(data, dict):
            raise UsageError("a dict is not a table; make a pandas, Polars or Arrow table of it")
        self._parts = [data] if is_frame(data) else data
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
        self.device = first.device
        self._started: Iterator[Batch] | None = itertools.chain([first], rest)
        self._held = list(self._started) if self._in_memory and len(self._parts) == 1 else None

    def table(self) -> list[Batch] | Callable[[], Iterator[Batch]]:
        """What the extension takes."""
        return self.batches if self._held is None else self._held

    def batches(self) -> Iterator[Batch]:
        """Starts a pass."""
        if self._held is not None:
            return iter(self._held)
        started, self._started = self._started, None
        return started or self._read(again=True)

    def _features(self, frame: Frame, taken: set[int]) -> list[int]:
        free = [at for at in range(frame.width) if at not in taken]
        if frame.names is None:
            return free
        found = [frame.names[at] for at in free]
        self.names = self.names or found
        if found == self.names:
            return free
        if lacking := [name for name in self.names if name not in frame.names]:
            raise DataError(f"the table lacks the column {lacking[0]!r}")
        if self._exactly_these and (extra := [name for name in found if name not in self.names]):
            raise DataError(f"a later batch has a column {extra[0]!r} that the first lacks; give it to `ignore`")
        return [position_of(name, frame.names, frame.width, "features") for name in self.names]

    def _read_parts(self) -> Iterator[Batch]:
        for are_paths, parts in itertools.groupby(self._parts, is_path):
            if are_paths:
                self._in_memory = False
                roles = {"ignore": self._ignore, "keep": self._keep, **self._columns}
                for batch, names in self._files.read(parts, self.names, **roles):
                    self.names = self.names or names
                    yield batch
                continue
            for frame in map(as_frame, parts):
                self._in_memory = self._in_memory and frame.in_memory
                yield from self._split(frame)

    def _read(self, again: bool = False) -> Iterator[Batch]:
        rows, count = 0, 0
        for batch in self._read_parts():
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
        roles = {role: positions_of(columns, frame.names, frame.width, role) for role, columns in self._columns.items()}
        ignored = positions_of(self._ignore, frame.names, frame.width, "ignore")
        kept = positions_of(self._keep, frame.names, frame.width, "keep")
        others = [at for positions in roles.values() for at in positions]
        features = self._features(frame, {*others, *kept, *ignored})
        if not features:
            raise DataError("the table has no columns left to be features")
        wanted = list(dict.fromkeys(features + others + kept))
        for whole in frame.read(wanted):
            batch = Batch.join([(whole, at) for at in range(len(features))]) if len(wanted) > len(features) else whole
            if frame.names is not None and self.names is not None:
                batch.set_names(self.names)
            if kept:
                titles = [frame.names[at] if frame.names else f"column_{at}" for at in kept]
                batch.set_kept(whole, [wanted.index(at) for at in kept], titles, False)
            for role, positions in roles.items():
                columns = [whole.numbers(wanted.index(at), role == "group") for at in positions]
                numbers = [column for column in columns if column is not None]
                if len(numbers) < len(columns):
                    raise DataError(f"the {role} column holds text; give it as numbers")
                batch.set_rows(
                    **{role: _as_row_array(role, numbers[0] if len(numbers) == 1 else np.column_stack(numbers))}
                )
            yield batch
