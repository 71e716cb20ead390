"""A loaded artifact."""

import ctypes
import functools
import os
import weakref
from collections.abc import Mapping
from typing import Literal

from graphc._c_api import DEVICES, DTYPES, INPUT, OUTPUT, STATE, CTensorInfo, library
from graphc._compiler import StrPath
from graphc._errors import InputError
from graphc._session import Session
from graphc._tensor import Array, TensorSpec

Device = Literal["cuda", "sim", "auto"]


class Model:
    """An artifact's code and one copy of its weights, which threads and sessions share."""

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

    def session(self, threads: int = 0) -> Session:
        """Working memory and states of its own. `threads` is for host kernels; 0 is every core."""
        return Session(self, threads)

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """`Session.run`, in a session that the model keeps."""
        return self._own_session.run(inputs)

    def replace_weights(self, folder: StrPath) -> None:
        """Takes the weights of an artifact that differs in nothing else. States are kept."""
        library().graphc_model_replace_weights(self._handle, os.fsencode(folder))

    @functools.cached_property
    def _own_session(self) -> Session:
        # A cycle would keep the weights on the device until the collector happens to run.
        return Session(weakref.proxy(self))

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


def load(folder: StrPath, device: Device = "cuda", ordinal: int = 0) -> Model:
    """Loads an artifact onto GPU number `ordinal`, or onto the simulator.

    "auto" takes a GPU if there is one, else the simulator. An artifact for the CPU ignores both.
    """
    return Model(folder, device, ordinal)
