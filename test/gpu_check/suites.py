"""The C++ tests that say something about a device. Each gets a process, so none hides another."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from gpu_check import processes
from gpu_check.report import Check

HOME = Path(os.environ["GRAPHC_HOME"])


@dataclass(frozen=True)
class Suite:
    name: str
    selection: str  # for Catch2, where a tag that is only excluded selects hidden tests too
    # It is linked with the simulator, so the driver must be loaded ahead of that.
    calls_driver: bool = False

    def tests(self, deadline: float) -> list[str]:
        has_own_option = "--list-test-names-only" in self._start(["--help"], deadline).output
        listing = ["--list-test-names-only"] if has_own_option else ["--list-tests", "-v", "quiet"]
        listed = self._start([self.selection, *listing], deadline)
        if not listed.output.strip():
            raise RuntimeError(f"{self.name}_test lists no tests: {listed.explanation()}")
        return listed.output.splitlines()

    def check(self, test: str, patience: float, deadline: float) -> Check:
        escaped = re.sub(r"([,\[\]\\])", r"\\\1", test)
        end = min(time.time() + patience, deadline)
        done = self._start([escaped, "--abort"], end)
        if done.status is None and end == deadline:
            return Check(self.name, test, "no time", done.problem)
        # A name that matches nothing also exits with 0, and so does a failed preload.
        ran = "All tests passed" in done.output or "test cases: 1 | 1 passed" in done.output
        if done.problem or not ran or "cannot be preloaded" in done.errors:
            return Check(self.name, test, "failed", done.explanation())
        if skipped := re.search(r"skipped: (.+(?:\n +\S.*)*)", done.output):
            return Check(self.name, test, "skipped", " ".join(skipped[1].split()))
        return Check(self.name, test, "passed")

    def _start(self, arguments: list[str], deadline: float) -> processes.Finished:
        libraries = [os.environ.get("LD_LIBRARY_PATH"), str(HOME / "lib"), str(HOME / "lib/graphc")]
        variables = {
            "GRAPHC_TEST_DEVICE": "cuda",
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            **({"LD_PRELOAD": "libcuda.so.1"} if self.calls_driver else {}),
        }
        return processes.run(
            [HOME / f"bin/{self.name}_test", *arguments], deadline, variables, HOME
        )


SUITES = [
    Suite("runtime", "~[simulator]~[.]"),
    Suite("kernels", "~[simulator]~[.]"),
    Suite("matmul", "[device]", calls_driver=True),
    Suite("attention", "[device]", calls_driver=True),
]
