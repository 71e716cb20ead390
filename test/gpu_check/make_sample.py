"""python -m gpu_check.make_sample FOLDER: writes the cases that gpu-check brings along.

The small ones in `sample` are given to a GPU first. Those in `layers` are timed.
"""

import itertools
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

from conformance import backend_suite
from gpu_check.cases import TOLERANCES
from support import fx_cases, hopper_cases, models, quantized_layers, schedule_cases
from support.cases import write_case
from support.tool import Inputs, reference_outputs


def write_networks(folder: Path) -> None:
    """Each precision has templates of its own, and so have one token and many."""
    random = np.random.default_rng(0)
    images: list[Inputs] = [{"image": random.standard_normal((1, 3, 32, 32), np.float32)}]
    texts: list[Inputs] = [{"tokens": random.integers(0, 96, size)} for size in [(2, 70), (1, 1)]]
    for name, model, inputs in [
        ("resnet", models.resnet(blocks=(1, 1), width=32, pixels=32), images),
        ("llama", models.llama(layers=2, head_size=64), texts),
    ]:
        calls = [(given, reference_outputs(model, given)) for given in inputs]
        for precision, tolerance in TOLERANCES.items():
            flags = ["--precision", precision]
            write_case(folder / f"{name}_{precision}", model, calls, tolerance, flags)


def write_schedules(folder: Path, cases: ModuleType) -> None:
    for name in cases.CASES:
        case = cases.make(name)
        write_case(folder / name, case.model, case.calls, case.tolerance, case.flags)


def write_operators(folder: Path) -> None:
    """One of ONNX's own tests for each operator's name."""
    usable = (
        path
        for path in backend_suite.applicable_folders()
        if path.parent.name == "node" and not backend_suite.expected_failure(path.name)
    )
    for _, paths in itertools.groupby(usable, lambda path: path.name.split("_")[1]):
        backend_suite.read_test(next(paths)).write(folder)


def write_layers(folder: Path) -> None:
    for name, layer in quantized_layers.real_sizes().items():
        flags = ["--precision", "fp16", layer.fixed_shape]
        calls = [(layer.inputs, [layer.expected])]
        write_case(folder / name, layer.model, calls, quantized_layers.TOLERANCE, flags)


def main() -> None:
    write_layers(Path(sys.argv[1], "layers"))
    # They are checked in the order of their names.
    folder = Path(sys.argv[1], "sample")
    write_networks(folder / "networks")
    write_schedules(folder / "non_products", schedule_cases)
    write_schedules(folder / "of_hopper", hopper_cases)
    write_operators(folder / "onnx")
    for case in fx_cases.CASES.iterdir():
        if not case.name.endswith("_core"):
            shutil.copytree(case, folder / "pytorch" / case.name)


if __name__ == "__main__":
    main()
