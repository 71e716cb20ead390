"""What the tests of generated code share."""

import platform
from pathlib import Path

import pytest

from support.arm import OnArm
from support.tool import Graphc

# Each level, and the flag by which Linux says that a processor has it.
LEVELS = {
    "portable": "",
    "avx2": "avx2",
    "avx2_vnni": "avx_vnni",
    "avx512": "avx512vl",
    "avx512_vnni": "avx512_vnni",
}


@pytest.fixture(params=[*LEVELS, pytest.param("neon", marks=pytest.mark.slow)])
def cpu(request, monkeypatch):
    if request.param == "neon":
        monkeypatch.setattr(Graphc, "run", OnArm.run)
        return request.param
    flag = LEVELS[request.param]
    if flag and (platform.machine() != "x86_64" or flag not in Path("/proc/cpuinfo").read_text()):
        pytest.skip(f"this processor lacks {flag}")
    return request.param
