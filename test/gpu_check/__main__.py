"""Tests graphc on this machine's GPU, and times it beside PyTorch.

The tests run while the models are exported and compiled. Then each model is timed in its turn, with
nothing else running.
"""

import argparse
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_check import suites
from gpu_check.protocol import MODELS, WAYS, Job, Outcome, Row
from gpu_check.workers import Worker
from graphc import _installation

# Shares of the time limit.
PREPARING_ENDS = 0.65
TIMING_ENDS = 0.97


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--rehearse", action="store_true", help="small models, on the simulator and the CPU")
    add("--models", nargs="*", choices=MODELS, default=list(MODELS))
    add("--batches", nargs="+", type=int, default=[1, 32], metavar="N")
    add("--skip", nargs="+", choices=["tests", *WAYS], default=[])
    add("--seconds", type=float, default=540, help="what is unfinished by then is left out")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser.parse_args()


def cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return "-"
    if outcome.problem:
        return "FAILED" if outcome.failed else "no time"
    return "ok" if outcome.milliseconds is None else f"{outcome.milliseconds:.3f}"


def print_latencies(rows: list[Row], rehearsal: bool) -> None:
    print("\nMedian milliseconds of a run in fp16, and graphc's error against fp32.")
    if rehearsal:
        print(
            "A rehearsal: graphc ran on the simulator, and PyTorch on the CPU, so nothing is timed."
        )
    print(f"{'model':<14}{'batch':>6}" + "".join(f"{way:>15}" for way in WAYS) + f"{'error':>10}")
    for row in rows:
        cells = "".join(f"{cell(row.outcomes.get(way)):>15}" for way in WAYS)
        error = row.outcomes.get("graphc", Outcome()).error
        print(f"{row.model:<14}{row.batch:>6}{cells}{'' if error is None else f'{error:.1e}':>10}")
    for way in ("graphc", "tuned"):
        pairs = [(row.milliseconds("torch.compile"), row.milliseconds(way)) for row in rows]
        if ratios := [theirs / ours for theirs, ours in pairs if theirs and ours]:
            mean = statistics.geometric_mean(ratios)
            print(
                f"{way}: {mean:.2f} times torch.compile's speed (geometric mean of {len(ratios)})"
            )
    for row in rows:
        for way, outcome in row.outcomes.items():
            if outcome.problem:
                print(f"{row.model} at batch {row.batch}, {way}: {outcome.problem}")


def check_machine(device: str, folder: Path) -> None:
    """Exits with 3 unless a model can be compiled and run."""
    command = str(_installation.command())
    subprocess.run([command, "doctor"], check=False)
    example = suites.HOME / "examples/digits"
    files = ["-i", str(example / "input.npz"), "--expect", str(example / "expected.npz")]
    for arguments in (
        ["compile", str(example / "digits.onnx"), "-o", str(folder)],
        ["run", str(folder), "--device", device, *files],
    ):
        if status := subprocess.run([command, *arguments], stdout=subprocess.DEVNULL).returncode:
            sys.exit(status)


def main() -> int:
    options, start = parse_options(), time.time()
    device = "sim" if options.rehearse else "cuda"
    with tempfile.TemporaryDirectory(prefix="graphc-gpu-check-") as scratch:
        os.environ.update(_installation.environment())
        for name in ("GRAPHC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ.setdefault(name, f"{scratch}/{name.lower()}")
        check_machine(device, Path(scratch, "digits"))
        prepared_by, timed_by = (
            start + share * options.seconds for share in (PREPARING_ENDS, TIMING_ENDS)
        )
        ways = [way for way in WAYS if way not in options.skip]
        workers = [
            Worker(Job(model, [batch], ways, options.rehearse, scratch, prepared_by, timed_by))
            for model in options.models
            for batch in options.batches
        ]
        try:
            chosen = [] if "tests" in options.skip else suites.SUITES
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                tests = list(pool.map(lambda suite: suite.run(device, prepared_by), chosen))
            for test in tests:
                print(test.report(), flush=True)
            for worker in workers:
                worker.wait_until_prepared()
            rows = [row for worker in workers for row in worker.measure()]
            rows += [row for worker in workers for row in worker.tune()]
            for worker in workers:
                worker.finish()
            for worker in workers:
                worker.stop(patience=4)
        finally:
            for worker in workers:
                worker.stop()

    rows = Row.merged(rows)
    if rows:
        print_latencies(rows, options.rehearse)
    # PyTorch's own failures are shown, but are not graphc's.
    ours = [row.outcomes[way] for row in rows for way in ("graphc", "tuned") if way in row.outcomes]
    unchecked = any(row.outcomes.get("graphc", Outcome()).problem for row in rows)
    passed = (
        all(test.passed for test in tests)
        and not unchecked
        and not any(each.failed for each in ours)
    )
    print(f"\ngpu-check {'passed' if passed else 'FAILED'} in {time.time() - start:.0f} s")
    if options.json:
        results = {
            "device": device,
            "passed": passed,
            "tests": [dataclasses.asdict(test) for test in tests],
            "models": [dataclasses.asdict(row) for row in rows],
        }
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
