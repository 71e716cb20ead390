"""Prints the seconds that torch.compile's first call of a model of zoo.py takes, on the CPU."""

import os
import sys
import tempfile
import time

import torch

from bench import zoo


def main() -> None:
    subject = zoo.build(sys.argv[1])
    inputs = subject.inputs(1).values()
    with tempfile.TemporaryDirectory() as empty, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = empty
        start = time.perf_counter()
        torch.compile(subject.module)(*inputs)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
