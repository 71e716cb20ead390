"""Checks graphc on this machine's GPU, and then times it beside PyTorch.

First comes a wide sample of small cases. The tests run next, while the models are exported and
checked. Then each model is timed in its turn, with nothing else running.
"""

import argparse
import dataclasses
import importlib.util
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_check import processes, suites, timing
from gpu_check.cases import Case, CaseFailure, Checker, OutOfTime, find_cases
from gpu_check.report import OUR_WAYS, WAYS, Check, Report
from gpu_check.workers import MODELS, Job, Worker
from graphc import _installation

# Shares of the time limit.
SAMPLE_ENDS = 0.11
ONE_TEST = 0.25
CHECKING_ENDS = 0.65
TIMING_ENDS = 0.97


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--rehearse", action="store_true", help="small models, with the simulator as the driver")
    add("--models", nargs="*", choices=MODELS, default=list(MODELS))
    add("--batches", nargs="+", type=int, default=[1, 32], metavar="N")
    add("--cases", nargs="+", type=Path, default=[], metavar="FOLDER", help="check and time these")
    add("--skip", nargs="+", choices=["sample", "tests", "layers", *WAYS], default=[])
    add("--seconds", type=float, help="what is unfinished by then is left out")
    add("--results", type=Path, default=Path("gpu-check-results"), metavar="FOLDER")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    options.seconds = options.seconds or (5400 if options.rehearse else 540)
    for folder in options.cases:
        if not any(folder.rglob("case.json")):
            parser.error(f"there is no case.json under {folder}")
    if options.models and not all(map(importlib.util.find_spec, ["torch", "transformers", "timm"])):
        parser.exit(3, "set GRAPHC_TORCH_PYTHON to a Python with torch, transformers and timm\n")
    return options


