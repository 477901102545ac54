"""The library's error types. The extension raises them by name."""


class Error(Exception):
    """The base of every error that quantbin raises."""

    def __init__(self, message: str = "") -> None:
        # A message may quote a cell, whose control characters a terminal would obey.
        super().__init__("".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in message))


class DataError(Error, ValueError):
    """The table, or its labels or weights, cannot be used."""


class UsageError(Error, ValueError):
    """An option is invalid, or does not fit the table."""


class LimitError(Error):
    """A stated limit or the memory budget would be crossed."""


class FormatError(Error, ValueError):
    """Stored bytes are damaged, of another kind or of a newer version."""


class IoError(Error, OSError):
    """A file cannot be read or written."""


class DeviceError(Error, RuntimeError):
    """There is no such GPU, or it failed."""
