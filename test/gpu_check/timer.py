"""python -m gpu_check.timer ARTIFACT INPUTS OUTPUTS RUNS: prints a run's median milliseconds.

Inputs and outputs stay on the device, as PyTorch's do. It writes the outputs of a last run.
"""

import statistics
import sys
import time

import numpy as np

import graphc
from graphc._arrays import bytes_of, shape_of
from graphc._c_api import DEVICE, library
from graphc._tensor import borrow

WARM_UP_SHARE = 20


def upload(session: graphc.Session, spec: graphc.TensorSpec, value: object) -> graphc.Tensor:
    given, _owner = borrow(value, spec, session, None)
    tensor = graphc.Tensor(session, spec.dtype, shape_of(given))
    size = bytes_of(spec.dtype, tensor.shape)
    library().graphc_session_copy(session._handle, given, DEVICE, tensor._tensor.data, size)
    return tensor


def main() -> None:
    artifact, given, written, runs = sys.argv[1:]
    model = graphc.load(artifact, device="cuda")
    session = model.session()
    with np.load(given) as file:
        inputs = {name: upload(session, model.inputs[name], file[name]) for name in file}
    outputs = session.run_on_device(inputs)  # which stay bound

    def timed_run() -> float:
        start = time.perf_counter()
        library().graphc_session_run(session._handle)
        return time.perf_counter() - start

    for _ in range(int(runs) // WARM_UP_SHARE):
        timed_run()
    print(1000 * statistics.median(timed_run() for _ in range(int(runs))))
    session.reset_states()
    outputs = session.run_on_device(inputs)
    np.savez(written, allow_pickle=False, **{name: out.numpy() for name, out in outputs.items()})


if __name__ == "__main__":
    main()
