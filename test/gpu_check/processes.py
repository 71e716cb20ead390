"""Everything that touches the GPU runs in a process of its own, since a fault ends its use."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if it was stopped at its deadline
    output: str
    errors: str
    seconds: float

    @property
    def problem(self) -> str:
        if self.status == 0:
            return ""
        if self.status is None:
            return f"it hung, or is slow: it was stopped after {self.seconds:.0f} s"
        if self.status > 0:
            return f"exit status {self.status}"
        name = signal.Signals(-self.status).name
        return f"{name} ended it" + (", as when memory runs out" if name == "SIGKILL" else "")

    def explanation(self) -> str:
        return f"{self.problem}\n{self.errors}{self.output}".strip()


def run(
    command: Sequence[object],
    deadline: float,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Finished:
    start = time.time()
    with subprocess.Popen(
        [str(word) for word in command],
        cwd=folder,
        env={**os.environ, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,  # so that its compilers end with it
    ) as process:
        try:
            output, errors = process.communicate(timeout=max(deadline - start, 0))
            return Finished(process.returncode, output, errors, time.time() - start)
        except subprocess.TimeoutExpired:
            pass
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return Finished(None, *process.communicate(), time.time() - start)
