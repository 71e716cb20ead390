"""The skips that are expected, with their causes. Any other fails its test.

What `./dev` installs is no cause, so a test that lacks it fails instead of vanishing from CI.
"""

import platform
import re
from pathlib import Path

from support.tool import ROOT


def is_debian() -> bool:
    release = Path("/etc/os-release")
    return release.exists() and "ID=debian" in release.read_text().splitlines()


def has_toolkit() -> bool:
    """Without one, `./dev` unpacks NVIDIA's wheels."""
    return not (ROOT / "build/cuda").exists()


# How a reason starts, and whether its cause can apply to this machine.
EXPECTED = {
    # Processors, GPUs and toolkits differ.
    "this processor lacks ": True,
    "the GPU is not ": True,
    "this build has no NVRTC later than 12": True,
    # The stored artifacts of the first release hold machine code.
    "(its kernels are|the stored artifact is) for x86-64": platform.machine() != "x86_64",
    # Hugging Face may be out of reach, which says nothing about graphc.
    "cannot download ": True,
    # NVIDIA's small wheels lack the header.
    "the toolkit has no cublasLt.h": not has_toolkit(),
    # Ubuntu has no such package.
    "chromium-headless-shell is not installed": not is_debian(),
}


def is_expected(reason: str) -> bool:
    return any(applies and re.match(start, reason) for start, applies in EXPECTED.items())
