"""Where a simulated run spends its instructions, and whether any launch leaves the GPU idle."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bench.measure import Figure

COSTLIEST = 5
LARGE_LAUNCH_BYTES = 1e6


def moved(simulated: Mapping[str, Any]) -> int:
    return int(simulated["global_load_bytes"] + simulated["global_store_bytes"])


def kernel_figures(
    profile: Sequence[Mapping[str, Any]], trace: Mapping[str, Any]
) -> Iterator[Figure]:
    """From `run --profile --trace`. Each kernel's counts stand beside what it needs."""
    launches = [e for e in trace["traceEvents"] if e["ph"] == "X" and e["args"]["simulated"]]
    large = [e["args"] for e in launches if moved(e["args"]["simulated"]) > LARGE_LAUNCH_BYTES]
    yield Figure("fewest blocks of a launch over 1 MB", min(each["blocks"] for each in large))
    instructions: Counter[str] = Counter()
    for launch in launches:
        instructions[launch["name"]] += round(1000 * launch["dur"])
    yield Figure("warp instructions", instructions.total() / 1e6, "M")
    kernels = {kernel["name"]: kernel for kernel in profile}
    for name, count in instructions.most_common(COSTLIEST):
        kernel, simulated = kernels[name], kernels[name]["simulated"]
        flops = simulated["tensor_core_flops"] + simulated["scalar_flops"]
        remark = (
            f"{moved(simulated) / 1e6:.1f} MB for {kernel['bytes'] / 1e6:.1f}, "
            f"{flops / 1e6:.0f} Mflop for {kernel['operations'] / 1e6:.0f}; "
            f"{kernel['launches']} x {kernel['schedule']}"
        )
        yield Figure(name, 100 * count / instructions.total(), "%", remark)
