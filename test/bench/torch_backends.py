"""Times a model of zoo.py under torch.compile and in eager PyTorch, and prints JSON."""

import argparse
import functools
import json

import torch

from bench import zoo
from bench.contender import median_ms
from graphc.torch_backend import backend
from support.closeness import assert_close

SECONDS_A_TURN = 0.5
SECONDS_OPENMP_SPINS = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    for count in ("threads", "batch", "rounds"):
        parser.add_argument(count, type=int)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    subject = zoo.build(options.model)
    modules = {
        "graphc": torch.compile(subject.module, backend=backend),
        "Inductor": torch.compile(subject.module),
        "eager": subject.module,
    }
    inputs = subject.inputs(options.batch).values()
    runs = {name: functools.partial(module, *inputs) for name, module in modules.items()}
    with torch.no_grad():
        results = {name: [each.numpy() for each in run()] for name, run in runs.items()}
        assert_close(results["graphc"], results["eager"], 1e-4)
        rounds = [
            {
                name: median_ms(run, SECONDS_A_TURN, SECONDS_OPENMP_SPINS)
                for name, run in runs.items()
            }
            for _ in range(options.rounds)
        ]
    print(json.dumps(rounds))


if __name__ == "__main__":
    main()
