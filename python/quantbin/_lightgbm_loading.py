"""Two ways through LightGBM's C API to a dataset, for tables that one file serves badly.

LightGBM clears 16 MiB for a file of any size, and then copies it byte by byte on one thread.
"""

import ctypes
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import lightgbm


def path_of(file: IO[bytes]) -> str:
    """It need not have a name."""
    return f"/proc/self/fd/{file.fileno()}"


def _call(function: str, *arguments: Any) -> None:
    """LightGBM's Python class takes no serialized reference, warns of each join, and needs labels in every file."""
    library = lightgbm.basic._LIB
    if getattr(library, function)(*arguments) != 0:
        raise lightgbm.basic.LightGBMError(library.LGBM_GetLastError().decode())


def from_rows(
    reference: bytes, values: bytes, rows: int, fields: dict[str, bytes], params: dict[str, Any]
) -> ctypes.c_void_p:
    """The handle of a dataset, from what `_core.lightgbm_rows` gives. `params` have only plain numbers."""
    float32, float64, int32 = range(3)  # LightGBM's numbers for them.
    handle = ctypes.c_void_p()
    parameters = " ".join(f"{name}={value}" for name, value in params.items()).encode()
    arguments = reference, len(reference), ctypes.c_int64(rows), 0, parameters, ctypes.byref(handle)
    _call("LGBM_DatasetCreateFromSerializedReference", *arguments)
    try:
        _call("LGBM_DatasetPushRows", handle, values, float64, rows, len(values) // 8 // rows, 0)
        for name, field in fields.items():
            if field:
                kind = int32 if name == "group" else float32
                _call("LGBM_DatasetSetField", handle, name.encode(), field, len(field) // 4, kind)
    except BaseException:
        _call("LGBM_DatasetFree", handle)
        raise
    return handle


def _add_part(file: IO[bytes], parameters: bytes, before: Future[ctypes.c_void_p]) -> ctypes.c_void_p:
    """The join copies the part. On this thread it can do so into memory that the load has just let go."""
    part = ctypes.c_void_p()
    with file:
        _call("LGBM_DatasetCreateFromFile", os.fsencode(path_of(file)), parameters, None, ctypes.byref(part))
    try:
        whole = before.result()
        _call("LGBM_DatasetAddFeaturesFrom", whole, part)
    finally:
        _call("LGBM_DatasetFree", part)
    return whole


class LaterParts:
    """Starts to load all of a dataset's files but the first, each on a thread, and closes them."""

    def __init__(self, files: Sequence[IO[bytes]], num_threads: int) -> None:
        """`num_threads` is LightGBM's, which each load sets for the whole process."""
        parameters = f"verbosity=-1 pre_partition=true num_threads={num_threads}".encode()
        self._threads = ThreadPoolExecutor(len(files))
        self._first: Future[ctypes.c_void_p] = Future()
        self._last = self._first
        try:
            for file in files:
                self._last = self._threads.submit(_add_part, file, parameters, self._last)
        except BaseException:
            self.close()
            raise

    def add_to(self, first: ctypes.c_void_p) -> None:
        """Adds their features, in order."""
        self._first.set_result(first)
        self._last.result()

    def close(self) -> None:
        self._first.cancel()
        self._threads.shutdown()
