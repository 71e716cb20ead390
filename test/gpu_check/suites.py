"""The C++ suites that say something about a device, and how each is pointed at the real one."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HOME = Path(os.environ["GRAPHC_HOME"])
DRIVERS = {"cuda": "libcuda.so.1", "sim": str(HOME / "lib/libgraphc_sim.so")}


@dataclass(frozen=True)
class SuiteResult:
    name: str
    passed: bool
    output: str

    def report(self) -> str:
        lines = self.output.strip().splitlines()
        return f"{self.name}: " + (
            lines[-1] if self.passed else "\n".join(["FAILED", *lines[-40:]])
        )


@dataclass(frozen=True)
class Suite:
    name: str
    selection: str  # for Catch2
    # It is linked with the simulator, so the driver must be loaded ahead of that.
    calls_driver: bool = False

    def run(self, device: str, deadline: float) -> SuiteResult:
        libraries = [str(HOME / "lib"), str(HOME / "lib/graphc"), os.environ.get("LD_LIBRARY_PATH")]
        environment = {
            **os.environ,
            "GRAPHC_TEST_DEVICE": device,
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            **({"LD_PRELOAD": DRIVERS[device]} if self.calls_driver else {}),
        }
        try:
            result = subprocess.run(
                [HOME / f"bin/{self.name}_test", self.selection],
                cwd=HOME,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=max(deadline - time.time(), 1),
            )
        except subprocess.TimeoutExpired:
            return SuiteResult(self.name, False, "the time ran out; raise --seconds")
        # A selection that matches nothing also exits with 0, and so does a failed preload.
        ran = "All tests passed" in result.stdout and "cannot be preloaded" not in result.stdout
        return SuiteResult(self.name, result.returncode == 0 and ran, result.stdout)


SUITES = [
    Suite("runtime", "~[simulator]"),
    Suite("kernels", "~[simulator]"),
    Suite("matmul", "[device]", calls_driver=True),
    Suite("attention", "[device]", calls_driver=True),
]
