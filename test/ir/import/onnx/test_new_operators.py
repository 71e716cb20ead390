"""Definitions newer than the installed ONNX Runtime, checked against NumPy."""

import numpy as np
import pytest

from support.onnx_text import ints, normal


@pytest.fixture
def gives(gives_for_each):
    def check(nodes, inputs, **outputs):
        gives_for_each(nodes, [(inputs, list(outputs.values()))], ", ".join(outputs))

    return check


def test_softcap_leaves_masked_keys_out(gives):
    inputs = {name: normal(1, 1, 2, 4) for name in "qkv"}
    inputs["mask"] = np.array([0, -np.inf], np.float32)
    first_value = inputs["v"][:, :, :1].repeat(2, axis=2)
    gives("y = Attention <softcap = 0.5> (q, k, v, mask)", inputs, y=first_value)


def test_gated_delta_linear_attention(gives):
    q, k, v, decay = normal(1, 3, 4), normal(1, 3, 4), normal(1, 3, 2), -abs(normal(1, 3, 1))
    beta = abs(normal(1, 3, 1))
    state, rows = np.zeros((4, 2), np.float32), []
    for t in range(3):
        state = state * np.exp(decay[0, t])
        state = state + np.outer(k[0, t], beta[0, t] * (v[0, t] - k[0, t] @ state))
        rows.append(q[0, t] @ state / 2)
    gives(
        "y, s = LinearAttention <q_num_heads = 1, kv_num_heads = 1> (q, k, v, , decay, beta)",
        {"q": q, "k": k, "v": v, "decay": decay, "beta": beta},
        y=np.array([rows]),
        s=state[None, None],
    )


def test_causal_convolution_continues_from_its_state(gives):
    x, w, past = normal(1, 2, 1), normal(2, 1, 2), normal(1, 2, 2)
    gives(
        "y, s = CausalConvWithState <dilation = 2> (x, w, , past)",
        {"x": x, "w": w, "past": past},
        y=past[..., :1] * w[:, :, 0] + x * w[:, :, 1],
        s=np.concatenate([past[..., 1:], x], axis=2),
    )


def test_grouped_matmul(gives):
    x, w, groups = normal(2, 3), normal(4, 3, 5), ints([3, 0], [1, 1])
    expected = np.einsum("mk,mskn->msn", x, w[groups])
    gives("y = GroupedMatMul (x, w, g)", {"x": x, "w": w, "g": groups}, y=expected)


def test_scatter_mean_counts_the_old_value_and_floors(gives):
    inputs = {"x": ints(1, -2, 9), "i": ints(0, 1, 0), "u": ints(4, -5, 6)}
    gives('y = ScatterElements <reduction = "mean"> (x, i, u)', inputs, y=ints(3, -4, 9))


def test_log_cumulative_sum_keeps_small_prefixes(gives):
    x = np.array([-np.inf, -900, -900, 900], np.float32)
    gives("y = LogCumSumExp (x)", {"x": x}, y=np.logaddexp.accumulate(x))


@pytest.mark.parametrize(
    ("layout", "codes", "words"),
    [("bits = 3", [5, 2, 7], [0b11010101, 1]), ("radix = 3, group_size = 5", [2, 1, 0, 1], [32])],
)
def test_pack_and_unpack(gives, layout, codes, words):
    x = np.array(codes, np.uint8)
    nodes = f"p = Pack <{layout}> (x) u = Unpack <{layout}> (p, n)"
    gives(nodes, {"x": x, "n": np.array(len(x))}, p=np.array(words, np.uint8), u=x)
