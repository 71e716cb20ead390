"""One row through layers whose weights do not fit in the cache, as when text is generated."""

import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from bench.measure import Figure
from support.onnx_text import model_from, normal
from support.tool import Array, Graphc, assert_close, reference_outputs

THREADS = 2
ROUNDS = 5
WEIGHT_BYTES = 256 << 20
# The depth and columns of the queries, the output and two MLP products of a Llama 3.2 1B layer.
LAYER = ((2048, 2048), (2048, 2048), (2048, 8192), (8192, 2048))
BLOCK = 32

_random = np.random.default_rng(0)

# From a number i, a depth and columns to the nodes that make x{i + 1} of x{i}, and their weights.
Product = Callable[[int, int, int], tuple[str, dict[str, Array]]]


def levels(*shape: int) -> Array:
    return _random.integers(-127, 128, shape, np.int8)


def floats(i: int, depth: int, columns: int) -> tuple[str, dict[str, Array]]:
    weight = levels(depth, columns) * np.float32(1 / (73 * depth**0.5))
    return f"x{i + 1} = MatMul(x{i}, w{i})", {f"w{i}": weight}


def int8_weights(i: int, depth: int, columns: int) -> tuple[str, dict[str, Array]]:
    nodes = f"d{i} = DequantizeLinear(w{i}, s{i})  x{i + 1} = MatMul(x{i}, d{i})"
    scales = np.full(columns, 1 / (73 * depth**0.5), np.float32)
    return nodes, {f"w{i}": levels(depth, columns), f"s{i}": scales}


def int8_dynamic(i: int, depth: int, columns: int) -> tuple[str, dict[str, Array]]:
    # ONNX Runtime's sums saturate with levels of the full range.
    scale = np.array(1 / (37 * depth**0.5), np.float32)
    nodes = f"x{i + 1} = com.microsoft.DynamicQuantizeMatMul(x{i}, w{i}, s{i})"
    return nodes, {f"w{i}": levels(depth, columns) // 2, f"s{i}": scale}


def int4(accuracy_level: int) -> Product:
    def product(i: int, depth: int, columns: int) -> tuple[str, dict[str, Array]]:
        sizes = f"K = {depth}, N = {columns}, block_size = {BLOCK}"
        nodes = (
            f"x{i + 1} = com.microsoft.MatMulNBits<{sizes}, accuracy_level = {accuracy_level}>"
            f"(x{i}, w{i}, s{i})"
        )
        codes = levels(columns, depth // BLOCK, BLOCK // 2).view(np.uint8)
        scales = normal(columns, depth // BLOCK) / np.float32(4.6 * depth**0.5)
        return nodes, {f"w{i}": codes, f"s{i}": scales}

    return product


@dataclass(frozen=True)
class Encoding:
    product: Product
    bits: int  # for each weight, scales included
    tolerance: float
    options: tuple[str, ...] = ()


ENCODINGS = {
    "fp32": Encoding(floats, 32, 1e-4),
    "fp16": Encoding(floats, 16, 1e-2, ("--precision", "fp16")),
    "bf16": Encoding(floats, 16, 5e-2, ("--precision", "bf16")),
    "int8 weights": Encoding(int8_weights, 8, 1e-4),
    "int8, dynamic": Encoding(int8_dynamic, 8, 1e-1),
    "int4, 8-bit activations": Encoding(int4(4), 5, 1e-1),
    "int4, fp32 activations": Encoding(int4(0), 5, 1e-4),
}


def write_model(encoding: Encoding, x: Array, path: Path) -> None:
    layer_bytes = sum(depth * columns for depth, columns in LAYER) * encoding.bits // 8
    shapes = LAYER * round(WEIGHT_BYTES / layer_bytes)
    products = [encoding.product(i, *shape) for i, shape in enumerate(shapes)]
    nodes = "  ".join(text for text, _ in products)
    weights = {name: array for _, arrays in products for name, array in arrays.items()}
    onnx.save(model_from(nodes, {"x0": x}, weights, outputs=f"x{len(shapes)}"), path)


def measure(name: str, encoding: Encoding, folder: Path) -> Figure:
    graphc, model = Graphc(), folder / "model.onnx"
    inputs = {"x0": normal(1, LAYER[0][0])}
    write_model(encoding, inputs["x0"], model)
    artifact = graphc.compile(model, folder / "artifact", "--target", "cpu", *encoding.options)
    outputs = graphc.run(artifact, inputs).outputs
    assert_close(outputs, reference_outputs(model, inputs), encoding.tolerance)
    gigabytes = (artifact / "weights.safetensors").stat().st_size / 1e9
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
    rates, limits = [], []
    for _ in range(ROUNDS):
        limits.append(float(subprocess.check_output([folder / "bandwidth"], env=environment)))
        run = graphc.run(artifact, inputs, "--threads", THREADS, "--repeat", 10)
        rates.append(1000 * gigabytes / run.counts["latency_ms"])
    share = median(100 * rate / limit for rate, limit in zip(rates, limits, strict=True))
    remark = f"{median(rates):.1f} of {median(limits):.1f} GB/s"
    return Figure(name, round(share), "%", remark)


def bandwidth(folder: Path) -> Iterator[Figure]:
    """the share of the memory's bandwidth at which one row reads its weights: two threads"""
    source = Path(__file__).with_name("bandwidth.cpp")
    flags = ["-O2", "-march=native", "-fopenmp"]
    subprocess.run(["c++", *flags, source, "-o", folder / "bandwidth"], check=True)
    for name, encoding in ENCODINGS.items():
        yield measure(name, encoding, folder)
