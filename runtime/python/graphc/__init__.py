"""Compiles ONNX and PyTorch graphs to CUDA, and runs them.

>>> model = graphc.load(graphc.compile("model.onnx", "out"))
>>> outputs = model.run({"x": x})
"""

from graphc._arrays import TensorSpec
from graphc._c_api import version
from graphc._compiler import compile
from graphc._errors import Diagnostic, Error, InputError, InternalError, MachineError
from graphc._model import Model, load
from graphc._session import RunStats, Session
from graphc._tensor import Tensor

__all__ = [
    "Diagnostic",
    "Error",
    "InputError",
    "InternalError",
    "MachineError",
    "Model",
    "RunStats",
    "Session",
    "Tensor",
    "TensorSpec",
    "compile",
    "load",
    "version",
]
