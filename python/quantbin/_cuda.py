"""Arrays on a GPU, as the DLPack capsules that the extension takes."""

import contextlib
import ctypes
import sys
from typing import Any

import numpy as np

from . import _core
from ._errors import DataError, DeviceError

_DLPACK_CUDA = (2, 13)  # Device and managed memory.
_DEFAULT_STREAM = 1
_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


def on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray) or hasattr(type(array), "null_count"):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def capsule_of(array: Any) -> Any:
    """The array is made ready on CUDA's default stream, which the library awaits."""
    if not hasattr(array, "__dlpack__"):
        return _from_interface(array)
    # PyTorch and CuPy order the hand-over on the current device's stream, so that must be the array's device.
    current: Any = contextlib.nullcontext()
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(array, torch.Tensor):
        # On the default stream there is nothing to order, and `__dlpack__` takes several times as long to find that.
        is_plain = type(array) is torch.Tensor and array.layout is torch.strided and not array.is_neg()
        if is_plain and torch.cuda.current_stream(array.get_device()).cuda_stream == 0:
            return torch.utils.dlpack.to_dlpack(array)
        current = torch.cuda.device(array.device)
    elif cupy is not None and isinstance(array, cupy.ndarray):
        current = array.device
    with current:
        return array.__dlpack__(stream=_DEFAULT_STREAM)


def _call_driver(function: str, *arguments: Any) -> None:
    try:
        status = getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments)
    except OSError as error:
        raise DeviceError(f"the array is on a GPU, but there is no CUDA driver: {error}") from None
    if status != 0:
        raise DeviceError(f"the CUDA array cannot be read: {function} failed with code {status}")


def _from_interface(array: Any) -> Any:
    """`__cuda_array_interface__` does not name the device, so the driver is asked."""
    described = array.__cuda_array_interface__
    dtype, strides, address = np.dtype(described["typestr"]), described.get("strides") or (), described["data"][0]
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
        raise DataError(f"the CUDA array has the unsupported type {dtype}")
    if described.get("mask") is not None or any(stride % dtype.itemsize for stride in strides):
        raise DataError("the CUDA array has a mask, or strides that are not whole elements; copy it first")
    device = ctypes.c_int(0)
    if address:
        _call_driver("cuPointerGetAttribute", ctypes.byref(device), _DEVICE_ORDINAL, ctypes.c_uint64(address))
    if (stream := described.get("stream")) not in (None, _DEFAULT_STREAM):
        _call_driver("cuStreamSynchronize", ctypes.c_void_p(stream))
    steps = [stride // dtype.itemsize for stride in strides]
    return _core.cuda_array(array, address, described["shape"], steps, dtype.kind, 8 * dtype.itemsize, device.value)
