"""Gives PyTorch a process for each model. graphc never runs there, so its faults cost no figure."""

import contextlib
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from gpu_check.report import OUT_OF_TIME, Outcome

MODELS = ("bert", "gpt2", "vit", "resnet", "llama_decode", "generation")
# A process stops its own work at each deadline. This is for one that cannot.
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Job:
    model: str
    batch: int
    ways: list[str]
    rehearsal: bool
    folder: Path  # for the case that it writes
    # As time.time() gives them.
    prepared_by: float
    timed_by: float


def serve(job: Job, connection: Connection) -> None:
    os.setpgid(0, 0)  # so that its compilers end with it
    os.dup2(2, 1)
    # Only this process loads PyTorch.
    from gpu_check.generation import Generator
    from gpu_check.pytorch import Contender

    contender = (Generator if job.model == "generation" else Contender)(job)
    contender.write_case()
    connection.send(Outcome())
    contender.prepare()
    connection.send(Outcome())
    while way := connection.recv():
        connection.send(contender.measure(way))


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._lost: Outcome | None = None
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(job, theirs))
        self._process.start()
        theirs.close()

    def wait_for_step(self) -> Outcome:
        """There are two: the case is written, and then PyTorch is warm."""
        return self._receive(self.job.prepared_by)

    def measure(self, way: str) -> Outcome:
        with contextlib.suppress(BrokenPipeError):
            self._connection.send(way)
        return self._receive(self.job.timed_by)

    def stop(self, patience: float = 0) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._connection.send("")
        self._process.join(patience)
        if self._process.pid is not None and self._process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()

    def _receive(self, deadline: float) -> Outcome:
        if self._lost:
            return self._lost
        try:
            if self._connection.poll(max(deadline + GRACE_SECONDS - time.time(), 0)):
                outcome: Outcome = self._connection.recv()
                return outcome
            self._lost = OUT_OF_TIME
        except (EOFError, ConnectionResetError):
            self._lost = Outcome(problem="PyTorch's process ended; see above", failed=True)
        self.stop()
        return self._lost
