"""The roles of a table in memory, as cuts store them and as a reference hands them on. Files have the same rules."""

from collections.abc import Mapping, Sequence

from . import _core
from ._names import Column, Columns

# Each argument's name in what is stored.
_STORED = {
    "label": "labels",
    "weight": "weight",
    "group": "group",
    "base_margin": "base_margins",
    "keep": "keep",
    "ignore": "ignore",
    "features": "features",
}


def record_roles(
    options: _core.Options, columns: Columns, roles: Mapping[str, Sequence[int]], classes: Sequence[str]
) -> None:
    """`roles` has each argument's columns, by position."""
    for role, positions in roles.items():
        if positions:
            _core.remember(options, "width", [str(columns.width)])
            _core.remember(
                options, _STORED[role], [columns.names[at] if columns.names else str(at) for at in positions]
            )
    if classes:
        _core.remember(options, "classes/0", classes)


def replay_roles(reference: _core.Cuts, has_names: bool, columns: Columns) -> dict[str, list[Column]]:
    """The columns that had each role in the reference's table, as far as this one has them.

    `has_names` is about the reference's features.
    """
    # Positions mean the same columns only in a table of the same width.
    by_position = columns.names is None
    if (by_position or not has_names) and _core.remembered(reference, "width") != [str(columns.width)]:
        return {}
    return {
        role: [
            int(column) if by_position else column
            for column in _core.remembered(reference, name)
            if (column.isdecimal() if by_position else columns.has(column))
        ]
        for role, name in _STORED.items()
    }
