"""Single quantized products of any size, with their right results: for tests, counts and timing."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from support.onnx_text import model_from
from support.tool import Array, Graphc, assert_close

TOLERANCE = 4e-3  # in fp16
# Columns repeat, so that large layers compress. No tile's width is a multiple of this.
PERIOD = 29


@dataclass(frozen=True)
class Layer:
    model: onnx.ModelProto
    inputs: dict[str, Array]
    expected: Array
    products: int
    weights: int
    weight_bytes: int  # with their scales and zero points

    @property
    def fixed_shape(self) -> str:
        """The option that compiles it for its own input."""
        return "--shape=x=" + "x".join(map(str, self.inputs["x"].shape))

    def check(self, outputs: Sequence[Array]) -> None:
        if self.expected.dtype == np.int32:
            np.testing.assert_array_equal(outputs[0], self.expected, strict=True)
        else:
            assert_close(outputs, [self.expected], TOLERANCE)


def checked_counts(graphc: Graphc, artifact: Path, layer: Layer) -> dict[str, Any]:
    """The simulator's, with `bytes`, warp `instructions` and the launches' `schedules`."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        run = graphc.run(artifact, layer.inputs, "--profile", "--trace", trace)
        events = json.loads(trace.read_text())["traceEvents"]
    layer.check(run.outputs)
    counts = dict(run.counts["simulated"])
    return counts | {
        "bytes": counts["global_load_bytes"] + counts["global_store_bytes"],
        "instructions": round(1000 * sum(each["dur"] for each in events if each["ph"] == "X")),
        "schedules": "; ".join(each["schedule"] for each in run.counts["profile"]),
    }


def _repeated(pattern: Array, columns: int) -> Array:
    return np.take(pattern, np.arange(columns) % PERIOD, 1)


def _matmul(nodes: str, x: Array, stored: dict[str, Array], expected: Array) -> Layer:
    """The number of rows is left open."""
    depth, columns = x.shape[1], expected.shape[1]
    model = model_from(nodes, {"x": x}, stored, dynamic={"x": ["rows", depth]})
    size = sum(array.nbytes for array in stored.values())
    return Layer(model, {"x": x}, expected, x.size * columns, depth * columns, size)


def halves(rows: int, columns: int, depth: int) -> Layer:
    """What the others are compared with."""
    random, data = np.random.default_rng(0), np.random.default_rng(1)
    x = data.standard_normal((rows, depth)).astype(np.float16)
    w = _repeated(random.standard_normal((depth, PERIOD)) / np.sqrt(depth), columns).astype(
        np.float16
    )
    return _matmul("y = MatMul (x, w)", x, {"w": w}, (x.astype(np.float32) @ w).astype(np.float16))


def integers(rows: int, columns: int, depth: int) -> Layer:
    random, data = np.random.default_rng(0), np.random.default_rng(1)
    x = data.integers(0, 256, (rows, depth), np.uint8)
    w = _repeated(random.integers(-128, 128, (depth, PERIOD), np.int8), columns)
    expected = ((x - 101.0) @ w.astype(np.float64)).astype(np.int32)
    return _matmul(
        "y = MatMulInteger (x, w, zero)", x, {"w": w, "zero": np.array(101, np.uint8)}, expected
    )


def integer_convolution(side: int, width: int) -> Layer:
    """3x3, channels last, as inside a network. The padding stands for the zero point."""
    random, data = np.random.default_rng(0), np.random.default_rng(1)
    x = data.integers(0, 256, (1, side, side, width), np.uint8)
    w = random.integers(-128, 128, (width, width, 3, 3), np.int8)
    nodes = """
        image = Transpose <perm = [0, 3, 1, 2]> (x)
        sums = ConvInteger <pads = [1, 1, 1, 1]> (image, w, zero)
        y = Transpose <perm = [0, 2, 3, 1]> (sums)"""
    model = model_from(nodes, {"x": x}, {"w": w, "zero": np.array(101, np.uint8)})
    padded = np.pad(x - 101.0, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.tensordot(windows, w.astype(np.float64), ((3, 4, 5), (1, 2, 3))).astype(np.int32)
    return Layer(model, {"x": x}, expected, side * side * w.size, w.size, w.nbytes)


def _nibbles(levels: Array) -> Array:
    levels = np.pad(levels, [(0, 0), (0, levels.shape[1] % 2)])
    return np.asarray(levels[:, 0::2] | levels[:, 1::2] << 4, np.uint8)


def four_bits(
    rows: int, columns: int, depth: int, block: int = 32, has_zeros: bool = False
) -> Layer:
    random, data = np.random.default_rng(0), np.random.default_rng(1)
    blocks = -(-depth // block)
    x = data.standard_normal((rows, depth)).astype(np.float16)
    levels = _repeated(random.integers(0, 16, (blocks * block, PERIOD)), columns).T
    scales = (random.uniform(0.1, 0.3, (columns, blocks)) / np.sqrt(depth)).astype(np.float16)
    zeros = random.integers(0, 16, scales.shape) if has_zeros else np.full(scales.shape, 8)
    stored = {"levels": _nibbles(levels).reshape(columns, blocks, -1), "scales": scales.ravel()}
    stored |= {"zeros": _nibbles(zeros).ravel()} if has_zeros else {}
    w = (levels - zeros.repeat(block, 1)).astype(np.float32) * scales.repeat(block, 1)
    sizes = f"K = {depth}, N = {columns}, bits = 4, block_size = {block}"
    nodes = f"y = com.microsoft.MatMulNBits <{sizes}> (x, {', '.join(stored)})"
    return _matmul(nodes, x, stored, (x @ w[:, :depth].T).astype(np.float16))


def byte_floats(rows: int, columns: int, depth: int, rounds_rows: bool = False) -> Layer:
    """e4m3 weights. With `rounds_rows` the rows become e4m3 too, and are then exact."""
    random, data = np.random.default_rng(0), np.random.default_rng(1)
    x = data.standard_normal((rows, depth)).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    codes = _repeated(50 * random.standard_normal((depth, PERIOD)), columns).astype(
        ml_dtypes.float8_e4m3fn
    )
    scale = np.array(0.02 / np.sqrt(depth), np.float32)
    stored = {"codes": codes, "scale": scale}
    nodes = "w = DequantizeLinear (codes, scale) y = MatMul (x, w)"
    if rounds_rows:
        stored |= {"step": np.array(0.125, np.float32), "zero": np.zeros((), codes.dtype)}
        nodes = """
            q = QuantizeLinear (x, step, zero)
            rounded = DequantizeLinear (q, step, zero)
            w = DequantizeLinear (codes, scale)
            y = MatMul (rounded, w)"""
    return _matmul(nodes, x, stored, x @ (codes.astype(np.float32) * scale))


def real_sizes() -> dict[str, Layer]:
    return {
        "fp16_1_row": halves(1, 2048, 2048),
        "int4_1_row": four_bits(1, 2048, 2048),
        "int4_16_rows": four_bits(16, 2048, 2048),
        "fp8_1_row": byte_floats(1, 2048, 2048),
        "fp16_512_rows": halves(512, 2048, 2048),
        "int4_512_rows": four_bits(512, 2048, 2048),
        "int8_512_rows": integers(512, 2048, 2048),
        "fp8_512_rows": byte_floats(512, 2048, 2048, rounds_rows=True),
        "int8_convolution": integer_convolution(28, 128),
    }
