"""Float products by weights of every encoding are right, merge, and store each weight once."""

import ml_dtypes
import numpy as np
import pytest
from numpy import float16, float32, int8, uint8

from support.bundle import Bundle
from support.onnx_text import ints, normal, reseed, uniform

both_targets = pytest.mark.parametrize("target", ["cuda", "cpu"])

DEPTH, COLUMNS = 96, 48
FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def levels(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return uniform(0, 1 + limits.max - limits.min, *shape, dtype=int) + limits.min


def in_blocks(dtype, has_zeros, block=32, suffix=""):
    """The nodes that make `e`, their weights, and the value of `e`."""
    blocks = -(-DEPTH // block)
    w, s = levels(dtype, DEPTH, COLUMNS), uniform(0.01, 0.02, blocks, COLUMNS)
    z = levels(dtype, blocks, COLUMNS) * has_zeros
    weights = {f"w{suffix}": w.astype(dtype), f"s{suffix}": s}
    weights |= {f"z{suffix}": z.astype(dtype)} if has_zeros else {}
    nodes = (
        f"e{suffix} = DequantizeLinear <axis = 0, block_size = {block}> ({', '.join(weights)})\n"
    )
    return nodes, weights, (w - z.repeat(block, 0)[:DEPTH]) * s.repeat(block, 0)[:DEPTH]


def by_column(w, suffix=""):
    s = uniform(0.01, 0.02, COLUMNS)
    nodes = f"e{suffix} = DequantizeLinear <axis = 1> (w{suffix}, s{suffix})\n"
    return nodes, {f"w{suffix}": w, f"s{suffix}": s}, w.astype(float) * s


def halves(suffix=""):
    w = normal(DEPTH, COLUMNS, dtype=float16)
    return f"e{suffix} = Cast <to = 1> (w{suffix})\n", {f"w{suffix}": w}, w.astype(float)


ENCODINGS = {
    "i4": lambda suffix: in_blocks(ml_dtypes.int4, False, suffix=suffix),
    "u4_with_zeros": lambda suffix: in_blocks(ml_dtypes.uint4, True, suffix=suffix),
    "i8": lambda suffix: by_column(levels(int8, DEPTH, COLUMNS).astype(int8), suffix),
    "fp8": lambda suffix: by_column(normal(DEPTH, COLUMNS, dtype=ml_dtypes.float8_e4m3fn), suffix),
    "f16": halves,
}


@both_targets
def test_every_encoding(graphc, tmp_path, target):
    reseed()
    weights = {name: make("") for name, make in ENCODINGS.items()}
    weights["i4_with_zeros"] = in_blocks(ml_dtypes.int4, True, block=64)
    weights["i2"] = in_blocks(ml_dtypes.int2, False, block=16)
    weights["u8_with_zeros"] = in_blocks(uint8, True, block=DEPTH)
    weights["short_blocks"] = in_blocks(int8, True, block=4)
    cases = Bundle()
    for name, (nodes, stored, weight) in weights.items():
        x = normal(3, DEPTH)
        cases.add(name, nodes + "y = MatMul (x, e)", {"x": x}, stored, (x @ weight).astype(float32))

    for bits, zeros in (
        (4, uniform(0, 256, 40, 2, dtype=uint8)),
        (4, uniform(0, 15, 40, 3)),
        (8, None),
    ):
        stored = {"w": uniform(0, 256, 40, 3, 4 * bits, dtype=uint8), "s": normal(40, 3)}
        stored |= {} if zeros is None else {"z": zeros}
        sizes = f"K = 96, N = 40, bits = {bits}, block_size = 32"
        nodes = f"y = com.microsoft.MatMulNBits <{sizes}> (x, {', '.join(stored)})"
        cases.add(f"n_bits_{len(cases.expected)}", nodes, {"x": normal(2, 96)}, stored)

    stored = {"w": uniform(-128, 128, 16, 8, 3, 3, dtype=int8), "s": uniform(0.01, 0.02, 16)}
    nodes = "e = DequantizeLinear <axis = 0> (w, s)  y = Conv <pads = [1, 1, 1, 1]> (x, e)"
    cases.add("convolution", nodes, {"x": normal(1, 8, 5, 5)}, stored)
    stored = {"w": uniform(0, 256, 3, 32, 16, dtype=uint8), "s": uniform(0.01, 0.02, 3, 2, 16)}
    nodes = "e = DequantizeLinear <axis = 1, block_size = 16> (w, s)  y = MatMul (x, e)"
    cases.add("stack", nodes, {"x": normal(3, 2, 32)}, stored)
    cases.check(graphc, tmp_path, target, 1e-5)


@both_targets
def test_every_code_of_the_small_floats(graphc, tmp_path, target):
    cases = Bundle()
    for name in FLOATS:
        dtype = getattr(ml_dtypes, name)
        codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=uint8)
        table = np.stack([codes, codes[::-1]]).view(dtype)
        nodes = "e = Cast <to = 1> (w)  y = Gather (e, x)"
        cases.add(name, nodes, {"x": ints(1, 0)}, {"w": table}, table[::-1].astype(float32))
    for name, code in (("float8_e4m3fn", 17), ("float8_e5m2", 19)):
        dtype = getattr(ml_dtypes, name)
        exact = np.arange(256, dtype=uint8).view(dtype).astype(float32)
        x = np.concatenate([exact, exact * float32(1.0625), exact * float32(0.53)])
        nodes = f"q = Cast <to = {code}, saturate = 0> (x)  y = Cast <to = 1> (q)"
        cases.add(f"to_{name}", nodes, {"x": x}, {}, x.astype(dtype).astype(float32))
    cases.check(graphc, tmp_path, target)


@both_targets
def test_pairs_of_8_bit_floats(graphc, tmp_path, target):
    reseed()
    fp8, cases = ml_dtypes.float8_e4m3fn, Bundle()
    nodes, stored, weight = ENCODINGS["fp8"]("")
    nodes += "q = QuantizeLinear (x, xs, xz)  d = DequantizeLinear (q, xs, xz)  y = MatMul (d, e)"
    x = normal(20, DEPTH)
    expected = ((x * 4).astype(fp8).astype(float) / 4 @ weight).astype(float32)
    stored |= {"xs": np.array(0.25, float32), "xz": np.array(0, fp8)}
    cases.add("matmul", nodes, {"x": x}, stored, expected)
    kernels = graphc.inspect(cases.check(graphc, tmp_path, target, 1e-3))["kernels"]
    operands, _, why = kernels[-1]["encoding"].partition("; ")
    assert operands == "e4m3fn x e4m3fn"
    assert bool(why) == (target == "cpu")


@both_targets
def test_siblings_and_gates_merge(graphc, tmp_path, target):
    reseed()
    cases = Bundle()
    for name, make in ENCODINGS.items():
        x, made = normal(2, DEPTH), [make(suffix) for suffix in "abcd"]
        nodes = "".join(part[0] for part in made)
        nodes += "".join(f"p{suffix} = MatMul (x, e{suffix})\n" for suffix in "abcd")
        nodes += "t = Tanh (pa)  g = Mul (t, pb)  y = Concat <axis = 0> (g, pc, pd)"
        a, b, c, d = (x @ part[2] for part in made)
        stored = {key: array for part in made for key, array in part[1].items()}
        expected = np.concatenate([np.tanh(a) * b, c, d]).astype(float32)
        cases.add(name, nodes, {"x": x}, stored, expected)
    plan = graphc.inspect(cases.check(graphc, tmp_path, target, 1e-5))
    assert sum(kernel["launches"] for kernel in plan["kernels"] if kernel["encoding"]) == 2 * 5
    assert plan["memory"]["weights_bytes"] < 1.4 * 4 * DEPTH * COLUMNS * (0.5 + 0.5 + 1 + 1 + 2)


@both_targets
@pytest.mark.parametrize("bits", [4, 8])
def test_a_tied_table_is_stored_once(graphc, tmp_path, target, bits):
    reseed()
    words, width = 208, 128
    stored = {"w": uniform(0, 256, words, 1, width * bits // 8, dtype=uint8)}
    stored |= {"s": normal(words, 1), "rows": ints(words, -1)}
    nodes = f"""table = Reshape (w, rows)
        e = com.microsoft.GatherBlockQuantized <bits = {bits}, block_size = 128> (table, x, s)
        y = com.microsoft.MatMulNBits <K = 128, N = 208, bits = {bits}, block_size = 128>
            (e, w, s)"""
    case = Bundle()
    case.add("tied", nodes, {"x": ints(0, words - 1, 17)}, stored)
    plan = graphc.inspect(case.check(graphc, tmp_path, target, 1e-5))
    assert plan["memory"]["weights_bytes"] < 1.2 * stored["w"].nbytes
