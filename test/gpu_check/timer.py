"""python -m gpu_check.timer ARTIFACT INPUTS OUTPUTS RUNS [STEPS]: prints a run's median ms.

Inputs and outputs stay on the device, as PyTorch's do. It writes the outputs of a last run.
With STEPS, the inputs are a prompt, and a run is a step of greedy generation.
"""

import statistics
import sys
import time

import numpy as np

import graphc
from graphc._arrays import Array, bytes_of, shape_of
from graphc._c_api import DEVICE, library
from graphc._tensor import borrow

WARM_UP_SHARE = 20


def upload(session: graphc.Session, spec: graphc.TensorSpec, value: object) -> graphc.Tensor:
    given, _owner = borrow(value, spec, session, None)
    tensor = graphc.Tensor(session, spec.dtype, shape_of(given))
    size = bytes_of(spec.dtype, tensor.shape)
    library().graphc_session_copy(session._handle, given, DEVICE, tensor._tensor.data, size)
    return tensor


def time_generation(session: graphc.Session, prompt: dict[str, Array], steps: int) -> float:
    """The whole of each step counts: the logits come to the host, which picks the tokens."""
    (name,) = prompt
    for _ in range(2):  # the first loop builds the graphs
        session.reset_states()
        (logits,) = session.run(prompt).values()
        seconds = []
        for _ in range(steps):
            start = time.perf_counter()
            (logits,) = session.run({name: logits.argmax(-1)}).values()
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    artifact, given, written, runs, *steps = sys.argv[1:]
    model = graphc.load(artifact, device="cuda")
    session = model.session()
    with np.load(given) as file:
        inputs = {name: upload(session, model.inputs[name], file[name]) for name in file}
        prompt = dict(file)
    outputs = session.run_on_device(inputs)  # which stay bound

    def timed_run() -> float:
        start = time.perf_counter()
        library().graphc_session_run(session._handle)
        return time.perf_counter() - start

    if steps:
        print(1000 * time_generation(session, prompt, int(steps[0])))
    else:
        for _ in range(int(runs) // WARM_UP_SHARE):
            timed_run()
        print(1000 * statistics.median(timed_run() for _ in range(int(runs))))
    session.reset_states()
    outputs = session.run_on_device(inputs)
    np.savez(written, allow_pickle=False, **{name: out.numpy() for name, out in outputs.items()})


if __name__ == "__main__":
    main()
