"""The tests' own ONNX Runtime, as a peer in this process."""

from pathlib import Path

import onnxruntime

THREADS = 2


def peer_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
