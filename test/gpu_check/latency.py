"""Runs one model in PyTorch and in graphc, checks the results, and times them."""

import copy
import math
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

import graphc
from bench import zoo
from gpu_check.protocol import MODELS, OUT_OF_TIME, Job, Outcome, Row
from graphc import _installation
from graphc._c_api import library

TOLERANCE = 2e-2
WARM_UP_RUNS = 5
TIMED_RUNS = 100

Result = TypeVar("Result")
Run = Callable[[], Sequence[torch.Tensor]]


class OutOfTime(BaseException):
    """Not an Exception, which torch.compile would catch and wrap."""


def attempt(work: Callable[[], Result], deadline: float) -> Result | Outcome:
    def interrupt(*_: object) -> None:
        raise OutOfTime

    if time.time() >= deadline:
        return OUT_OF_TIME
    signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(math.ceil(deadline - time.time()))
    try:
        return work()
    except OutOfTime:
        return OUT_OF_TIME
    except Exception as error:
        return Outcome(problem=f"{type(error).__name__}: {error}"[:600], failed=True)
    finally:
        signal.alarm(0)


def worst_error(actual: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    errors = [
        float((got.float() - wanted).abs().max() / wanted.abs().max())
        if got.shape == wanted.shape
        else math.inf
        for got, wanted in zip(actual, expected, strict=True)
    ]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


@dataclass(frozen=True)
class Batch:
    artifact: Path
    inputs: list[torch.Tensor]  # in fp16, on the device
    expected: Sequence[torch.Tensor]  # from fp32


class Contest:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._device = "cpu" if job.rehearsal else "cuda"
        torch.set_grad_enabled(False)
        torch.set_num_threads(max(len(os.sched_getaffinity(0)) // len(MODELS), 1))
        torch.backends.cudnn.allow_tf32 = False  # for the reference
        torch.backends.cudnn.benchmark = True
        subject = zoo.build(job.model, small=job.rehearsal)
        self._on_host = copy.deepcopy(subject.module).half()
        subject.module.to(self._device)
        self._batches = {size: self._make_batch(subject, size) for size in job.batches}
        self._module = subject.module.half()

        # graphc goes first, so that it is checked even if torch.compile uses up the time.
        self._runs: dict[tuple[int, str], Run | Outcome] = {}
        makers = {"graphc": self._graphc, "eager": self._eager, "torch.compile": self._compiled}
        for way, make in makers.items():
            for size, batch in self._batches.items():
                if way in job.ways or (way == "graphc" and "tuned" in job.ways):
                    self._runs[size, way] = attempt(partial(make, batch), job.prepared_by)

    def measure(self, ways: list[str]) -> list[Row]:
        def row(size: int) -> Row:
            outcomes = (attempt(partial(self._time, size, way), self._job.timed_by) for way in ways)
            return Row(self._job.model, size, dict(zip(ways, outcomes, strict=True)))

        return [row(size) for size in self._batches]

    def _make_batch(self, subject: zoo.Subject, size: int) -> Batch:
        given = [tensor.to(self._device) for tensor in subject.inputs(size).values()]
        inputs = [tensor.half() if tensor.is_floating_point() else tensor for tensor in given]
        artifact = Path(self._job.folder, f"{self._job.model}_{size}")
        return Batch(artifact, inputs, subject.module(*given))

    def _eager(self, batch: Batch) -> Run:
        return self._warmed_up(lambda: self._module(*batch.inputs))

    def _compiled(self, batch: Batch) -> Run:
        compiled = torch.compile(self._module, mode="reduce-overhead", dynamic=False)

        def run() -> Any:
            torch.compiler.cudagraph_mark_step_begin()
            return compiled(*batch.inputs)

        return self._warmed_up(run)

    def _graphc(self, batch: Batch) -> Run:
        example = tuple(tensor.cpu() for tensor in batch.inputs)
        program = torch.export.export(self._on_host, example)
        is_hopper = self._device == "cuda" and torch.cuda.get_device_capability() == (9, 0)
        arch = ["sm_90a"] if is_hopper else []
        graphc.compile(program, batch.artifact, precision="fp16", arch=arch)
        return self._loaded(batch)

    def _tuned(self, batch: Batch) -> Run:
        names = (f"inputs_{index}" for index in range(len(batch.inputs)))
        arrays = dict(zip(names, (tensor.cpu().numpy() for tensor in batch.inputs), strict=True))
        np.savez(batch.artifact / "inputs.npz", **arrays)
        command = [
            _installation.command(),
            "tune",
            batch.artifact,
            "-i",
            batch.artifact / "inputs.npz",
        ]
        options = (
            ["--device", "sim", "--candidates", "1"]
            if self._job.rehearsal
            else ["--device", "cuda"]
        )
        # It finds cuBLASLt among PyTorch's libraries, as this process does.
        folders = {
            Path(line.split()[-1]).parent
            for line in Path("/proc/self/maps").read_text().splitlines()
            if "libcublasLt" in line
        }
        search_path = ":".join([*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]).strip(
            ":"
        )
        tuned = subprocess.run(
            [*map(str, command), *options],
            capture_output=True,
            text=True,
            env={**os.environ, "LD_LIBRARY_PATH": search_path},
        )
        if tuned.returncode != 0 or "its result is wrong" in tuned.stdout:
            raise RuntimeError(
                tuned.stderr[-300:]
                + "".join(line for line in tuned.stdout.splitlines() if "is wrong" in line)
            )
        return self._loaded(batch)

    def _loaded(self, batch: Batch) -> Run:
        """Binds PyTorch's tensors once. Each run is then one call of the C API, in its stream."""
        model = graphc.load(batch.artifact, device="sim" if self._job.rehearsal else "cuda")
        session = model.session()
        stream = 0 if self._job.rehearsal else torch.cuda.current_stream().cuda_stream

        def allocate(spec: graphc.TensorSpec, shape: tuple[int, ...]) -> torch.Tensor:
            return torch.empty(shape, dtype=getattr(torch, spec.dtype), device=self._device)

        inputs = dict(zip(model.inputs, batch.inputs, strict=True))
        outputs = list(session.run_on_device(inputs, allocate, stream=stream).values())
        session.wait()
        for output in outputs:  # so that the runs below must write them
            output.fill_(math.nan)

        def run() -> list[torch.Tensor]:
            library().graphc_session_run_on_stream(session._handle, stream)
            return outputs

        return self._warmed_up(run)

    def _warmed_up(self, run: Run) -> Run:
        for _ in range(1 if self._job.rehearsal else WARM_UP_RUNS):
            run()
        self._synchronize()
        return run

    def _synchronize(self) -> None:
        if self._device == "cuda":
            torch.cuda.synchronize()

    def _time(self, size: int, way: str) -> Outcome:
        batch = self._batches[size]
        run = self._runs[size, "graphc" if way == "tuned" else way]
        if isinstance(run, Outcome):
            return run
        if way == "tuned":
            run = self._tuned(batch)
        seconds = []
        for _ in range(1 if self._job.rehearsal else TIMED_RUNS):
            start = time.perf_counter()
            outputs = run()
            self._synchronize()
            seconds.append(time.perf_counter() - start)
        milliseconds = 1000 * statistics.median(seconds)
        error = worst_error(outputs, batch.expected)
        if error > TOLERANCE and way in ("graphc", "tuned"):
            return Outcome(None, error, f"the error is {error:.1e}, above {TOLERANCE}", failed=True)
        return Outcome(None if self._job.rehearsal else milliseconds, error)
