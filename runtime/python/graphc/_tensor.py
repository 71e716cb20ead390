"""A tensor that owns memory on the device, and how a session borrows any tensor."""

import ctypes
import weakref
from typing import Any

import numpy as np

from graphc import _dlpack
from graphc._arrays import (
    CONVERSIONS,
    Array,
    TensorSpec,
    bytes_of,
    describe,
    from_numpy,
    host_view,
    shape_of,
)
from graphc._c_api import DEVICE, DTYPES, HOST, CTensor, library
from graphc._errors import InputError
from graphc._handles import SessionHandle


def borrow(
    value: Any, spec: TensorSpec, session: SessionHandle, stream: int | None
) -> tuple[CTensor, object]:
    """`value` as the C API takes it, and the object that keeps its memory alive."""
    try:
        if isinstance(value, Tensor):
            tensor = value._borrow(session, stream)
        else:
            if not _dlpack.is_capsule(value):
                if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
                    return from_numpy(value, spec.dtype)
                value = _dlpack.capsule_of(value, stream)
            tensor, model = CTensor(), session.model._handle
            library().graphc_tensor_from_dlpack(model, _dlpack.tensor_in(value), tensor)
        if tensor.memory == HOST and (DTYPES[tensor.dtype], spec.dtype) in CONVERSIONS:
            return from_numpy(host_view(tensor), spec.dtype)
    except (ValueError, OverflowError, BufferError) as error:
        raise InputError(f"'{spec.name}': {error}") from None
    return tensor, value


class Tensor:
    """A result that stays on its model's device. Any session, or any `from_dlpack`, can take it."""

    def __init__(self, session: SessionHandle, dtype: str, shape: tuple[int, ...]) -> None:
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

    def _borrow(self, session: SessionHandle, stream: int | None) -> CTensor:
        """By way of DLPack, which refuses the memory of another device."""
        self._make_ready(stream)
        if stream is None:
            session._follow(self._lent_to)
        described, tensor = self._as_dlpack(), CTensor()
        library().graphc_tensor_from_dlpack(session.model._handle, ctypes.byref(described), tensor)
        return tensor
