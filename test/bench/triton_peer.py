"""ONNX Runtime as a model of Triton's Python backend, which loads this file as model.py."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 2
        path = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    # Through DLPack, since this backend's own conversions are for NumPy 1.
    def execute(self, requests: list[Any]) -> list[Any]:
        given = {
            name: [np.from_dlpack(backend.get_input_tensor_by_name(one, name)) for one in requests]
            for name in self._inputs
        }
        (joined,) = self._session.run(None, {name: np.concatenate(given[name]) for name in given})
        ends = np.cumsum([len(rows) for rows in given[self._inputs[0]]])
        return [
            backend.InferenceResponse([backend.Tensor.from_dlpack(self._output, rows)])
            for rows in np.split(joined, ends[:-1])
        ]
