"""Compile time, simulator time and simulated counts for full-size models. None is a GPU time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from bench import subjects
from bench.measure import Figure, Meter, duration
from support import models
from support.tool import Inputs, assert_close, reference_outputs

TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}


def measure(model: Path, inputs: Inputs, folder: Path) -> Iterator[Figure]:
    meter = Meter(folder)
    expected = reference_outputs(model, inputs)
    for precision, tolerance in TOLERANCES.items():
        artifact = folder / precision
        options = ["--precision", precision, "--arch", "sm_80,sm_90", "--no-cache"]
        meter.graphc.compile(model, artifact, *options)
        yield duration(f"{precision} cold compile, two architectures", meter.last())
        run = meter.graphc.run(artifact, inputs)
        assert_close(run.outputs, expected, tolerance)
        yield duration(f"{precision} run on the simulator", meter.last())

        kernels = meter.graphc.inspect(artifact, "--kernels")["kernels"]
        counts = run.counts["simulated"]
        yield Figure(f"{precision} distinct kernels", len(kernels))
        yield Figure(f"{precision} launches", run.counts["kernel_launches"])
        yield Figure(f"{precision} spills", sum(kernel["spill_bytes"] for kernel in kernels), "B")
        yield Figure(f"{precision} sector efficiency", float(counts["sector_efficiency"]))
        yield Figure(f"{precision} bank conflict factor", float(counts["bank_conflict_factor"]))
        if precision == "fp16":
            total = counts["tensor_core_flops"] + counts["scalar_flops"]
            share = 100 * counts["tensor_core_flops"] / total
            yield Figure("fp16 arithmetic on tensor cores", share, "%")


def minilm(folder: Path) -> Iterator[Figure]:
    """the pretrained all-MiniLM-L6-v2, 128 tokens"""
    subject = subjects.minilm()
    return measure(subject.path, subject.inputs, folder)


def resnet(folder: Path) -> Iterator[Figure]:
    """ResNet-50 with random weights, one image of 224 pixels"""
    model = folder / "resnet.onnx"
    onnx.save(models.resnet(), model)
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return measure(model, {"image": image}, folder)
