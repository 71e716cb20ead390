"""Compares graphc with ONNX Runtime on random graphs, and shrinks those that fail."""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnx

from differential.backends import BACKENDS, check, smallest_case
from differential.generator import MOST_STEPS, generate
from support.tool import ROOT, Graphc

# ptxas takes a quarter of a graph's time, and the simulator has no use for its result.
ASSEMBLED = 10  # one graph in so many


def reports_of(seed: int, options: argparse.Namespace) -> list[str]:
    graphc = Graphc(options.device, prefix=("timeout", "300"))
    case = generate(seed, options.steps)
    with tempfile.TemporaryDirectory() as scratch:
        folder = case.write(Path(scratch))
        failures = [check(graphc, folder, backend, seed % ASSEMBLED == 0) for backend in options.on]
    reports = []
    for failure in filter(None, failures):
        small = case if options.no_shrink else smallest_case(graphc, case, failure)
        folder = options.output / f"{seed}-{failure.backend}"
        shutil.rmtree(folder, ignore_errors=True)
        shown = check(graphc, small.write(folder), failure.backend) or failure
        text = " ".join(small.flags()) + "\n" + onnx.printer.to_text(without_weights(small.model()))
        (folder / "model.txt").write_text(text)
        heading = f"seed {seed} on {failure.backend}: {failure.kind}, {len(small.nodes)} nodes"
        reports.append(f"{heading}, kept in {folder}\n{shown.message.strip()[:1000]}\n")
    return reports


def without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    for weight in model.graph.initializer:
        if len(weight.raw_data) > 64:
            weight.ClearField("raw_data")
    return model


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed")
    parser.add_argument("--count", type=int, default=100, help="how many graphs")
    parser.add_argument("--steps", type=int, default=MOST_STEPS, help="a graph has 2 to this many")
    parser.add_argument("--on", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--device", choices=["sim", "cuda"], default="sim")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--no-shrink", action="store_true", help="keep failing graphs whole")
    parser.add_argument("--output", type=Path, default=ROOT / "build/differential")
    options = parser.parse_args()
    if options.steps < 2:
        parser.error("--steps is at least 2")
    os.environ.setdefault("GRAPHC_SIM_STRICT", "1")
    seeds = range(options.seed, options.seed + options.count)
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for done, reports in enumerate(pool.map(partial(reports_of, options=options), seeds), 1):
            failed += bool(reports)
            for report in reports:
                print(report, flush=True)
            if done % 25 == 0:
                print(f"{done} of {len(seeds)}, {failed} failed", file=sys.stderr, flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
