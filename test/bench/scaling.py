"""How the compiler's cost grows with a graph's size and a model's depth."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from bench.measure import Cost, Figure, Meter, duration
from support import models
from support.tool import assert_close, reference_outputs

# Short commands are repeated and the quickest counts, since noise only ever adds time.
REPEATS = 5


def quickest(meter: Meter, *arguments: object) -> Cost:
    costs = []
    for _ in range(REPEATS):
        start = time.perf_counter()  # GNU time rounds down to 10 ms, too coarse for a ratio
        meter.graphc(*arguments)
        seconds = time.perf_counter() - start
        costs.append(replace(meter.last(), seconds=seconds))
    return min(costs, key=lambda cost: cost.seconds)


def partition(folder: Path) -> Iterator[Figure]:
    """`inspect --partitions --json` on synthetic graphs"""
    meter = Meter(folder)
    model, artifact = folder / "graph.onnx", folder / "artifact"
    on_host = ["--host-ops", models.HOST_OPERATOR]
    for name, make in (("tangle", models.tangled_graph), ("chain", models.deep_chain)):
        # The large graphs have too many kernels to build, so a small one vouches for their kind.
        onnx.save(make(200), model)
        inputs = {"x": np.random.default_rng(0).standard_normal((4, 32), np.float32)}
        run = meter.graphc.run(meter.graphc.compile(model, artifact, *on_host), inputs)
        assert_close(run.outputs, reference_outputs(model, inputs), 1e-4)

        costs = []
        for nodes in (10_000, 100_000):
            onnx.save(make(nodes), model)
            costs.append(quickest(meter, "inspect", model, "--partitions", "--json", *on_host))
        small, large = costs
        yield duration(f"{name}, 100,000 nodes", large)
        yield Figure(f"{name}, peak memory", round(large.megabytes), "MB")
        growth = large.seconds / small.seconds
        yield Figure(f"{name}, time over that of 10,000 nodes", growth, "x")
        meter.graphc.compile(model, artifact, "--emit-only", *on_host)
        yield duration(f"{name}, every pass (compile --emit-only)", meter.last())


def depth(folder: Path) -> Iterator[Figure]:
    """a flat Llama-style decoder, 64 layers against 8"""
    meter = Meter(folder)
    inputs = {"tokens": np.random.default_rng(0).integers(0, 96, (2, 9))}
    costs, reports, source_bytes = [], [], []
    for layers in (8, 64):
        model, artifact = folder / f"llama{layers}.onnx", folder / f"llama{layers}"
        onnx.save(models.llama(layers), model)
        costs.append(quickest(meter, "compile", model, "-o", artifact, "--no-cache"))
        run = meter.graphc.run(artifact, inputs)
        assert_close(run.outputs, reference_outputs(model, inputs), 1e-4)
        reports.append(meter.graphc.inspect(artifact))
        source_bytes.append(sum(path.stat().st_size for path in artifact.glob("kernels/*.cu")))

    shallow, deep = (len(report["kernels"]) for report in reports)
    yield Figure("distinct kernels", deep, remark=f"{shallow} at 8 layers")
    growth = 100 * (source_bytes[1] / source_bytes[0] - 1)
    yield Figure("growth of the CUDA source", growth, "%")
    yield duration("cold compile", costs[1])
    yield Figure("time over that of 8 layers", costs[1].seconds / costs[0].seconds, "x")
    subgraphs = reports[1]["subgraphs"] or [{"nodes": 0, "calls": 0}]
    layer = max(subgraphs, key=lambda subgraph: subgraph["nodes"] * subgraph["calls"])
    yield Figure(
        "calls of the largest subgraph",
        layer["calls"],
        remark=f"{layer['nodes']} nodes",
    )
