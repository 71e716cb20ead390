"""Tensors: how Python's become the C API's, and one that owns memory on the device."""

import ctypes
import math
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from graphc import _dlpack
from graphc._c_api import DEVICE, DTYPES, HOST, CTensor, library
from graphc._errors import InputError

if TYPE_CHECKING:
    from graphc._session import Session

Array = NDArray[Any]

# NumPy's own types are seldom the model's. The command line converts the same ones.
_CONVERSIONS = {("float64", "float32"), ("int32", "int64"), ("int64", "int32")}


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
        fits = (array.dtype.name, dtype) in _CONVERSIONS
    else:
        fits = array.dtype.kind in {"b": "b", "f": "iuf"}.get(wanted.kind, "iu") or array.size == 0
    return _converted(array, wanted) if fits else array


def _host_view(tensor: CTensor) -> Array:
    dtype, shape = DTYPES[tensor.dtype], shape_of(tensor)
    memory = (ctypes.c_char * bytes_of(dtype, shape)).from_address(tensor.data or 0)
    return np.ndarray(shape, dtype, memoryview(memory))


def _from_numpy(value: Any, dtype: str) -> tuple[CTensor, object]:
    array = _as_array(value, dtype)
    given = array.dtype.name
    if given not in DTYPES:
        raise InputError(f"graphc has no element type {array.dtype}")
    array = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    if (given, dtype) == ("float32", "bfloat16"):
        array, given = _round_to_bfloat16(array), dtype
    return describe(given, array.shape, array.ctypes.data, HOST), array


def borrow(
    value: Any, spec: TensorSpec, session: "Session", stream: int | None
) -> tuple[CTensor, object]:
    """`value` as the C API takes it, and the object that keeps its memory alive."""
    try:
        if isinstance(value, Tensor):
            tensor = value._borrow(session, stream)
        else:
            if not _dlpack.is_capsule(value):
                if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
                    return _from_numpy(value, spec.dtype)
                value = _dlpack.capsule_of(value, stream)
            tensor, model = CTensor(), session.model._handle
            library().graphc_tensor_from_dlpack(model, _dlpack.tensor_in(value), tensor)
        if tensor.memory == HOST and (DTYPES[tensor.dtype], spec.dtype) in _CONVERSIONS:
            return _from_numpy(_host_view(tensor), spec.dtype)
    except (ValueError, OverflowError, BufferError) as error:
        raise InputError(f"'{spec.name}': {error}") from None
    return tensor, value


class Tensor:
    """A result that stays on its model's device. Any session, or any `from_dlpack`, can take it."""

    def __init__(self, session: "Session", dtype: str, shape: tuple[int, ...]) -> None:
        memory = HOST if session.model.device == "cpu" else DEVICE
        handle = ctypes.c_void_p()
        size = max(1, bytes_of(dtype, shape))
        library().graphc_buffer_create(session.model._handle, memory, size, handle)
        weakref.finalize(self, library().graphc_buffer_free, handle).atexit = False
        self._session = session
        self._tensor = describe(dtype, shape, library().graphc_buffer_data(handle), memory)
        self._stream: int | None = None  # in which the run that writes it may still be
        self._lent_to: set[int] = set()  # the streams in which other libraries may be using it

    @property
    def dtype(self) -> str:
        return str(DTYPES[self._tensor.dtype])

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self._tensor)

    @property
    def device(self) -> str:
        """One of "cuda", "sim" and "cpu"."""
        return self._session.model.device

    def numpy(self) -> Array:
        """A copy on the host. NumPy has no bfloat16, so that becomes float32."""
        self._session._follow(self._lent_to)
        return self._session._to_numpy(self._tensor)

    def __repr__(self) -> str:
        return f"graphc.Tensor(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r})"

    def __dlpack_device__(self) -> tuple[int, int]:
        described = self._as_dlpack()
        return described.device_type, described.device_id

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a graphc.Tensor is only shared where it is; numpy() copies it")
        if stream != -1:  # by which the consumer says that it will wait for itself
            self._make_ready(stream)
        if self._tensor.memory == DEVICE:
            self._lent_to |= {_dlpack.LEGACY_DEFAULT_STREAM, max(stream or 0, 1)}
        return _dlpack.export(self._as_dlpack(), self.shape, self)

    def _as_dlpack(self) -> _dlpack.DLTensor:
        described, model = _dlpack.DLTensor(), self._session.model._handle
        library().graphc_tensor_to_dlpack(model, self._tensor, ctypes.byref(described))
        return described

    def _make_ready(self, stream: int | None) -> None:
        if self._stream is not None and self._stream != stream:
            self._session.wait()
            self._stream = None

    def _borrow(self, session: "Session", stream: int | None) -> CTensor:
        """By way of DLPack, which refuses the memory of another device."""
        self._make_ready(stream)
        if stream is None:
            session._follow(self._lent_to)
        described, tensor = self._as_dlpack(), CTensor()
        library().graphc_tensor_from_dlpack(session.model._handle, ctypes.byref(described), tensor)
        return tensor
