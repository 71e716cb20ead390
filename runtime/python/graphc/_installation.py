"""Finds the native parts: inside the package, or in the installation that $GRAPHC_HOME names."""

import os
import sys
from pathlib import Path

from graphc._errors import MachineError

# Where NVIDIA's wheels for CUDA 13 and 12 put NVRTC.
_NVRTC_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")


def _find(name: str) -> Path:
    path = Path(os.environ.get("GRAPHC_HOME") or Path(__file__).parent, name).absolute()
    if not path.exists():
        raise MachineError(
            f"{path} is missing: install graphc's wheel, or set GRAPHC_HOME to a build folder or "
            "an unpacked archive"
        )
    return path


def command() -> Path:
    return _find("bin/graphc")


def library() -> Path:
    return _find("lib/libgraphc_runtime.so.0")


def environment() -> dict[str, str]:
    """This process's, with GRAPHC_NVRTC set if it is not, and pip has installed NVRTC."""
    folders = (Path(root, folder) for folder in _NVRTC_FOLDERS for root in sys.path if root)
    found = ":".join(str(folder) for folder in folders if any(folder.glob("libnvrtc.so.*")))
    return {**({"GRAPHC_NVRTC": found} if found else {}), **os.environ}
