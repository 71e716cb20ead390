"""Gives each model a process, so they compile side by side and a device fault costs only one."""

import contextlib
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection

from gpu_check.protocol import OUT_OF_TIME, Job, Outcome, Row

# A process stops its own work at each deadline. This is for one that cannot.
GRACE_SECONDS = 10


def serve(job: Job, connection: Connection) -> None:
    os.setpgid(0, 0)  # so that its compilers end with it
    os.dup2(2, 1)
    from gpu_check.latency import Contest  # Only this process loads PyTorch.

    contest = Contest(job)
    connection.send([])
    while ways := connection.recv():
        connection.send(contest.measure(ways))


class Worker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._lost: Outcome | None = None
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(job, theirs))
        self._process.start()
        theirs.close()

    def wait_until_prepared(self) -> None:
        self._receive(self._job.prepared_by)

    def measure(self) -> list[Row]:
        return self._ask([way for way in self._job.ways if way != "tuned"])

    def tune(self) -> list[Row]:
        return self._ask([way for way in self._job.ways if way == "tuned"])

    def finish(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._connection.send([])

    def stop(self, patience: float = 0) -> None:
        self._process.join(patience)
        if self._process.pid is not None and self._process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
        self._lost = self._lost or OUT_OF_TIME

    def _ask(self, ways: list[str]) -> list[Row]:
        if ways and self._lost is None:
            with contextlib.suppress(BrokenPipeError):
                self._connection.send(ways)
            if rows := self._receive(self._job.timed_by):
                return rows
        outcomes = dict.fromkeys(ways, self._lost or OUT_OF_TIME)
        return [Row(self._job.model, batch, dict(outcomes)) for batch in self._job.batches]

    def _receive(self, deadline: float) -> list[Row]:
        try:
            if self._connection.poll(max(deadline + GRACE_SECONDS - time.time(), 0)):
                return list(self._connection.recv())
            self.stop()
        except (EOFError, ConnectionResetError):
            self.stop()
            self._lost = Outcome(problem="its process ended; see the messages above", failed=True)
        return []
