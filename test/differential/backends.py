"""Checks a case on the reference evaluator, the CUDA target or the CPU target."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from differential.case import Case
from differential.shrink import shrink
from support.cases import check_compiled, evaluator_failures
from support.tool import Graphc

BACKENDS = ("evaluator", "cuda", "cpu")


@dataclass(frozen=True)
class Failure:
    backend: str
    kind: str  # shrinking keeps it, so that one fault does not turn into another
    message: str


def check(graphc: Graphc, folder: Path, backend: str, assembles: bool = True) -> Failure | None:
    try:
        if backend != "evaluator":
            with tempfile.TemporaryDirectory() as scratch:
                check_compiled(graphc, folder, Path(scratch, "artifact"), backend, assembles)
        elif message := evaluator_failures(folder).get(folder.name):
            return Failure(backend, "wrong result" if "WRONG" in message else "error", message)
    except AssertionError as error:
        status = re.search(r"exited with (-?\d+)", str(error))
        return Failure(
            backend, f"exit status {status[1]}" if status else "wrong result", str(error)
        )
    return None


def smallest_case(graphc: Graphc, case: Case, failure: Failure) -> Case:
    def fails(trial: Case) -> bool:
        with tempfile.TemporaryDirectory() as scratch:
            found = check(graphc, trial.write(Path(scratch)), failure.backend)
        return found is not None and found.kind == failure.kind

    return shrink(case, fails)
