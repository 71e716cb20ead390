"""The host's kernels for integer products, narrow weights and narrow elements, at each level."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed, uniform


def build(graphc, tmp_path, cpu, *model, **options):
    onnx.save(model_from(*model, **options), tmp_path / "model.onnx")
    return graphc.compile(
        tmp_path / "model.onnx", tmp_path / "out", "--target", "cpu", "--cpu", cpu
    )


def schedules(artifact):
    kernels = json.loads((artifact / "manifest.json").read_text())["kernels"]
    return {variant["schedule"] for kernel in kernels for variant in kernel["variants"]}


def run(graphc, artifact, inputs):
    outputs = graphc.run(artifact, inputs, "--threads", 1).outputs
    shared = graphc.run(artifact, inputs, "--threads", 3).outputs
    for alone, together in zip(outputs, shared, strict=True):
        np.testing.assert_array_equal(alone, together)
    return outputs


def levels(spread, *shape):
    return np.clip(np.rint(normal(*shape) * spread), -128, 127).astype(np.int8)


def activations(*shape):
    """Every second row is at the top of the range, where a sum that can saturate does."""
    x = uniform(0, 256, *shape, dtype=np.uint8)
    x.reshape(-1, shape[-1])[::2] = 255
    return x


def levels_at_the_limits(depth):
    """Each panel has one column whose chains of some length just fit in 16 bits, or just do not."""
    columns = [
        np.resize(np.r_[[sign * level] * (length - 1), sign * (level + excess)], depth)
        for length, level in ((2, 64), (8, 32), (16, 16))
        for sign in (1, -1)
        for excess in (0, 1)
    ]
    weight = np.zeros((depth, 16 * len(columns)), np.int8)
    weight[:, 3::16] = np.stack(columns, axis=1)
    return weight


def test_integer_products_are_exact(graphc, tmp_path, cpu):
    reseed()
    depth = 203
    spreads = [levels(spread, depth, 16) for spread in (10, 20, 40, 1000)]
    w = np.hstack([*spreads, levels_at_the_limits(depth), levels(30, depth, 3)])
    weights = {"w": w, "deep": levels(30, 8403, 19)}
    nodes = "a = MatMulInteger(x, w)  b = MatMulInteger(long, deep)  c = MatMulInteger(x, other)"

    def inputs(rows):
        return {"x": activations(rows, depth), "long": activations(rows, 8403), "other": w[:, :70]}

    dynamic = {"x": ["rows", depth], "long": ["rows", 8403]}
    artifact = build(graphc, tmp_path, cpu, nodes, inputs(1), weights, "a, b, c", dynamic=dynamic)
    assert {"integer matmul, packed weights", "integer matmul"} <= schedules(artifact)
    for rows in (1, 3, 5, 279):
        given = inputs(rows)
        x, long = given["x"].astype(np.float64), given["long"].astype(np.float64)
        wanted = [x @ w, long @ weights["deep"], x @ given["other"]]
        for got, exact in zip(run(graphc, artifact, given), wanted, strict=True):
            np.testing.assert_array_equal(got, exact)


@pytest.mark.parametrize(
    ("channels", "side"), [(3, 3), (48, 3), (16, 2)], ids=["copied", "in place", "short runs"]
)
def test_integer_convolutions_are_exact(graphc, tmp_path, cpu, channels, side):
    reseed()
    spreads = np.repeat([18, 25, 300], [16, 16, 5]).reshape(-1, 1, 1, 1)
    x, w = activations(2, 9, 11, channels), levels(spreads, 37, channels, side, side)
    nodes = """t = Transpose<perm = [0, 3, 1, 2]>(x)
        y = ConvInteger<pads = [1, 1, 1, 1]>(t, w, zero)"""
    artifact = build(
        graphc, tmp_path, cpu, nodes, {"x": x}, {"w": w, "zero": np.array(7, np.uint8)}
    )
    padded = np.pad(x.astype(np.int64) - 7, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
    (y,) = run(graphc, artifact, {"x": x})
    np.testing.assert_array_equal(y, np.einsum("nhwcij,ocij->nohw", windows, w))


def packed(fields, bits):
    each = 8 // bits
    fields = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % each)])
    grouped = fields.reshape(*fields.shape[:-1], -1, each) << (bits * np.arange(each))
    return grouped.sum(axis=-1).astype(np.uint8)


class Products:
    """Products of one input by weights of several encodings, and those weights' values."""

    def __init__(self, depth, columns):
        self.depth, self.columns = depth, columns
        self.nodes, self.weights, self.values = [], {}, []

    def add(self, nodes, value, **weights):
        """Names that end in # get the product's number."""
        number = str(len(self.values))
        self.nodes.append(nodes.replace("#", number))
        self.weights |= {name + number: array for name, array in weights.items()}
        self.values.append(value.astype(np.float64))

    def add_n_bits(self, bits, block, has_zeros, accuracy_level=0):
        blocks = -(-self.depth // block)
        fields = uniform(0, 1 << bits, self.columns, blocks, block, dtype=np.uint8)
        fields[1] = (1 << bits) - 1
        zeros = uniform(0, 1 << bits, self.columns, blocks, dtype=np.uint8)
        scales = normal(self.columns, blocks)
        weights = {"w": packed(fields, bits), "s": scales}
        if has_zeros:
            weights["z"] = packed(zeros, bits)
        centred = fields - (zeros[..., None].astype(int) if has_zeros else 2.0 ** (bits - 1))
        value = (centred * scales[..., None]).reshape(self.columns, -1)[:, : self.depth].T
        sizes = f"K = {self.depth}, N = {self.columns}, bits = {bits}, block_size = {block}"
        operands = ", ".join(f"{name}#" for name in weights)
        call = f"MatMulNBits<{sizes}, accuracy_level = {accuracy_level}>(x, {operands})"
        self.add(f"y# = com.microsoft.{call}", value, **weights)

    def add_dequantized(self, codes):
        scales = normal(self.columns)
        nodes = "d# = DequantizeLinear(w#, s#)  y# = MatMul(x, d#)"
        self.add(nodes, codes.astype(np.float64) * scales, w=codes, s=scales)

    def add_cast(self, dtype):
        w = normal(self.depth, self.columns).astype(dtype)
        self.add("d# = Cast<to = 1>(w#)  y# = MatMul(x, d#)", w, w=w)

    def build(self, graphc, tmp_path, cpu):
        outputs = ", ".join(f"y{number}" for number in range(len(self.values)))
        model = "  ".join(self.nodes), {"x": normal(1, self.depth)}, self.weights, outputs
        return build(graphc, tmp_path, cpu, *model, dynamic={"x": ["rows", self.depth]})

    def check(self, outputs, x):
        for number, (got, value) in enumerate(zip(outputs, self.values, strict=True)):
            bound = 3e-6 * (np.abs(x) @ np.abs(value))
            assert (np.abs(got - x @ value) <= bound).all(), self.nodes[number]


def every_finite(dtype, *shape):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    return np.resize(codes[np.isfinite(codes.astype(np.float32))], shape)


def test_narrow_weights_widen_exactly(graphc, tmp_path, cpu):
    reseed()
    products = Products(depth=1099, columns=83)
    for bits, block, has_zeros in ((4, 32, False), (4, 16, True), (2, 64, True), (8, 128, True)):
        products.add_n_bits(bits, block, has_zeros)
    products.add_dequantized(levels(60, 1099, 83))
    products.add_dequantized(every_finite(ml_dtypes.float8_e4m3fn, 1099, 83))
    products.add_dequantized(every_finite(ml_dtypes.float8_e5m2, 1099, 83))
    products.add_cast(np.float16)
    products.add_cast(ml_dtypes.bfloat16)
    artifact = products.build(graphc, tmp_path, cpu)
    assert "matmul" not in schedules(artifact)
    for rows, size in ((1, 1), (1, 1e29), (2, 1e-29), (3, 1), (4, 1), (40, 1)):
        x = normal(rows, 1099) * np.float32(size)
        products.check(run(graphc, artifact, {"x": x}), x)
    # In the columns whose weight for it is zero, a spike must not drown its neighbours.
    for spike in (100, 1e7):
        x = normal(1, 1099)
        x[0, 40] = spike
        products.check(run(graphc, artifact, {"x": x}), x)


def rounded_in_blocks(x):
    blocks = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
    peaks = np.abs(blocks).max(axis=-1, keepdims=True)
    steps = np.rint(blocks * (np.float32(127) / np.maximum(peaks, np.float32(1e-30))))
    return (steps * (peaks / np.float32(127))).reshape(len(x), -1)[:, : x.shape[1]]


def test_activations_are_rounded_where_the_model_allows(graphc, tmp_path, cpu):
    reseed()
    products = Products(depth=203, columns=150)
    for bits, block, has_zeros in ((4, 32, False), (4, 128, True), (8, 32, False)):
        products.add_n_bits(bits, block, has_zeros, accuracy_level=4)
    artifact = products.build(graphc, tmp_path, cpu)
    assert "matmul of 8-bit blocks, packed weights" in schedules(artifact)
    for rows in (1, 5, 207):
        x = normal(rows, 203)
        x[0, :32], x[0, 32:64], x[0, 64:96] = 3, -3, 0
        products.check(run(graphc, artifact, {"x": x}), rounded_in_blocks(x))
    x[2, 100], x[3, 202] = np.nan, np.inf
    for y in run(graphc, artifact, {"x": x}):
        assert not np.isfinite(y[2:4]).any() and np.isfinite(y[4:]).all()


@pytest.mark.parametrize("depth", [300, 9001])
def test_a_row_alone_equals_itself_among_many(graphc, tmp_path, cpu, depth):
    reseed()
    products = Products(depth, columns=150)
    products.add_cast(np.float32)
    products.add_cast(np.float16)
    artifact = products.build(graphc, tmp_path, cpu)
    x = normal(20, depth)
    many = run(graphc, artifact, {"x": x})
    products.check(many, x)
    for rows in (1, 4):
        for few, among in zip(run(graphc, artifact, {"x": x[:rows]}), many, strict=True):
            np.testing.assert_array_equal(few, among[:rows])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_narrow_integers_wrap_in_vectors(graphc, tmp_path, cpu, dtype):
    reseed()
    limits = np.iinfo(dtype)
    x, y = (uniform(limits.min, limits.max + 1, 4, 4100, dtype=dtype) for _ in range(2))
    x[0, :2], y[0, :2] = limits.min, (limits.min, limits.max)
    real = uniform(-500, 500, 4, 4100)
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = f"""p = Mul(x, y)  s = Sub(p, y)  a = Max(s, x)  n = BitwiseNot(x)  b = Cast<to = 1>(n)
        whole = Cast<to = {to}>(real)  c = Min(whole, y)
        d = ReduceMax(s, first)  e = ReduceMin(p, last)"""
    inputs, axes = {"x": x, "y": y, "real": real}, {"first": np.array([0]), "last": np.array([1])}
    artifact = build(graphc, tmp_path, cpu, nodes, inputs, axes, "a, b, c, d, e")
    wanted = [
        np.maximum(x * y - y, x),
        (~x).astype(np.float32),
        np.minimum(real.astype(np.int64).astype(dtype), y),
        (x * y - y).max(axis=0, keepdims=True),
        (x * y).min(axis=1, keepdims=True),
    ]
    for got, exact in zip(run(graphc, artifact, inputs), wanted, strict=True):
        np.testing.assert_array_equal(got, exact, strict=True)


@pytest.mark.parametrize(("dtype", "to"), [(np.float16, 10), (ml_dtypes.bfloat16, 16)])
def test_16_bit_floats_round_in_vectors(graphc, tmp_path, cpu, dtype, to):
    ties = np.arange(0, 1 << 32, 1 << 12, dtype=np.uint64)[::7]
    x = np.concatenate([ties, ties + 1]).astype(np.uint32).view(np.float32)
    nodes = f"""h = Cast<to = {to}>(x)  a = Cast<to = 1>(h)
        n = Neg(x)  g = Cast<to = {to}>(n)  r = Slice(g, last, far, first, last)
        w = Cast<to = 1>(r)  b = CumSum(w, one)"""
    x = x.reshape(-1, 1)
    indices = {"last": np.array([-1]), "far": np.array([-(1 << 40)]), "first": np.array([0])}
    artifact = build(graphc, tmp_path, cpu, nodes, {"x": x}, indices | {"one": np.array(1)}, "a, b")
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = x.astype(dtype).astype(np.float32)
    a, b = run(graphc, artifact, {"x": x})
    np.testing.assert_array_equal(a, wanted)
    np.testing.assert_array_equal(b, -wanted[::-1])
