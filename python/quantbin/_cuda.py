"""Arrays on a GPU, as the DLPack capsules that the extension takes."""

import contextlib
import ctypes
import sys
from typing import Any, NoReturn

import numpy as np

from . import _core
from ._errors import DataError, DeviceError

_DLPACK_CUDA = (2, 13)  # Device and managed memory.
_DEFAULT_STREAM = 1
_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


def _is_plain_tensor(array: Any) -> bool:
    """Whether it is PyTorch's own type of tensor, on a GPU. The public protocols are several times as slow."""
    return type(array) is getattr(sys.modules.get("torch"), "Tensor", None) and array.is_cuda


def _needs_no_ordering(torch: Any, tensor: Any) -> bool:
    """Whether it is just its memory, and is being made on the default stream."""
    if tensor.layout is not torch.strided or tensor.is_neg():
        return False
    if raw_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None):  # The public call makes an object of it.
        return not raw_stream(tensor.get_device())
    return not torch.cuda.current_stream(tensor.get_device()).cuda_stream


def on_gpu(array: Any) -> bool:
    if _is_plain_tensor(array):
        return True
    if isinstance(array, np.ndarray) or hasattr(type(array), "null_count"):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def downloaded(array: Any) -> Any:
    """A host copy of a GPU's array, which PyTorch and CuPy do not let NumPy make. Anything else is left as it is."""
    if not on_gpu(array):
        return array
    return array.detach().cpu() if hasattr(array, "detach") else array.get() if hasattr(array, "get") else array


def refuse_sparse() -> NoReturn:
    raise DataError('a sparse array on a GPU is not supported; give a SciPy matrix, with device="cuda"')


def capsule_of(array: Any) -> Any:
    """The array is made ready on CUDA's default stream, which the library awaits."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and _is_plain_tensor(array) and _needs_no_ordering(torch, array):
        return torch.utils.dlpack.to_dlpack(array)
    array = array.detach() if hasattr(array, "detach") else array
    if not hasattr(array, "__dlpack__"):
        return _from_interface(array)
    # PyTorch and CuPy order the hand-over on the current device's stream, so that must be the array's device.
    current: Any = contextlib.nullcontext()
    if torch is not None and isinstance(array, torch.Tensor):
        if array.layout is not torch.strided:
            refuse_sparse()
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
