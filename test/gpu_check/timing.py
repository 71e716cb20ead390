"""Times, tunes and counts a case whose artifact has been found right."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

from gpu_check import processes
from gpu_check.cases import HOPPER, Case, CaseFailure, OutOfTime, graphc
from gpu_check.report import OUT_OF_TIME, Outcome


def cublas_search_path() -> str:
    """PyTorch's wheels may hold the machine's only cuBLASLt."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia.submodule_search_locations if nvidia else None) or []
    folders = [str(file.parent) for root in roots for file in Path(root).glob("*/lib/libcublasLt*")]
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *dict.fromkeys(folders)]))


def memory_bandwidth(deadline: float) -> int | None:
    done = processes.run([sys.executable, "-m", "gpu_check.bandwidth"], deadline)
    return None if done.problem else int(done.output)


def measure(case: Case, error: float, is_tuned: bool, rehearsal: bool, deadline: float) -> Outcome:
    variables = {"LD_LIBRARY_PATH": cublas_search_path()} if is_tuned else {}
    given, result = case.inputs[0], case.work / "timed.npz"
    try:
        if is_tuned:
            options = ["-i", given, "--device", "cuda", *(["--candidates", 1] if rehearsal else [])]
            lines = graphc(deadline, "tune", case.artifact, *options, **variables).output
            if wrong := [line for line in lines.splitlines() if "its result is wrong" in line]:
                raise CaseFailure("\n".join(wrong))
        command = [sys.executable, "-m", "gpu_check.timer", case.artifact, given, result]
        steps = [case.description["steps"]] if "steps" in case.description else []
        done = processes.run([*command, 1 if rehearsal else 100, *steps], deadline, variables)
        if done.status is None:
            return OUT_OF_TIME
        if done.problem:
            raise CaseFailure(done.explanation())
        return Outcome(float(done.output), max(error, case.judge(given, result)))
    except OutOfTime:
        return OUT_OF_TIME
    except CaseFailure as failure:
        return Outcome(problem=str(failure), failed=True)


def launches_beside_counts(case: Case, architecture: str, deadline: float) -> list[dict[str, Any]]:
    def trace(device: str) -> list[dict[str, Any]]:
        file = case.work / f"{device}.json"
        options = ["--device", device, "-i", case.inputs[0], "--trace", file]
        simulated = HOPPER if architecture == HOPPER else "sm_80"
        graphc(deadline, "run", case.artifact, *options, GRAPHC_SIM_ARCH=simulated)
        return [event for event in json.loads(file.read_text())["traceEvents"] if "dur" in event]

    return [
        {
            "kernel": timed["name"],
            "schedule": timed["args"]["schedule"],
            "blocks": timed["args"]["blocks"],
            "milliseconds": timed["dur"] / 1000,
            "bytes": counts["global_load_bytes"] + counts["global_store_bytes"],
            "instructions": round(1000 * counted["dur"]),
            "flops": counts["tensor_core_flops"] + counts["scalar_flops"],
            "simulated": counts,
        }
        for timed, counted in zip(trace("cuda"), trace("sim"), strict=False)
        if (counts := counted["args"]["simulated"]) and timed["name"] == counted["name"]
    ]
