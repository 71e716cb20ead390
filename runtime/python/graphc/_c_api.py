"""graphc.h and graphc_dlpack.h, for ctypes. A call releases the GIL, and raises if it fails."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from graphc import _installation
from graphc._errors import MachineError, error_for

# The enumerations, in order.
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
DEVICES = ("cuda", "sim", "auto")
HOST, DEVICE = range(2)
INPUT, OUTPUT, STATE = range(3)
BATCH_AXIS = -1


class CTensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("memory", c_int),
    )


class CTensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("shape_text", c_char_p),
        ("has_default", c_int32),
    )


_OUT = POINTER(c_void_p)
_TENSOR = POINTER(CTensor)

_RETURN_STATUS: dict[str, tuple[Any, ...]] = {
    "model_load": (c_char_p, c_int, c_int32, _OUT),
    "model_describe": (c_void_p, c_int, c_int32, POINTER(CTensorInfo)),
    "model_replace_weights": (c_void_p, c_char_p),
    "buffer_create": (c_void_p, c_int, c_size_t, _OUT),
    "session_create": (c_void_p, _OUT),
    "session_set_threads": (c_void_p, c_int32),
    "session_set_input": (c_void_p, c_char_p, _TENSOR),
    "session_bind_output": (c_void_p, c_int32, c_int, c_void_p, c_size_t),
    "session_output_shape": (c_void_p, c_int32, POINTER(c_int64)),
    "session_run": (c_void_p,),
    "session_run_on_stream": (c_void_p, c_void_p),
    "session_follow_stream": (c_void_p, c_void_p),
    "session_wait": (c_void_p,),
    "session_output": (c_void_p, c_int32, _TENSOR),
    "session_state": (c_void_p, c_char_p, _TENSOR),
    "session_state_shape": (c_void_p, c_char_p, POINTER(c_int64)),
    "session_set_state": (c_void_p, c_char_p, _TENSOR),
    "session_reset_states": (c_void_p,),
    "session_truncate_states": (c_void_p, c_char_p, c_int64),
    "session_reorder_states": (c_void_p, POINTER(c_int64), c_size_t, c_int32),
    "session_copy": (c_void_p, _TENSOR, c_int, c_void_p, c_size_t),
    "session_stats": (c_void_p, POINTER(c_int64), c_size_t),
    "internal_digests": (c_void_p, c_void_p, c_size_t, c_int32, c_int32, c_void_p),
    "tensor_from_dlpack": (c_void_p, c_void_p, _TENSOR),
    "tensor_to_dlpack": (c_void_p, _TENSOR, c_void_p),
}

# The result comes first.
_RETURN_VALUE: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "version": (c_char_p,),
    "model_free": (None, c_void_p),
    "model_device": (c_char_p, c_void_p),
    "model_count": (c_int32, c_void_p, c_int),
    "buffer_free": (None, c_void_p),
    "buffer_data": (c_void_p, c_void_p),
    "session_free": (None, c_void_p),
}


def _raise_on_failure(status: Any, *_: object) -> Any:
    if status != 0:
        raise error_for(status, library().graphc_last_error().decode(errors="replace"))


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(_installation.library()))
    except OSError as error:
        raise MachineError(f"cannot load graphc's runtime: {error}") from None
    for name, parameters in _RETURN_STATUS.items():
        function = getattr(loaded, f"graphc_{name}")
        function.argtypes, function.errcheck = parameters, _raise_on_failure
    for name, signature in _RETURN_VALUE.items():
        function = getattr(loaded, f"graphc_{name}")
        function.restype, function.argtypes = signature[0], signature[1:]
    return loaded


def version() -> str:
    """The version of graphc, such as "0.1.0"."""
    return str(library().graphc_version().decode())
