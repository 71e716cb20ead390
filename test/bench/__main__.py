"""Measure graphc on this machine. Results are checked against ONNX Runtime before they count."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import bandwidth, compiler_cost, cpu_latency, gpu_counts, quantized, real_models, scaling
from bench.measure import print_figures

SECTIONS = {
    "cpu": cpu_latency.cpu,
    "quantized": quantized.quantized,
    "bandwidth": bandwidth.bandwidth,
    "compile": compiler_cost.compile_time,
    "memory": compiler_cost.compile_memory,
    "load": compiler_cost.load_time,
    "minilm": real_models.minilm,
    "resnet": real_models.resnet,
    "partition": scaling.partition,
    "depth": scaling.depth,
    "gpu-counts": gpu_counts.gpu_counts,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}: choose from {', '.join(SECTIONS)}")

    status = 0
    for name in names:
        print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="graphc-bench-") as folder:
            try:
                print_figures(list(SECTIONS[name](Path(folder))))
            except AssertionError as failure:
                print(f"  FAILED: {failure}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
