"""How NumPy's arrays and Python's numbers become the C API's tensors, and back."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc._c_api import DTYPES, HOST, CTensor
from graphc._errors import InputError

Array = NDArray[Any]

# NumPy's own types are seldom the model's. The command line converts the same ones.
CONVERSIONS = {("float64", "float32"), ("int32", "int64"), ("int64", "int32")}


@dataclass(frozen=True)
class TensorSpec:
    """An input, an output or a state of a model."""

    name: str
    dtype: str  # as NumPy and PyTorch name it, such as "float32"
    shape: tuple[int | None, ...]  # None for a size that varies
    shape_text: str  # such as "[batch, 2*n, 4]"
    has_default: bool = False


def storage_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def describe(dtype: str, shape: tuple[int, ...], data: int, memory: int) -> CTensor:
    sizes = (ctypes.c_int64 * len(shape))(*shape)
    return CTensor(DTYPES.index(dtype), len(shape), sizes, data, memory)


def shape_of(tensor: CTensor) -> tuple[int, ...]:
    return tuple(tensor.shape[: tensor.rank])


def bytes_of(dtype: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * storage_dtype(dtype).itemsize


def widen_bfloat16(bits: Array) -> Array:
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def _round_to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32).astype(np.uint64)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest_even).astype(np.uint16)


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    lost = np.isinf(result) & np.isfinite(array) if dtype.kind == "f" else result != array
    if lost.any():
        raise OverflowError(f"it holds {array[lost].flat[0]}, which the model's {dtype} cannot")
    return result


def _as_array(value: Any, dtype: str) -> Array:
    """An array mostly keeps its type. Python's numbers take the model's, if of its kind."""
    array = np.asarray(value)
    wanted = np.dtype("float32" if dtype == "bfloat16" else dtype)
    if isinstance(value, np.ndarray | np.generic):
        fits = (array.dtype.name, dtype) in CONVERSIONS
    else:
        fits = array.dtype.kind in {"b": "b", "f": "iuf"}.get(wanted.kind, "iu") or array.size == 0
    return _converted(array, wanted) if fits else array


def host_view(tensor: CTensor) -> Array:
    dtype, shape = DTYPES[tensor.dtype], shape_of(tensor)
    memory = (ctypes.c_char * bytes_of(dtype, shape)).from_address(tensor.data or 0)
    return np.ndarray(shape, dtype, memoryview(memory))


def from_numpy(value: Any, dtype: str) -> tuple[CTensor, object]:
    array = _as_array(value, dtype)
    given = array.dtype.name
    if given not in DTYPES:
        raise InputError(f"graphc has no element type {array.dtype}")
    array = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    if (given, dtype) == ("float32", "bfloat16"):
        array, given = _round_to_bfloat16(array), dtype
    return describe(given, array.shape, array.ctypes.data, HOST), array
