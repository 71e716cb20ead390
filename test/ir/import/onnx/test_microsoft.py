"""The com.microsoft operators, whose only definition is ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.onnx_text import ints, normal, uniform


def i32(*values):
    return ints(*values, dtype=np.int32)


def u8(*shape):
    return uniform(0, 256, *shape, dtype=np.uint8)


def rotary_tables(pairs):
    angles = normal(16, pairs)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


MASKS = {
    "lengths": i32(5, 3),
    "ends and starts": i32(5, 4, 1, 0),
    "keys": i32([1, 1, 1, 1, 1], [0, 1, 1, 0, 1]),
    "pairs": uniform(0.8, 2, 2, 3, 5, dtype=np.int32),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(matches_runtime, mask, causal):
    matches_runtime(
        f"y, present = com.microsoft.Attention <num_heads = 2, unidirectional = {causal}>"
        " (x, w, b, mask, past)",
        {"x": normal(2, 3, 8), "mask": MASKS[mask], "past": normal(2, 2, 2, 2, 4)},
        {"w": normal(8, 24) / 3, "b": normal(24)},
        "y, present",
    )


@pytest.mark.parametrize(
    "node",
    [
        "Attention <num_heads = 2> (x, w, b, mask)",
        "MultiHeadAttention <num_heads = 2> (x, x, x, , mask)",
    ],
)
def test_form_of_a_mask_vector_shows_at_run_time(matches_runtime, node):
    masks = [i32(5, 3), i32(5, 3, 0, 5, 10, 0, 5, 10)]
    masks += [i32(5, 4, 1, 2)] * node.startswith("Attention")
    first, *more = ({"x": normal(2, 5, 8), "mask": mask} for mask in masks)
    weights = {"w": normal(8, 24) / 3, "b": normal(24)}
    dynamic = {"x": ["b", 5, 8], "mask": ["n"]}
    matches_runtime(f"y = com.microsoft.{node}", first, weights, dynamic=dynamic, more=more)


def test_multi_head_attention(matches_runtime):
    inputs = {name: normal(2, 3, 8) for name in "qkv"} | {"mask": MASKS["keys"]}
    inputs |= {"bias": normal(1, 2, 3, 5), "pk": normal(2, 2, 2, 4), "pv": normal(2, 2, 2, 4)}
    matches_runtime(
        "y, nk, nv = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1,"
        " scale = 0.3> (q, k, v, b, mask, bias, pk, pv)",
        inputs,
        {"b": normal(24)},
        "y, nk, nv",
    )


def test_cross_attention_with_cached_heads(matches_runtime):
    inputs = {"q": normal(2, 3, 8), "k": normal(2, 2, 5, 4), "v": normal(2, 2, 5, 4)}
    matches_runtime("y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v)", inputs)


@pytest.mark.parametrize(
    ("attributes", "last_inputs"),
    [
        ("softcap = 2.0", ""),
        ("local_window_size = 2", ""),
        ("smooth_softmax = 1", ""),
        ("scale = 0.1", ", , , , , sink"),
        ("do_rotary = 1", ", cos, sin"),
        ("do_rotary = 0, rotary_interleaved = 1", ", cos, sin"),
        ("do_rotary = 1, rotary_interleaved = 1", ", cos, sin"),
    ],
)
@pytest.mark.parametrize("operands", ["q, k, v", "packed, , "])
def test_group_query_attention(matches_runtime, attributes, last_inputs, operands):
    def step(tokens, past, lengths):
        widths = {"q": 64, "k": 32, "v": 32, "packed": 128}
        inputs = {name: normal(len(lengths), tokens, width) for name, width in widths.items()}
        inputs |= {name: normal(len(lengths), 2, past, 16) for name in ("pk", "pv")}
        return inputs | {"last": i32(*lengths) - 1, "total": np.array(max(lengths), np.int32)}

    dynamic = {
        name: ["b", "s", array.shape[2]] for name, array in list(step(1, 1, [1]).items())[:4]
    }
    dynamic |= {"pk": ["b", 2, "p", 16], "pv": ["b", 2, "p", 16], "last": ["b"]}
    matches_runtime(
        "y, nk, nv = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2,"
        f" {attributes}> ({operands}, pk, pv, last, total{last_inputs})",
        step(4, 0, [4, 4]),
        rotary_tables(8) | {"sink": normal(4)},
        "y, nk, nv",
        dynamic=dynamic,
        more=[step(1, 4, [5, 3]), step(3, 2, [5]), step(1, 8, [4, 6])],
    )


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_with_positions_gives_its_scores(matches_runtime, stage):
    def step(tokens, past, lengths):
        inputs = {name: normal(2, tokens, 16) for name in "qkv"}
        inputs |= {name: normal(2, 1, past, 16) for name in ("pk", "pv")}
        inputs |= {"last": i32(*lengths) - 1, "total": np.array(max(lengths), np.int32)}
        return inputs | {"at": uniform(0, 9, 2, tokens, dtype=np.int64)}

    dynamic = {name: [2, "s", 16] for name in "qkv"} | {"at": [2, "s"]}
    matches_runtime(
        "y, nk, nv, s = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1,"
        f" do_rotary = 1, smooth_softmax = 1, local_window_size = 2, qk_output = {stage}>"
        " (q, k, v, pk, pv, last, total, cos, sin, at)",
        step(1, 4, [5, 5]),
        rotary_tables(8),
        "y, nk, s",
        dynamic=dynamic | {"pk": [2, 1, "p", 16], "pv": [2, 1, "p", 16]},
        more=[step(4, 0, [4, 4])],
    )


@pytest.mark.parametrize(
    ("attributes", "shape", "positions"),
    [
        ("interleaved = 0", (2, 3, 8), ints([3, 1, 2], [0, 7, 9])),
        ("interleaved = 1", (2, 2, 3, 4), ints(5)),
        ("rotary_embedding_dim = 4, num_heads = 2", (1, 3, 12), ints([3, 1, 2])),
    ],
)
def test_rotary_embedding(matches_runtime, attributes, shape, positions):
    node = f"y = com.microsoft.RotaryEmbedding <{attributes}> (x, at, cos, sin)"
    matches_runtime(node, {"x": normal(*shape), "at": positions}, rotary_tables(2))


@pytest.mark.parametrize(
    "node",
    [
        "n, , , s = com.microsoft.SkipLayerNormalization (x, z, g, b, b) y = Mul (n, s)",
        "n, , , s = com.microsoft.SkipSimplifiedLayerNormalization (x, z, g, b) y = Mul (n, s)",
        "y = SimplifiedLayerNormalization <epsilon = 0.1> (x, g)",
        "y = com.microsoft.Gelu (x)",
        "y = com.microsoft.BiasGelu (x, b)",
        "y = com.microsoft.FastGelu (x, b)",
        "y = com.microsoft.QuickGelu (x)",
        "y = com.microsoft.FusedMatMul <transB = 1, alpha = 0.5> (x, z)",
        "y = com.microsoft.FusedMatMul <transA = 1, transBatchA = 1, transBatchB = 1> (x, z)",
        'f = Flatten (x) y = com.microsoft.FusedGemm <transB = 1, activation = "LeakyRelu",'
        " activation_alpha = 0.2> (f, f)",
        'y = com.microsoft.FusedConv <activation = "Clip", activation_params = [-0.5, 1.0]> (x, z)',
    ],
)
def test_fused_operators(matches_runtime, node):
    inputs = {"x": normal(2, 3, 8), "z": normal(2, 3, 8)}
    matches_runtime(node, inputs, {"g": normal(8), "b": normal(8)})


def test_embed_layer_normalization(matches_runtime):
    tables = {"words": normal(9, 8), "places": normal(5, 8), "kinds": normal(2, 8)}
    matches_runtime(
        "y, n, s = com.microsoft.EmbedLayerNormalization (ids, k, words, places, kinds, g, b, m)",
        {"ids": i32([3, 8, 0]), "k": i32([0, 1, 1]), "m": i32([1, 1, 0])},
        tables | {"g": normal(8), "b": normal(8)},
        "y, n, s",
    )


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(4, None), (4, u8(5, 2)), (4, uniform(4, 12, 5, 3)), (8, u8(5, 3)), (2, None)],
)
def test_matmul_n_bits(matches_runtime, bits, zero_points):
    weights = {"w": u8(5, 3, 2 * bits), "s": normal(15), "b": normal(5)}
    if zero_points is not None:
        weights["z"] = zero_points
    matches_runtime(
        f"y = com.microsoft.MatMulNBits <K = 40, N = 5, bits = {bits}, block_size = 16>"
        f" (x, w, s, {'z' if 'z' in weights else ''}, , b)",
        {"x": normal(2, 3, 40)},
        weights,
    )


@pytest.mark.parametrize("packed", [False, True])
def test_gather_block_quantized(matches_runtime, packed):
    levels = helper.make_tensor("", TensorProto.INT4, [6, 32], uniform(-8, 8, 192, dtype=int))
    matches_runtime(
        "y = com.microsoft.GatherBlockQuantized <block_size = 16> (table, i, s)",
        {"i": ints([5, 0], [2, 2])},
        {"table": u8(6, 16) if packed else levels, "s": normal(6, 2)},
    )


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd (x, s, z, x, t, z, t, z)",
        "QLinearMul (x, s, z, x, s, z, t, z)",
        "QLinearSigmoid (x, s, z, s, z)",
        "QLinearLeakyRelu <alpha = 0.3> (x, s, z, t, z)",
        "QLinearGlobalAveragePool (x, s, z, t, z)",
        "QLinearAveragePool <kernel_shape = [3, 3], channels_last = 1> (x, s, z, t, z)",
        "QLinearSoftmax <axis = 1, opset = 13> (x, s, z, unit, zero)",
        "QLinearConcat <axis = 1> (t, z, x, s, z, x, t, z)",
        "QGemm <transB = 1> (m, s, z, w, columns, zeros, sums, one, z)",
        "QGemm <alpha = 0.5> (m, s, z, w, s, z)",
        "MatMulIntegerToFloat (m, w, s, columns, z, zeros, columns)",
        "DynamicQuantizeMatMul (f, w, columns, zeros, columns)",
    ],
)
def test_quantized_operators(matches_runtime, node):
    scales = {"s": 0.0213, "t": 0.0371, "one": 1, "unit": 1 / 256}
    weights = {name: np.array(scale, np.float32) for name, scale in scales.items()}
    weights |= {"z": np.array(120, np.uint8), "zero": np.array(0, np.uint8), "zeros": u8(4)}
    weights |= {"w": u8(4, 4), "columns": uniform(0.1, 0.2, 4), "sums": i32(5, -90, 0, 300)}
    inputs = {"x": u8(1, 3, 4, 5), "m": u8(3, 4), "f": normal(3, 4)}
    matches_runtime(f"y = com.microsoft.{node}", inputs, weights)


@pytest.mark.parametrize("columns", [(), (12,)])
def test_dynamic_quantize_lstm(matches_runtime, columns):
    weights = {"w": u8(2, 5, 12), "r": u8(2, 3, 12), "bias": normal(2, 24)}
    weights |= {name: uniform(0.002, 0.004, 2, *columns) for name in ("ws", "rs")}
    weights |= {name: np.full((2, *columns), 120, np.uint8) for name in ("wz", "rz")}
    nodes = """y, h, c = com.microsoft.DynamicQuantizeLSTM
        <hidden_size = 3, direction = "bidirectional">
        (x, w, r, bias, "", h0, "", "", ws, wz, rs, rz)"""
    matches_runtime(nodes, {"x": normal(4, 1, 5), "h0": normal(2, 1, 3)}, weights, "y, h, c")


def test_quantized_attention(matches_runtime):
    weights = {"w": u8(8, 24), "bias": normal(24), "ws": uniform(0.002, 0.004, 24), "wz": u8(24)}
    weights |= {"xs": np.array(0.01, np.float32), "xz": np.array(131, np.uint8)}
    nodes = "y = com.microsoft.QAttention <num_heads = 2> (x, w, bias, xs, ws, lengths, xz, wz)"
    matches_runtime(nodes, {"x": u8(2, 5, 8), "lengths": i32(5, 3)}, weights)
