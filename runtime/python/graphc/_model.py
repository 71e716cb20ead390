"""A loaded artifact."""

import functools
import os
import weakref
from collections.abc import Mapping

from graphc._arrays import Array
from graphc._c_api import library
from graphc._compiler import StrPath
from graphc._handles import Device, ModelHandle
from graphc._session import Session


class Model(ModelHandle):
    """An artifact's code and one copy of its weights, which threads and sessions share."""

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


def load(folder: StrPath, device: Device = "cuda", ordinal: int = 0) -> Model:
    """Loads an artifact onto GPU number `ordinal`, or onto the simulator.

    "auto" takes a GPU if there is one, else the simulator. An artifact for the CPU ignores both.
    """
    return Model(folder, device, ordinal)
