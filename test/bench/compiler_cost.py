"""What compiling and loading cost: time beside torch.compile and ONNX Runtime, and memory."""

import ctypes
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import onnx

from bench import subjects
from bench.measure import Cost, Figure, Meter, duration
from bench.oracle import peer_session
from support.models import ModelBuilder
from support.tool import ROOT, Graphc

TARGETS = {"cpu": ("--target", "cpu"), "sm_90": ("--arch", "sm_90", "--precision", "fp16")}


def cost_of(model: Path, folder: Path, *options: object) -> Cost:
    """The median of three compiles."""
    meter = Meter(folder)
    costs = []
    for _ in range(3):
        meter.graphc.compile(model, folder / "artifact", *options)
        costs.append(meter.last())
    return sorted(costs, key=lambda cost: cost.seconds)[1]


def compile_time(folder: Path) -> Iterator[Figure]:
    """cold and warm compiles, beside torch.compile's cold one for the CPU"""
    for name in ("bert", "resnet"):
        model = subjects.exported(f"{name}.onnx").path
        peer = float(subjects.run_with_torch("torch_compile_time", name).split()[-1])
        yield Figure(f"{name}: torch.compile, cold", peer, "s")
        for target, options in TARGETS.items():
            cold = cost_of(model, folder, *options, "--no-cache")
            yield duration(f"{name} for {target}: cold", cold)
            Graphc().compile(model, folder / "artifact", *options)
            yield duration(f"{name} for {target}: warm cache", cost_of(model, folder, *options))


def wide_perceptron(path: Path) -> Path:
    """With ten times MiniLM's weights, all inside the file."""
    builder, width = ModelBuilder(), 1536
    value = builder.input("x", ["rows", width])
    for _ in range(96):
        value = builder.op("Relu", builder.linear(value, width, width))
    onnx.save(builder.finish({value: ["rows", width]}), path)
    return path


def compile_memory(folder: Path) -> Iterator[Figure]:
    """the compiler's peak memory, beside the size of the model's file"""
    models = {name: subjects.exported(f"{name}.onnx").path for name in ("bert", "gpt2", "resnet")}
    models["minilm"] = subjects.minilm().path
    models["ten times minilm"] = wide_perceptron(folder / "wide.onnx")
    meter = Meter(folder)
    for name, model in models.items():
        megabytes = model.stat().st_size / 1e6
        for target, options in TARGETS.items():
            meter.graphc.compile(model, folder / "artifact", *options, "--no-cache")
            label = f"{name} ({megabytes:.0f} MB) for {target}"
            yield Figure(label, round(meter.last().megabytes), "MB")


def median_ms(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - start)

    return median(once() for _ in range(5))


def load_time(folder: Path) -> Iterator[Figure]:
    """loading BERT-base for the CPU, from files in the page cache"""
    bert = subjects.exported("bert.onnx")
    graphc = Graphc()
    artifact = graphc.compile(bert.path, folder / "artifact", "--target", "cpu")
    runtime = ctypes.CDLL(str(ROOT / "build/lib/libgraphc_runtime.so"))

    def load() -> None:
        model, session = ctypes.c_void_p(), ctypes.c_void_p()
        assert runtime.graphc_model_load(bytes(artifact), 0, 0, ctypes.byref(model)) == 0
        assert runtime.graphc_session_create(model, ctypes.byref(session)) == 0
        runtime.graphc_session_free(session)
        runtime.graphc_model_free(model)

    own, peer = median_ms(load), median_ms(lambda: peer_session(bert.path))
    remark = f"{own:.1f} ms against {peer:.0f}"
    yield Figure("ONNX Runtime's session over our load", peer / own, remark=remark)
    own = median_ms(lambda: graphc.run(artifact, bert.inputs))
    peer = median_ms(lambda: peer_session(bert.path).run(None, bert.inputs))
    yield Figure("the same with a first run", peer / own, remark=f"{own:.0f} ms against {peer:.0f}")
