"""One runtime with one model, in a process of its own, so that its version need not be the tests'.

It writes the outputs of a first run and prints its version. Then, for each number of seconds that
it reads, it runs for that long and prints the median milliseconds.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

Inputs = Mapping[str, Any]
Run = Callable[[], list[Any]]
FEWEST_RUNS = 3


def load_graphc(options: argparse.Namespace, inputs: Inputs) -> tuple[Run, str]:
    import graphc

    session = graphc.load(options.model).session(options.threads)
    # The others keep their outputs' memory between runs too.
    allocate = functools.cache(lambda spec, shape: np.empty(shape, spec.dtype))
    return lambda: list(session.run_on_device(inputs, allocate).values()), graphc.version()


def load_onnxruntime(options: argparse.Namespace, inputs: Inputs) -> tuple[Run, str]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = 3
    open_session = functools.partial(
        onnxruntime.InferenceSession, options.model, settings, ["CPUExecutionProvider"]
    )
    for port in open_session().get_inputs() if options.fixed_shapes else ():
        for size, given in zip(port.shape, inputs[port.name].shape, strict=True):
            if isinstance(size, str):
                settings.add_free_dimension_override_by_name(size, given)
    session = open_session()
    return lambda: session.run(None, inputs), onnxruntime.__version__


def load_openvino(options: argparse.Namespace, inputs: Inputs) -> tuple[Run, str]:
    import openvino

    core = openvino.Core()
    model = core.read_model(options.model)
    if options.fixed_shapes:
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": options.threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run() -> list[Any]:
        return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())

    return run, openvino.__version__.partition("-")[0]


LOADERS = {"graphc": load_graphc, "ONNX Runtime": load_onnxruntime, "OpenVINO": load_openvino}


def median_ms(run: Callable[[], object], seconds: float, rest: float = 0.1) -> float:
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    time.sleep(rest)  # until its threads stop spinning
    return 1000 * median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=LOADERS)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--fixed-shapes", action="store_true")
    options = parser.parse_args()
    run, version = LOADERS[options.runtime](options, dict(np.load(options.inputs)))
    np.savez(options.outputs, *run())
    print(version, flush=True)
    for line in sys.stdin:
        print(median_ms(run, float(line)), flush=True)


if __name__ == "__main__":
    main()
