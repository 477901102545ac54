"""Which of a table's columns a name, a position or a mask means."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._errors import UsageError

Column: TypeAlias = str | int


def as_list(columns: Any) -> list[Any]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def numbered(count: int) -> list[str]:
    """The names of columns that are labelled 0, 1, 2 and so on, which is as good as having none."""
    return list(map(str, range(count)))


def _is_mask(columns: Sequence[object]) -> bool:
    return len(columns) > 0 and all(isinstance(column, bool | np.bool_) for column in columns)


@dataclass
class Columns:
    """The columns of a table in memory. Each is found in constant time, and `role` is for messages."""

    names: Sequence[str] | None
    width: int
    integer_labels: bool = False
    """Whether an integer is a name, as in pandas, and not a position."""
    index: Sequence[int] = ()
    """Those that hold a pandas index."""
    is_matrix: bool = False
    """Whether they are one array of numbers, dense or sparse."""
    lists: Sequence[tuple[int, int]] = ()
    """The position of each column of lists, and their length."""

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.names or [], range(self.width), strict=False))

    @functools.cached_property
    def _repeats(self) -> dict[str, int]:
        """How many columns have each name that several have."""
        counts = Counter(self.names if len(self._places) < len(self.names or []) else None)
        return {name: count for name, count in counts.items() if count > 1}

    def has(self, name: str) -> bool:
        return name in self._places

    def position(self, column: Column, role: str) -> int:
        if not isinstance(column, str):
            if isinstance(column, bool | np.bool_) or not hasattr(column, "__index__"):
                raise UsageError(f"{role}: {column!r} is neither a column's name nor its position")
            column = operator.index(column)
            if not self.integer_labels:
                if not 0 <= column < self.width:
                    raise UsageError(f"{role}: the table has no column {column}")
                return column
        if (found := self._repeats.get(str(column), int(self.has(str(column))))) == 1:
            return self._places[str(column)]
        known = "they have no names"
        if self.names is not None:
            known = "they are " + ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)
        raise UsageError(f"{role}: the table has {found} columns named {column!r}; {known}")

    def positions(self, columns: Any, role: str) -> list[int]:
        """Of one column, several, or those that a mask flags."""
        listed = as_list(columns)
        return (
            self._flagged(columns, listed, role) if _is_mask(listed) else [self.position(own, role) for own in listed]
        )

    def spelled(self, columns: Any, role: str) -> list[str]:
        """One column, several, or a flag for each, as the library takes them: by name, or else by position."""
        listed = as_list(columns)
        if _is_mask(listed):
            return self._names_or_positions(self._flagged(columns, listed, role))
        return self.each_spelled(listed, role)

    def each_spelled(self, listed: list[Any], role: str) -> list[str]:
        """The same for a list that is no mask. A wide table may have thousands listed."""
        types, texts = set(map(type, listed)), list(map(str, listed))
        if types <= {str}:
            return texts
        are_positions = types == {int} and not self.integer_labels and min(listed) >= 0 and max(listed) < self.width
        if are_positions and self._places.keys().isdisjoint(texts):
            return self._names_or_positions(listed) if self.names else texts
        # As in a file, a column that is named by an integer comes before the one in that position.
        named = [isinstance(own, str) or (isinstance(own, int | np.integer) and self.has(str(own))) for own in listed]
        return [
            text if is_name else self._names_or_positions([self.position(own, role)])[0]
            for own, text, is_name in zip(listed, texts, named, strict=True)
        ]

    def _names_or_positions(self, positions: list[int]) -> list[str]:
        names, repeats = self.names, self._repeats
        return [names[at] if names and names[at] not in repeats else str(at) for at in positions]

    def _flagged(self, mask: Any, flags: Sequence[object], role: str) -> list[int]:
        if hasattr(mask, "iloc") and mask.index.dtype.kind not in "iu":  # A pandas series says whose each flag is.
            return [self.position(str(label), role) for label, flag in mask.items() if flag]
        own = [at for at in range(self.width) if at not in self.index]
        if len(flags) != len(own):
            raise UsageError(f"{role}: the mask has {len(flags)} flags, but the table has {len(own)} columns")
        if hasattr(mask, "iloc"):
            return [self.position(label, role) for label, flag in mask.items() if flag]
        return [at for at, flag in zip(own, flags, strict=True) if flag]
