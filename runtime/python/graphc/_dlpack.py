"""DLPack capsules, in and out."""

import ctypes
from ctypes import c_char_p, c_int, c_int32, c_uint8, c_uint16, c_void_p, py_object
from typing import Any

import numpy as np

_CUDA_DEVICE_TYPES = (2, 13)  # plain and managed memory
LEGACY_DEFAULT_STREAM = 1  # DLPack reserves 0, and CUDA takes 1 too

# Prototypes of our own, since other libraries set those of ctypes.pythonapi as they please.
_is_valid = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def is_capsule(value: object) -> bool:
    return bool(_is_valid(value, b"dltensor"))


def tensor_in(capsule: object) -> int:
    """The address of the DLTensor. The capsule still owns it."""
    return int(_pointer(capsule, b"dltensor"))


def capsule_of(value: Any, stream: int | None) -> object:
    """Work in `stream`, or in the default stream, may use the result."""
    if value.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        return value.__dlpack__(stream=stream or LEGACY_DEFAULT_STREAM)
    return value.__dlpack__()


class _Memory:
    def __init__(self, owner: object, tensor: DLTensor, shape: tuple[int, ...]) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": shape,
            "typestr": f"=u{tensor.bits // 8}",
        }


def export(tensor: DLTensor, shape: tuple[int, ...], owner: object) -> object:
    """A capsule that keeps `owner` alive.

    NumPy makes it, and never touches the memory. Its deleter is C, so unlike a ctypes callback it
    is safe on any thread, during an exception and at exit. Only the device and type need mending.
    """
    capsule = np.asarray(_Memory(owner, tensor, shape)).__dlpack__()
    made = DLTensor.from_address(tensor_in(capsule))
    made.device_type, made.device_id, made.code = tensor.device_type, tensor.device_id, tensor.code
    return capsule
