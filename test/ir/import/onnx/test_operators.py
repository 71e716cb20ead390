"""Default-domain operators, in the forms that ONNX's own tests leave out."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.onnx_text import ints, normal, uniform

IMAGE = {"x": ["n", 4, "h", "w"]}


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 2, 1], output_padding = [1, 2]",
        "strides = [3, 2], dilations = [2, 3], group = 2",
        "dilations = [2, 1], pads = [3, 0, 1, 1]",
        "strides = [4, 4], group = 4",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
        'strides = [2, 1], auto_pad = "SAME_LOWER"',
    ],
)
def test_conv_transpose(matches_runtime, attributes):
    groups = int(attributes.partition("group = ")[2] or 1)
    matches_runtime(
        f"y = ConvTranspose <{attributes}> (x, w, b)",
        {"x": normal(2, 4, 5, 3)},
        {"w": normal(4, 3, 3, 2), "b": normal(3 * groups)},
        dynamic=IMAGE,
        more=[{"x": normal(1, 4, 2, 6)}],
    )


@pytest.mark.parametrize(
    "node",
    [
        'y = Conv <strides = [2, 3], auto_pad = "SAME_LOWER", group = 2> (x, w)',
        'y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)',
        "y = AveragePool <kernel_shape = [3, 2], strides = [2, 3], pads = [1, 1, 1, 0],"
        " ceil_mode = 1, dilations = [1, 2]> (x)",
        "v, y = MaxPool <kernel_shape = [2, 3], pads = [1, 1, 0, 1], storage_order = 1> (x)",
        "y = LRN <size = 3, alpha = 0.5> (x)",
        "y = GlobalLpPool <p = 3> (x)",
        "v, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) s = Shape (x)"
        " y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (v, i, s)",
    ],
)
def test_windows_over_dynamic_images(matches_runtime, node):
    first, second = ({"x": normal(*shape)} for shape in [(2, 4, 7, 6), (1, 4, 4, 9)])
    matches_runtime(node, first, {"w": normal(6, 2, 3, 2)}, opset=19, dynamic=IMAGE, more=[second])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
)
def test_resize_by_constant_scales(matches_runtime, mode, coordinates):
    matches_runtime(
        f'y = Resize <mode = "{mode}", coordinate_transformation_mode = "{coordinates}"> (x, , s)',
        {"x": normal(1, 4, 5, 10)},
        {"s": floats(1, 1, 2, 0.7)},
        dynamic=IMAGE,
        more=[{"x": normal(2, 4, 3, 9)}],
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_at_opset_10(matches_runtime, mode):
    inputs = {"x": normal(1, 2, 5, 10), "s": floats(1, 1, 1.5, 0.6)}
    matches_runtime(f'y = Resize <mode = "{mode}"> (x, s)', inputs, opset=10)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...i,...j->...ji", [(2, 1, 3), (1, 4, 5)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("ab,ab->", [(3, 1), (3, 4)]),
    ],
)
def test_einsum(matches_runtime, equation, shapes):
    inputs = {f"x{i}": normal(*shape) for i, shape in enumerate(shapes)}
    matches_runtime(f'y = Einsum <equation = "{equation}"> ({", ".join(inputs)})', inputs)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        (
            "RNN",
            1,
            ', activations = ["LeakyRelu", "Tanh"], activation_alpha = [0.3, 0.0],'
            " activation_beta = [0.0, 0.0]",
        ),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("LSTM", 4, ", clip = 0.8"),
        ("LSTM", 4, ", input_forget = 1"),
    ],
)
def test_bidirectional_layers_with_ragged_lengths(matches_runtime, op, gates, attributes):
    outputs, extra = ("y, h, c", ", c0, p") if op == "LSTM" else ("y, h", "")
    weights = {"w": normal(2, gates * 3, 4), "r": normal(2, gates * 3, 3), "p": normal(2, 9)}
    weights |= {"b": normal(2, gates * 6), "h0": normal(2, 2, 3), "c0": normal(2, 2, 3)}
    matches_runtime(
        f'{outputs} = {op} <hidden_size = 3, direction = "bidirectional"{attributes}>'
        f" (x, w, r, b, n, h0{extra})",
        {"x": normal(5, 2, 4), "n": ints(5, 3, dtype=np.int32)},
        weights,
        outputs,
        dynamic={"x": ["steps", 2, 4]},
    )


@pytest.mark.parametrize(
    "node",
    [
        "y = ReduceMax <keepdims = 0> (x, a)",
        "y = ReduceMean (x, a)",
        "y = Unsqueeze (x, a)",
        "u = Unsqueeze (x, a) y = Squeeze (u, a)",
        "y = Slice (x, start, end, a, step)",
        "y = Pad (x, pads, , a)",
        'y = Pad <mode = "edge"> (x, pads, , a)',
        "i = Gather (a, zero) y = CumSum <reverse = 1> (x, i)",
    ],
)
def test_axes_that_change_between_runs(matches_runtime, node):
    weights = {"start": ints(1, -1), "end": ints(9, 0), "step": ints(2, -1)}
    weights |= {"pads": ints(1, 0, 2, 1), "zero": np.array(0)}
    first, *more = ({"x": normal(3, 4, 5), "a": ints(*a)} for a in [(0, 2), (-1, 1), (1, 0)])
    matches_runtime(node, first, weights, more=more, dynamic={"x": ["p", "q", "r"]})


def test_reshape_codes_that_arrive_at_run_time(matches_runtime):
    shapes = [(0, -1, 2), (-1, 0, 1), (4, 3, 2)]
    first, *more = ({"x": normal(2, 3, 4), "s": ints(*shape)} for shape in shapes)
    matches_runtime("y = Reshape (x, s)", first, more=more)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_with_adaptive_sampling(matches_runtime, mode):
    regions = floats([0, 0, 9, 9], [2.5, 1, 4, 12], [-3, 4, 7, 5.5])
    matches_runtime(
        f'y = RoiAlign <mode = "{mode}", output_height = 2, output_width = 3> (x, r, i)',
        {"x": normal(2, 3, 8, 10), "r": regions, "i": ints(1, 0, 1)},
        opset=16,
    )


def test_max_roi_pool(matches_runtime):
    regions = floats([1, 0, 0, 18, 14], [0, 5, 3, 9, 30], [1, 30, 2, 40, 6])
    node = "y = MaxRoiPool <pooled_shape = [2, 3], spatial_scale = 0.5> (x, r)"
    matches_runtime(node, {"x": normal(2, 3, 8, 10), "r": regions})


def test_non_max_suppression_of_many_boxes(matches_runtime):
    matches_runtime(
        "y = NonMaxSuppression (boxes, scores, limit, overlap, threshold)",
        {"boxes": uniform(0, 10, 2, 40, 4), "scores": normal(2, 3, 40)},
        {"limit": ints(2**63 - 1), "overlap": floats(0.2), "threshold": floats(0.1)},
    )


def test_determinant_needs_pivoting(matches_runtime):
    matrices = normal(3, 5, 5)
    matrices[0, 0, 0] = 0
    matrices[1, :, 2] = 0
    matches_runtime("y = Det (x)", {"x": matrices})


@pytest.mark.parametrize("count", [0, 1, 12])
def test_unique_and_nonzero_at_any_size(matches_runtime, count):
    matches_runtime(
        "y = NonZero (x) u, i, j, c = Unique <sorted = 0> (x)",
        {"x": uniform(0, 3, count, 2, dtype=np.int64)},
        outputs="y, u, i, j, c",
        dynamic={"x": ["n", 2]},
    )


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(TensorProto.INT4, -8, 8), (TensorProto.UINT4, 0, 16), (TensorProto.INT8, -128, 128)],
)
def test_block_quantized_weights(matches_runtime, dtype, low, high):
    def stored(*shape):
        return helper.make_tensor("", dtype, shape, uniform(low, high, *shape, dtype=int).flatten())

    matches_runtime(
        "w = DequantizeLinear <axis = 0, block_size = 4> (q, s, z) y = Add (x, w)",
        {"x": normal(7, 5)},
        {"q": stored(7, 5), "s": normal(2, 5), "z": stored(2, 5)},
    )


@pytest.mark.parametrize("dtype", range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2FNUZ + 1))
def test_fp8_weights_and_rounding(matches_runtime, dtype):
    codes = TensorProto(data_type=dtype, dims=[256], raw_data=bytes(range(256)))
    values = normal(400) * np.exp2(uniform(-20, 20, 400))
    matches_runtime(
        f"y = Cast <to = 1> (codes) q = Cast <to = {dtype}> (x) z = Cast <to = 1> (q)"
        " r = Div (z, x)",
        {"x": values},
        {"codes": codes},
        "y, r",
    )


def test_quantize_to_int4_saturates(matches_runtime):
    matches_runtime(
        "q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z)",
        {"x": 4 * normal(3, 6)},
        {"s": np.array(0.5, np.float32), "z": helper.make_tensor("", TensorProto.INT4, [], [-2])},
    )


def test_scaler(matches_runtime):
    node = "y = ai.onnx.ml.Scaler <offset = [1.0, 2.0], scale = [0.5, 3.0]> (x)"
    matches_runtime(node, {"x": normal(3, 2)})
