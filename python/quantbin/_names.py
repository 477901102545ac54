"""Which of a table's columns a name, a position or a mask means."""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._errors import UsageError

Column: TypeAlias = str | int


def as_list(columns: Column | Iterable[Column] | None) -> list[Column]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def numbered(count: int) -> list[str]:
    """The names of columns that are labelled 0, 1, 2 and so on, which is as good as having none."""
    return list(map(str, range(count)))


def list_of(name: str) -> str:
    """The column of lists that has this element, as `v` has `v[2]`."""
    return re.sub(r"\[\d+\]$", "", name)


def _is_mask(columns: Sequence[object]) -> bool:
    return len(columns) > 0 and all(isinstance(column, bool | np.bool_) for column in columns)


@dataclass
class Columns:
    """A table's columns. Each is found in constant time, and `role` is for messages."""

    names: Sequence[str] | None
    width: int | None
    """None if it is not known."""
    integer_labels: bool = False
    """Whether an integer is a name, as in pandas, and not a position."""
    index: frozenset[int] = frozenset()
    """Those that hold a pandas index. They are no features unless they are named among them."""
    features: Sequence[int] | None = None
    """The position of each feature; None if every column is one."""

    @functools.cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, name in enumerate(self.names or []):
            places[name].append(at)
        return dict(places)

    @functools.cached_property
    def _by_list(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, name in enumerate(self.names or []):
            places[list_of(name)].append(at)
        return dict(places)

    @functools.cached_property
    def _feature_at(self) -> dict[int, int]:
        return {at: feature for feature, at in enumerate(self.features or [])}

    def has(self, name: str) -> bool:
        return name in self._by_name

    def position(self, column: Column, role: str) -> int:
        if not isinstance(column, str):
            if isinstance(column, bool | np.bool_) or not hasattr(column, "__index__"):
                raise UsageError(f"{role}: {column!r} is neither a column's name nor its position")
            column = operator.index(column)
            if not self.integer_labels:
                if column < 0 or (self.width is not None and column >= self.width):
                    raise UsageError(f"{role}: the table has no column {column}")
                return column
        if len(found := self._by_name.get(str(column), [])) == 1:
            return found[0]
        known = "they have no names"
        if self.names is not None:
            known = "they are " + ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)
        raise UsageError(f"{role}: the table has {len(found)} columns named {column!r}; {known}")

    def positions(self, columns: Any, role: str) -> list[int]:
        """Takes one column, several, or a flag for each. The name of a column of lists stands for its elements."""
        listed = as_list(columns)
        if _is_mask(listed):
            return self._flagged(columns, listed, role)
        positions = []
        for column in listed:
            elements = self._by_list.get(column) if isinstance(column, str) and not self.has(column) else None
            positions += elements or [self.position(column, role)]
        return positions

    def _flagged(self, mask: Any, flags: Sequence[object], role: str) -> list[int]:
        if hasattr(mask, "iloc") and mask.index.dtype.kind not in "iu":  # A pandas series says whose each flag is.
            return [self.position(str(label), role) for label, flag in mask.items() if flag]
        own = [at for at in range(self.width or 0) if at not in self.index]
        if len(flags) != len(own):
            raise UsageError(f"{role}: the mask has {len(flags)} flags, but the table has {len(own)} columns")
        if hasattr(mask, "iloc"):
            return [self.position(label, role) for label, flag in mask.items() if flag]
        return [at for at, flag in zip(own, flags, strict=True) if flag]

    def among_features(self, columns: Any, role: str) -> list[int]:
        """As `positions`, but gives each one's place among the features. A mask may flag other columns too."""
        positions = self.positions(columns, role)
        if self.features is None:
            return positions
        others = [at for at in positions if at not in self._feature_at]
        if others and not _is_mask(as_list(columns)):
            raise UsageError(f"{role}: column {self.names[others[0]] if self.names else others[0]!r} is no feature")
        return [self._feature_at[at] for at in positions if at in self._feature_at]
