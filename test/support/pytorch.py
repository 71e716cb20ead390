"""The interpreter that has PyTorch. Run as a module, this installs it and prints its path."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = Path(__file__).resolve().parents[2] / "build/torch"
# PyPI's PyTorch brings gigabytes of CUDA libraries.
CONDA_PACKAGES = "python=3.11 pytorch-cpu=2.10 torchvision=0.26 numpy=2.4 pip"
PIP_PACKAGES = (
    "transformers==5.17.0 timm==1.0.27 onnx==1.21.0 onnxscript==0.5.6 scikit-image==0.26.0"
)


def install(*command: object) -> None:
    words = list(map(str, command))
    print(*words, file=sys.stderr, flush=True)
    subprocess.run(words, stdout=sys.stderr, check=True)


def torch_python() -> str:
    if chosen := os.environ.get("GRAPHC_TORCH_PYTHON"):
        return chosen
    python, finished = PREFIX / "bin/python", PREFIX / "finished"
    packages = f"{CONDA_PACKAGES} {PIP_PACKAGES}\n"
    if not finished.exists() or finished.read_text() != packages:
        if not shutil.which("micromamba"):
            sys.exit("install micromamba, or set GRAPHC_TORCH_PYTHON to a Python that has PyTorch")
        verb = "install" if (PREFIX / "conda-meta").exists() else "create"
        install(
            "micromamba", verb, "-qy", "-p", PREFIX, "-c", "conda-forge", *CONDA_PACKAGES.split()
        )
        install(python, "-m", "pip", "install", "-q", *PIP_PACKAGES.split())
        finished.write_text(packages)
    return str(python)


if __name__ == "__main__":
    print(torch_python())