def set_environment(scratch: Path, rehearsal: bool) -> None:
    os.environ.update(_installation.environment())
    for name in ("GRAPHC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ.setdefault(name, str(scratch / name.lower()))
    os.environ["PATH"] += ":/usr/local/cuda/bin"  # for compute-sanitizer
    if rehearsal:
        os.environ.setdefault("GRAPHC_SIM_ARCH", "sm_90")
        libraries = [str(suites.HOME / "lib/driver-only"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))


def find_architecture(deadline: float) -> str:
    """Exits with 3 unless what is compiled here can run on the GPU."""
    said = processes.run([_installation.command(), "doctor"], deadline).output
    print(said, flush=True)
    architecture = re.search(r"GPU +ok .*(sm_\d+)", said)
    if not architecture or not re.search(r"what is compiled here +yes", said):
        sys.exit(3)
    return architecture[1]


class Visit:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch, self._start = options, scratch, time.time()
        self._architecture = find_architecture(self._at(SAMPLE_ENDS))
        options.results.mkdir(parents=True, exist_ok=True)
        files = [options.results / "results.json", *filter(None, [options.json])]
        self.report = Report(files, options.rehearse)
        self._checker = Checker(self._architecture, options.results, self._at(CHECKING_ENDS))
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._ways = [way for way in WAYS if way not in options.skip]
        layers = [] if "layers" in options.skip else [suites.HOME / "layers"]
        self._further = [
            case for top in [*layers, *options.cases] for case in find_cases(top, scratch)
        ]
        self._workers: list[Worker] = []
        self._errors: dict[Case, float] = {}  # of the cases that can be timed

    def carry_out(self) -> None:
        try:
            if "sample" not in self._options.skip:
                self._check_sample()
            self._start_pytorch()
            if "tests" not in self._options.skip:
                self._run_tests()
            self._check_models()
            self._time_everything()
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
            for worker in self._workers:
                worker.stop()
        self.report.finish()

    def _at(self, share: float) -> float:
        return float(self._start + share * self._options.seconds)

    def _check_sample(self) -> None:
        def check(case: Case) -> bool:
            if in_time := time.time() < self._at(SAMPLE_ENDS):
                self.report.add_check(self._checker.check("sample", case)[0])
            return in_time

        cases = find_cases(suites.HOME / "sample", self._scratch)
        if left := len(cases) - sum(self._pool.map(check, cases)):
            self.report.add_check(Check("sample", f"{left} cases", "skipped", "its time was up"))
        self.report.print_group("sample")

    def _start_pytorch(self) -> None:
        theirs = [way for way in self._ways if way not in OUR_WAYS]
        deadlines = self._at(CHECKING_ENDS), self._at(TIMING_ENDS)
        for model in self._options.models:
            for batch in self._options.batches:
                folder = self._scratch / "models" / f"{model}_batch_{batch}"
                job = Job(model, batch, theirs, self._options.rehearse, folder, *deadlines)
                self._workers.append(Worker(job))

    def _run_tests(self) -> None:
        def run(suite: suites.Suite, test: str) -> None:
            patience = ONE_TEST * self._options.seconds
            self.report.add_check(suite.check(test, patience, self._at(CHECKING_ENDS)))

        started = {
            suite.name: [self._pool.submit(run, suite, test) for test in suite.tests(self._at(1))]
            for suite in suites.SUITES
        }
        for name, tests in started.items():
            for test in tests:
                test.result()
            self.report.print_group(name)

    def _check_models(self) -> None:
        def check(case: Case) -> None:
            result, error = self._checker.check("models", case)
            self.report.add_check(result)
            if error is not None:
                self._errors[case] = error

        checks = [self._pool.submit(check, case) for case in self._further]
        for worker in self._workers:
            folder, export = worker.job.folder, worker.wait_for_step()
            if export.problem:
                lack = Check("models", folder.name, "no time", export.problem)
                self.report.add_check(
                    dataclasses.replace(lack, verdict="failed") if export.failed else lack
                )
            elif set(self._ways) & set(OUR_WAYS):
                checks.append(self._pool.submit(check, Case(folder.name, folder, folder / "work")))
        for each in checks:
            each.result()
        if checks:
            self.report.print_group("models")
        for worker in self._workers:
            worker.wait_for_step()

    def _time_everything(self) -> None:
        for worker in self._workers:
            for way in worker.job.ways:
                self.report.add_outcome(worker.job.folder.name, way, worker.measure(way))
            worker.stop(patience=4)
        self._time_graphc("graphc")
        # The counts are of the compiler's own choices, so they come before the tuner's.
        for case in (case for case in self._further if case in self._errors):
            try:
                counted = timing.launches_beside_counts(case, self._architecture, self._at(1))
                self.report.add_launches(case.name, counted)
            except (CaseFailure, OutOfTime) as problem:
                print(f"{case.name} has no counts: {problem}", flush=True)
        self._time_graphc("tuned")

    def _time_graphc(self, way: str) -> None:
        if way not in self._ways:
            return
        for case in sorted(self._errors, key=lambda case: case.name):
            step_bytes = case.description.get("step_bytes")
            if step_bytes and way == "graphc":
                peak = timing.memory_bandwidth(self._at(1))
                self.report.add_traffic(case.name, step_bytes, peak)
            if way == "graphc" or not (step_bytes or case in self._further):
                settings = way == "tuned", self._options.rehearse, self._at(TIMING_ENDS)
                outcome = timing.measure(case, self._errors[case], *settings)
                self.report.add_outcome(case.name, way, outcome)


def main() -> int:
    options, start = parse_options(), time.time()
    with tempfile.TemporaryDirectory(prefix="graphc-gpu-check-") as scratch:
        set_environment(Path(scratch), options.rehearse)
        visit = Visit(options, Path(scratch))
        visit.carry_out()
    verdict = "passed" if visit.report.passed else "FAILED"
    print(f"\ngpu-check {verdict} in {time.time() - start:.0f} s; see {options.results}")
    return 0 if visit.report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
