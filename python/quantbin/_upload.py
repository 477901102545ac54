"""The CuPy arrays that XGBoost takes on a GPU, and copies of host arrays in them."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import DeviceError

_BUFFER_BYTES = 2**23
_MOST_THREADS = 8  # These fill the link.


def _cupy() -> ModuleType:
    try:
        import cupy
    except ImportError:
        raise DeviceError("XGBoost takes rows on a GPU as CuPy arrays; install CuPy") from None
    return cupy  # type: ignore[no-any-return]


def free_bytes(device: int) -> int:
    cupy = _cupy()
    try:
        return int(cupy.cuda.Device(device).mem_info[0])
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"GPU {device} cannot be used: {error}") from None


def empty(shape: tuple[int, ...], dtype: DTypeLike, device: int) -> Any:
    """An array whose memory goes back to the device with it."""
    cupy = _cupy()
    with cupy.cuda.Device(device), cupy.cuda.using_allocator(None):
        return cupy.empty(shape, dtype)


def upload(rows: NDArray[Any], device: int, threads: int) -> Any:
    """A row-major copy.

    The link is several times as fast as one thread can copy into pinned memory, so each thread has a buffer of its own.
    """
    cupy = _cupy()
    dtype = rows.dtype.newbyteorder("=")
    step = max(_BUFFER_BYTES // (rows.shape[1] * dtype.itemsize), 1)
    starts = range(0, len(rows), step)
    threads = max(min(threads or os.cpu_count() or 1, _MOST_THREADS, len(starts)), 1)
    result = empty(rows.shape, dtype, device)

    def send(thread: int) -> None:
        with cupy.cuda.Device(device):
            shape = (min(step, len(rows)), rows.shape[1])
            pinned = cupy.cuda.alloc_pinned_memory(shape[0] * shape[1] * dtype.itemsize)
            buffer = np.frombuffer(pinned, dtype, shape[0] * shape[1]).reshape(shape)
            stream = cupy.cuda.Stream(non_blocking=True)
            for first in starts[thread::threads]:
                part = buffer[: len(rows) - first]
                np.copyto(part, rows[first : first + step])
                result[first : first + step].set(part, stream)
                stream.synchronize()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(send, range(threads if len(rows) else 0)))
    return result
