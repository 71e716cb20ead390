"""The CPU target beside its peers. They take turns, so that all meet the same noise."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from bench import subjects
from bench.measure import Figure
from support.tool import ROOT, Array, Graphc, assert_close

MODELS = (
    *("bert", "gpt2", "minilm", "vit", "whisper_encoder", "lstm", "vocoder", "unet"),
    *("resnet", "resnext", "hrnet", "densenet", "convnext", "mobilenet", "efficientnet", "lraspp"),
)
PEERS = ("ONNX Runtime", "OpenVINO")
PEERS_FOLDER = ROOT / "build/peers"  # ./dev bench unpacks their wheels there
SECONDS_A_TURN = 0.25


@dataclass(frozen=True)
class Setup:
    models: Sequence[str] = ()  # none stands for the section's own choice
    threads: int = 2
    batch: int = 1
    rounds: int = 5
    fixed_shapes: bool = False


class Contender(subprocess.Popen[str]):
    """See contender.py."""

    def __init__(self, runtime: str, model: Path, inputs: Path, setup: Setup) -> None:
        self.runtime = runtime
        self._outputs = inputs.with_name(f"{runtime}.npz")
        arguments = [runtime, model, inputs, self._outputs, f"--threads={setup.threads}"]
        arguments += ["--fixed-shapes"] if setup.fixed_shapes else []
        super().__init__(
            [sys.executable, "-m", "bench.contender", *map(str, arguments)],
            env=subjects.environment_with(PEERS_FOLDER),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def read_answer(self) -> str:
        assert self.stdout is not None
        answer = self.stdout.readline().strip()
        assert answer, f"{self.runtime} has failed"
        return answer

    def outputs(self) -> list[Array]:
        with np.load(self._outputs) as arrays:
            return list(arrays.values())

    def take_turn(self) -> float:
        print(SECONDS_A_TURN, file=self.stdin, flush=True)
        return float(self.read_answer())


def speed_up(rounds: Sequence[Mapping[str, float]], peer: str) -> float:
    return median(times[peer] / times["graphc"] for times in rounds)


def times_text(rounds: Sequence[Mapping[str, float]]) -> str:
    medians = {name: median(times[name] for times in rounds) for name in rounds[0]}
    return ", ".join(f"{name} {value:.1f}" for name, value in medians.items()) + " ms"


def peak_gflops(program: Path, threads: int) -> float:
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return float(subprocess.check_output([program], env=environment))


def compare(name: str, folder: Path, setup: Setup) -> tuple[Figure, str]:
    """The speed-up over the faster peer, and the peers' versions."""
    subject = subjects.minilm() if name == "minilm" else subjects.exported(f"{name}.onnx")
    inputs = {key: np.repeat(array, setup.batch, axis=0) for key, array in subject.inputs.items()}
    given = folder / "inputs.npz"
    np.savez(given, allow_pickle=False, **inputs)
    shapes = [f"--shape={key}={list(array.shape)}" for key, array in inputs.items()]
    options = ["--target", "cpu", *(shapes if setup.fixed_shapes else ())]
    graphc = Graphc()
    with ExitStack() as stack:
        peers = [stack.enter_context(Contender(peer, subject.path, given, setup)) for peer in PEERS]
        artifact = graphc.compile(subject.path, folder / "artifact", *options)
        own = stack.enter_context(Contender("graphc", artifact, given, setup))
        kernels = graphc.run(artifact, inputs, "--profile").counts["profile"]
        versions = " and ".join(f"{peer.runtime} {peer.read_answer()}" for peer in peers)
        own.read_answer()
        assert_close(own.outputs(), peers[0].outputs(), 1e-4)
        rounds = [
            {each.runtime: each.take_turn() for each in (own, *peers)} for _ in range(setup.rounds)
        ]
    operations = sum(kernel["operations"] for kernel in kernels)
    gflops = operations / median(times["graphc"] for times in rounds) / 1e6
    peak = peak_gflops(folder / "peak", setup.threads)
    remark = f"{times_text(rounds)}; {gflops / peak:.0%} of {peak:.0f} GFLOP/s"
    return Figure(name, min(speed_up(rounds, peer) for peer in PEERS), remark=remark), versions


def cpu(folder: Path, setup: Setup) -> Iterator[Figure]:
    """the CPU target's speed-up over the faster of ONNX Runtime and OpenVINO, in fp32"""
    assert PEERS_FOLDER.exists(), "the peers are missing: run this as ./dev bench"
    flags = ["-O2", "-march=native", "-fopenmp", "-ffp-contract=fast"]
    source = Path(__file__).with_name("peak.cpp")
    subprocess.run(["c++", *flags, source, "-o", folder / "peak"], check=True)
    figures = []
    for name in setup.models or MODELS:
        figure, versions = compare(name, folder, setup)
        figures.append(figure)
        yield figure
    remark = f"threads: {setup.threads}, batch: {setup.batch}, beside {versions}"
    yield Figure("geometric mean", geometric_mean(one.value for one in figures), remark=remark)
    worst = min(figures, key=lambda one: one.value)
    yield Figure("the least", worst.value, remark=worst.name)


def torch_compile(_folder: Path, setup: Setup) -> Iterator[Figure]:
    """torch.compile on the CPU: the speed-up with graphc over Inductor, both as they come"""
    for name in setup.models or ("bert", "resnet"):
        counts = (setup.threads, setup.batch, setup.rounds)
        printed = subjects.run_with_torch("torch_backends", name, *counts)
        rounds = json.loads(printed.splitlines()[-1])
        yield Figure(name, speed_up(rounds, "Inductor"), remark=times_text(rounds))
