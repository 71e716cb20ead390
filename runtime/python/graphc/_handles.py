"""The C API's model and session, as far as a tensor needs them. `Model` and `Session` add runs."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterable
from typing import Literal

import numpy as np

from graphc._arrays import Array, TensorSpec, shape_of, storage_dtype, widen_bfloat16
from graphc._c_api import DEVICES, DTYPES, HOST, INPUT, OUTPUT, STATE, CTensor, CTensorInfo, library
from graphc._compiler import StrPath
from graphc._errors import InputError

Device = Literal["cuda", "sim", "auto"]


class ModelHandle:
    """Owns a loaded model, and says where it runs and what it takes and gives."""

    def __init__(self, folder: StrPath, device: Device = "cuda", ordinal: int = 0) -> None:
        if device not in DEVICES:
            raise InputError(f"the device is one of {', '.join(DEVICES)}, not {device!r}")
        self._handle = ctypes.c_void_p()
        path = os.fsencode(folder)
        library().graphc_model_load(path, DEVICES.index(device), ordinal, self._handle)
        weakref.finalize(self, library().graphc_model_free, self._handle).atexit = False
        self.device: str = library().graphc_model_device(self._handle).decode()
        self.inputs = self._describe(INPUT)
        self.outputs = self._describe(OUTPUT)
        self.states = self._describe(STATE)

    def _describe(self, role: int) -> dict[str, TensorSpec]:
        specs = {}
        for index in range(library().graphc_model_count(self._handle, role)):
            info = CTensorInfo()
            library().graphc_model_describe(self._handle, role, index, info)
            name = info.name.decode()
            shape = tuple(size if size >= 0 else None for size in info.shape[: info.rank])
            text = info.shape_text.decode()
            specs[name] = TensorSpec(name, DTYPES[info.dtype], shape, text, bool(info.has_default))
        return specs


class SessionHandle:
    """Owns a session, and orders its work with other streams and with copies to the host."""

    def __init__(self, model: ModelHandle) -> None:
        self.model = model
        self._handle = ctypes.c_void_p()
        self._lock = threading.RLock()
        self._pending: list[list[object]] = []  # what the runs that may still be going on need
        library().graphc_session_create(model._handle, self._handle)
        weakref.finalize(self, library().graphc_session_free, self._handle).atexit = False

    def wait(self) -> None:
        """Waits for the runs that were given a stream, and raises for bad data that they met."""
        with self._lock:
            try:
                library().graphc_session_wait(self._handle)
            finally:
                self._pending.clear()

    def _follow(self, streams: Iterable[int]) -> None:
        """Later runs and copies start after the work that is now in these streams."""
        with self._lock:
            for stream in streams:
                library().graphc_session_follow_stream(self._handle, stream)

    def _to_numpy(self, tensor: CTensor) -> Array:
        dtype = DTYPES[tensor.dtype]
        array = np.empty(shape_of(tensor), storage_dtype(dtype))
        with self._lock:
            library().graphc_session_copy(
                self._handle, tensor, HOST, array.ctypes.data, array.nbytes
            )
        return widen_bfloat16(array) if dtype == "bfloat16" else array
