"""The CPU target beside ONNX Runtime. They take turns, so that both meet the same noise."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

import onnxruntime

from bench import subjects
from bench.measure import Figure
from support.tool import Graphc, assert_close

THREADS = 2
ROUNDS = 7
SECONDS_A_TURN = 0.5
MODELS = ("bert", "gpt2", "vit", "resnet", "hrnet", "mobilenet")


def peer_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def peak_gflops(program: Path) -> float:
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
    return float(subprocess.check_output([program], env=environment))


def compare(name: str, subject: subjects.Subject, folder: Path) -> Figure:
    graphc = Graphc()
    artifact = graphc.compile(subject.path, folder / "artifact", "--target", "cpu")
    session = peer_session(subject.path)

    def peer_ms() -> float:
        start = time.perf_counter()
        session.run(None, subject.inputs)
        return 1000 * (time.perf_counter() - start)

    first = graphc.run(artifact, subject.inputs, "--profile")
    assert_close(first.outputs, session.run(None, subject.inputs), 1e-4)
    operations = sum(kernel["operations"] for kernel in first.counts["profile"])
    repeats = max(5, round(1000 * SECONDS_A_TURN / peer_ms()))
    own, peer, peaks = [], [], []
    for _ in range(ROUNDS):
        peer.append(median(peer_ms() for _ in range(repeats)))
        time.sleep(0.2)  # until its threads stop spinning
        peaks.append(peak_gflops(folder / "peak"))
        run = graphc.run(artifact, subject.inputs, "--threads", THREADS, "--repeat", repeats)
        own.append(run.counts["latency_ms"])
    share = operations / median(own) / 1e6 / median(peaks)
    remark = (
        f"{median(own):.1f} ms against {median(peer):.1f}; "
        f"{share:.0%} of {median(peaks):.0f} GFLOP/s"
    )
    ratio = median(peer) / median(own)
    return Figure(f"{name}: ONNX Runtime's latency over ours", ratio, remark=remark)


def cpu(folder: Path) -> Iterator[Figure]:
    """the CPU target beside ONNX Runtime: fp32, batch 1, two threads"""
    flags = ["-O2", "-march=native", "-fopenmp", "-ffp-contract=fast"]
    source = Path(__file__).with_name("peak.cpp")
    subprocess.run(["c++", *flags, source, "-o", folder / "peak"], check=True)
    models = {name: subjects.exported(f"{name}.onnx") for name in MODELS}
    models["minilm"] = subjects.minilm()
    figures = [compare(name, subject, folder) for name, subject in models.items()]
    yield from figures
    yield Figure("geometric mean", geometric_mean(one.value for one in figures))
