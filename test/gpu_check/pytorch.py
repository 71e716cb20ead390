"""PyTorch's side of one model: it writes the model as a case folder, and times its own runs."""

import copy
import json
import math
import os
import signal
import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from bench import zoo
from gpu_check.report import OUT_OF_TIME, Outcome
from gpu_check.workers import MODELS, Job

WARM_UP_RUNS = 5
TIMED_RUNS = 100

Result = TypeVar("Result")
Run = Callable[[], object]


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


class Contender:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._device = "cpu" if job.rehearsal else "cuda"
        torch.set_grad_enabled(False)
        torch.set_num_threads(max(len(os.sched_getaffinity(0)) // len(MODELS), 1))
        torch.backends.cudnn.allow_tf32 = False  # for the reference
        torch.backends.cudnn.benchmark = True
        subject = zoo.build(job.model, small=job.rehearsal)
        self._on_host = copy.deepcopy(subject.module).half()
        given = [tensor.to(self._device) for tensor in subject.inputs(job.batch).values()]
        self._expected = subject.module.to(self._device)(*given)
        self._inputs = [tensor.half() if tensor.is_floating_point() else tensor for tensor in given]
        self._module = subject.module.half()
        self._runs: dict[str, Run | Outcome] = {}

    def write_case(self) -> None:
        folder = self._job.folder
        folder.mkdir(parents=True)
        example = tuple(tensor.cpu() for tensor in self._inputs)
        torch.export.save(torch.export.export(self._on_host, example), folder / "model.pt2")
        inputs = {f"inputs_{index}": tensor.numpy() for index, tensor in enumerate(example)}
        np.savez(folder / "in0.npz", **inputs)
        outputs = {str(index): tensor.cpu().numpy() for index, tensor in enumerate(self._expected)}
        np.savez(folder / "out0.npz", **outputs)
        description = {"model": "model.pt2", "flags": ["--precision", "fp16"]}
        (folder / "case.json").write_text(json.dumps(description))

    def prepare(self) -> None:
        for way, make in {"eager": self._eager, "torch.compile": self._compiled}.items():
            if way in self._job.ways:
                self._runs[way] = attempt(make, self._job.prepared_by)

    def measure(self, way: str) -> Outcome:
        run = self._runs[way]
        if isinstance(run, Outcome):
            return run
        return attempt(lambda: Outcome(self._time(run, TIMED_RUNS)), self._job.timed_by)

    def _eager(self) -> Run:
        return self._warmed_up(lambda: self._module(*self._inputs))

    def _compiled(self) -> Run:
        compiled = torch.compile(self._module, mode="reduce-overhead", dynamic=False)

        def run() -> object:
            torch.compiler.cudagraph_mark_step_begin()
            return compiled(*self._inputs)

        return self._warmed_up(run)

    def _warmed_up(self, run: Run) -> Run:
        self._time(run, WARM_UP_RUNS)
        return run

    def _time(self, run: Run, runs: int) -> float:
        seconds = []
        for _ in range(1 if self._job.rehearsal else runs):
            start = time.perf_counter()
            run()
            if self._device == "cuda":
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        return 1000 * statistics.median(seconds)
