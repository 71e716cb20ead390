"""Measure graphc on this machine. Results are checked against ONNX Runtime before they count."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import (
    bandwidth,
    compiler_cost,
    cpu_latency,
    gpu_counts,
    quantized,
    real_models,
    scaling,
    serve,
)
from bench.measure import Figure, print_figures

# These take the options.
LATENCY_SECTIONS = {"cpu": cpu_latency.cpu, "torch": cpu_latency.torch_compile}
SECTIONS: dict[str, Callable[..., Iterator[Figure]]] = {
    **LATENCY_SECTIONS,
    "quantized": quantized.quantized,
    "bandwidth": bandwidth.bandwidth,
    "compile": compiler_cost.compile_time,
    "memory": compiler_cost.compile_memory,
    "load": compiler_cost.load_time,
    "serve": serve.serve,
    "minilm": real_models.minilm,
    "resnet": real_models.resnet,
    "partition": scaling.partition,
    "depth": scaling.depth,
    "gpu-counts": gpu_counts.gpu_counts,
}


def models(text: str) -> list[str]:
    if not set(text.split(",")) <= set(cpu_latency.MODELS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(cpu_latency.MODELS)}")
    return text.split(",")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    group = parser.add_argument_group(f"options of {' and '.join(LATENCY_SECTIONS)}")
    group.add_argument("--models", type=models, metavar="A,B", help=", ".join(cpu_latency.MODELS))
    for count in ("threads", "batch", "rounds"):
        group.add_argument(f"--{count}", type=positive, metavar="N", help="%(default)s by default")
    group.add_argument("--fixed-shapes", action="store_true", help="tell all the inputs' shapes")
    parser.set_defaults(**vars(cpu_latency.Setup()))
    options = vars(parser.parse_args())
    names = options.pop("sections") or list(SECTIONS)
    setup = cpu_latency.Setup(**options)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}: choose from {', '.join(SECTIONS)}")

    status = 0
    for name in names:
        print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="graphc-bench-") as folder:
            try:
                given = [setup] if name in LATENCY_SECTIONS else []
                print_figures(SECTIONS[name](Path(folder), *given))
            except AssertionError as failure:
                print(f"  FAILED: {failure}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
