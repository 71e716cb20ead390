"""What can be counted of the CUDA code for well-known models. None of it is a GPU time."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx

from bench.detector_counts import detector_figures
from bench.kernel_costs import kernel_figures
from bench.measure import Figure
from bench.subjects import exported
from support.quantized_layers import checked_counts, real_sizes
from support.tool import Array, Graphc, assert_close

ROUTES = ("onnx", "pt2")
OPTIONS = ("--precision", "fp16", "--arch", "sm_80,sm_90")
TOLERANCE = 2e-2

# SmolLM2-135M: 9 query heads and 3 key heads of 64, a gated MLP, and the output layer.
LLAMA_LAYERS = 30
LLAMA_WEIGHTS = LLAMA_LAYERS * 576 * (64 * (9 + 3 + 3 + 9) + 3 * 1536) + 49152 * 576

MODELS = (
    *("bert", "gpt2", "vit", "resnet", "llama_decode", "llama"),
    *("efficientnet", "convnext", "resnext", "unet", "whisper", "vocoder"),
)


def arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as file:
        return dict(file)


def shape_options(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    return [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]


@dataclass(frozen=True)
class Measured:
    manifest: dict[str, Any]
    inputs: dict[str, Array]
    counts: dict[str, Any]
    memory: dict[str, Any]
    trace: dict[str, Any]

    def launched(self) -> Iterator[tuple[str, int]]:
        """The schedule and the number of blocks of each kernel, at the inputs' sizes."""
        names: dict[str, Any] = {"__builtins__": {}, "min": min, "max": max}
        for spec in self.manifest["inputs"]:
            sizes = zip(spec["shape"], self.inputs[spec["name"]].shape, strict=True)
            names |= {size: value for size, value in sizes if str(size).isidentifier()}
        for kernel in self.manifest["kernels"]:
            # A manifest's sizes are Python expressions too.
            variant = next(v for v in kernel["variants"] if eval(str(v.get("condition", 1)), names))
            yield variant["schedule"], eval(str(variant["blocks"]), names)


def measure(model: Path, artifact: Path) -> Measured:
    graphc = Graphc()
    inputs = arrays(model.with_suffix(".inputs.npz"))
    graphc.compile(model, artifact, *OPTIONS)
    trace_file = artifact / "trace.json"
    run = graphc.run(artifact, inputs, "--repeat", 2, "--profile", "--trace", trace_file)
    trace = json.loads(trace_file.read_text())
    assert_close(run.outputs, list(arrays(model.with_suffix(".outputs.npz")).values()), TOLERANCE)
    shapes = shape_options({name: array.shape for name, array in inputs.items()})
    memory = graphc.inspect(artifact, "--memory", *shapes)["memory"]
    manifest = json.loads((artifact / "manifest.json").read_text())
    shutil.rmtree(artifact)
    return Measured(manifest, inputs, run.counts, memory, trace)


def model_figures(name: str, measured: Measured) -> Iterator[Figure]:
    counts, simulated = measured.counts, measured.counts["simulated"]
    yield Figure("kernel launches", counts["kernel_launches"])
    yield Figure("graph launches, repeated", counts["graph_launches"])
    yield Figure("synchronizations, repeated", counts["synchronizations"])
    yield Figure("allocations, repeated", counts["allocations"])
    spills = sum(kernel.get("spill_bytes", 0) for kernel in measured.manifest["kernels"])
    yield Figure("spills", spills, "B")
    yield Figure("sector efficiency", float(simulated["sector_efficiency"]))
    yield Figure("bank conflict factor", float(simulated["bank_conflict_factor"]))
    arena = measured.memory["arena_bytes"] / measured.memory["peak_live_bytes"]
    yield Figure("arena over peak live bytes", arena)
    if name == "llama_decode":
        cache = sum(array.nbytes for array in measured.inputs.values() if array.ndim == 4)
        loaded = simulated["global_load_bytes"] / (2 * LLAMA_WEIGHTS + cache)
        yield Figure("loads over weights and cache", loaded)
    else:
        flops = simulated["tensor_core_flops"] + simulated["scalar_flops"]
        share = 100 * simulated["tensor_core_flops"] / flops
        yield Figure("arithmetic on tensor cores", share, "%")
    if name == "bert":
        blocks = [count for schedule, count in measured.launched() if schedule.startswith("matmul")]
        yield Figure("fewest blocks of a matmul", min(blocks))
    yield from kernel_figures(counts["profile"], measured.trace)


def arena_figures(model: Path, artifact: Path) -> Iterator[Figure]:
    graphc = Graphc()
    graphc.compile(model, artifact, *OPTIONS, "--emit-only")
    names = list(arrays(model.with_suffix(".inputs.npz")))
    memories = [
        graphc.inspect(artifact, "--memory", *shape_options(dict.fromkeys(names, (1, tokens))))
        for tokens in (512, 4096)
    ]
    shutil.rmtree(artifact)
    short, long = (memory["memory"] for memory in memories)
    arena = max(memory["arena_bytes"] / memory["peak_live_bytes"] for memory in (short, long))
    yield Figure("arena over peak live bytes", arena)
    yield Figure("arena, 4096 over 512 tokens", long["arena_bytes"] / short["arena_bytes"])


def layer_figures(folder: Path) -> Iterator[Figure]:
    """Quantized products beside their fp16 twins, with mma and with wgmma."""
    graphc, model, artifact = Graphc(), folder / "layer.onnx", folder / "artifact"
    for name, layer in real_sizes().items():
        onnx.save(layer.model, model)
        for built, simulated in [("sm_80", "sm_80"), ("sm_90a", "sm_90")]:
            graphc.compile(model, artifact, "--precision=fp16", "--arch", built, layer.fixed_shape)
            with mock.patch.dict(os.environ, GRAPHC_SIM_ARCH=simulated):
                counts = checked_counts(graphc, artifact, layer)
            row = f"{name} {built}"
            thousands = round(counts["instructions"] / 1000)
            yield Figure(f"{row} warp instructions", thousands, "k", remark=counts["schedules"])
            yield Figure(f"{row} bytes for each weight", counts["bytes"] / layer.weights)
    shutil.rmtree(artifact)


def gpu_counts(folder: Path) -> Iterator[Figure]:
    """real sizes, batch 1, fp16, from both exporters; needs PyTorch"""
    yield from layer_figures(folder)
    for name in MODELS:
        for route in ROUTES:
            model, artifact = exported(f"{name}.{route}").path, folder / "artifact"
            if name == "llama":
                figures = arena_figures(model, artifact)
            else:
                figures = model_figures(name, measure(model, artifact))
            for figure in figures:
                yield replace(figure, name=f"{model.name} {figure.name}")
    for figure in detector_figures(folder, OPTIONS):
        yield replace(figure, name=f"detector.onnx {figure.name}")
