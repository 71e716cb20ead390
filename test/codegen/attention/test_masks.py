"""Attention reads only the keys that can count, however a model spells its mask."""

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs

HEADS, KV_HEADS, HEAD = 6, 2, 16
LOWEST = np.finfo(np.float32).min
KEY_BYTES = 2 * KV_HEADS * HEAD * 4

# `at` is each query's position, as [batch, 1, queries, 1], and `key` each key's.
ATTENTION = """
    count = Shape<start = 2, end = 3>(k)  length = Squeeze(count)  key = Range(zero, length, one)
    few = Shape<start = 2, end = 3>(q)  new = Squeeze(few)  query = Range(zero, new, one)
    column = Unsqueeze(query, second)  at = Add(start, column)  valid = Cast<to = 9>(padding)
    k5 = Unsqueeze(k, third)  k6 = Expand(k5, group)  keys = Reshape(k6, heads)
    v5 = Unsqueeze(v, third)  v6 = Expand(v5, group)  values = Reshape(v6, heads)
    turned = Transpose<perm = [0, 1, 3, 2]>(keys)  products = MatMul(q, turned)
    scores = Mul(products, quarter)  {mask}
    weights = Softmax(logits)  y = MatMul(weights, values)"""
CONSTANTS = {
    "zero": ints(0)[0],
    "one": ints(1)[0],
    "window": ints(40)[0],
    "second": ints(1),
    "third": ints(2),
    "group": ints(1, 1, HEADS // KV_HEADS, 1, 1),
    "heads": ints(0, HEADS, -1, HEAD),
    "quarter": np.float32(0.25),
    "nothing": np.float32(0),
    "unit": np.float32(1),
    "lowest": LOWEST,
    "large": np.float32(-1e9),
    "infinite": np.float32(-np.inf),
}
MASKS = {
    "lowest float": """causal = LessOrEqual(key, at)  seen = And(causal, valid)
        mask = Where(seen, nothing, lowest)  logits = Add(scores, mask)""",
    "arithmetic": """ahead = Greater(key, at)  later = Cast<to = 1>(ahead)
        causal = Mul(later, lowest)
        kept = Cast<to = 1>(padding)  dropped = Sub(unit, kept)  padded = Mul(dropped, lowest)
        mask = Add(causal, padded)  logits = Add(mask, scores)""",
    "window": """behind = Sub(at, key)  near = Less(behind, window)  ahead = Less(behind, zero)
        far = Not(near)  hidden = Or(far, ahead)  logits = Where(hidden, large, scores)""",
    "infinite": "causal = GreaterOrEqual(at, key)  logits = Where(causal, scores, infinite)",
    "input": "logits = Add(scores, given)",
}
SHAPES = {
    "q": ["b", HEADS, "s", HEAD],
    "k": ["b", KV_HEADS, "n", HEAD],
    "v": ["b", KV_HEADS, "n", HEAD],
    "start": ["b", 1, 1, 1],
    "padding": ["b", 1, 1, "n"],
    "given": ["b", 1, "s", "n"],
}


def step(queries, keys, starts, pads=(0,)):
    """Each row of the batch has its first query at its start, and is padded on the left."""
    batch, key = len(starts), np.arange(keys)
    start = ints(*starts).reshape(batch, 1, 1, 1)
    padding = np.broadcast_to(key >= ints(*pads).reshape(-1, 1, 1, 1), (batch, 1, 1, keys))
    seen = padding & (key <= start + np.arange(queries)[:, None])
    return {
        "q": normal(batch, HEADS, queries, HEAD),
        "k": normal(batch, KV_HEADS, keys, HEAD),
        "v": normal(batch, KV_HEADS, keys, HEAD),
        "start": start,
        "padding": padding.astype(np.int64),
        "given": np.where(seen, np.float32(0), LOWEST),
    }


def compiled(graphc, tmp_path, model, *options):
    onnx.save(model, tmp_path / "model.onnx")
    return graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)


def target_options(target):
    return ["--target", "cpu"] if target == "cpu" else ["--arch", "sm_90"]


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("mask", MASKS)
def test_hidden_keys_are_skipped_and_change_nothing(graphc, tmp_path, mask, target):
    reseed()
    constants = {name: np.asarray(value) for name, value in CONSTANTS.items()}
    model = model_from(
        ATTENTION.format(mask=MASKS[mask]), step(1, 1, [0]), constants, dynamic=SHAPES
    )
    artifact = compiled(graphc, tmp_path, model, *target_options(target))
    for inputs in (
        step(1, 1, [0]),
        step(1, 700, [699, 2, 300], pads=[500, 0, 0]),
        step(3, 600, [597, 200], pads=[0, 202]),  # the first two queries see nothing but the mask
        step(1, 600, [-1, 2**63 - 1]),
        step(37, 300, [263]),
        step(530, 530, [0], pads=[141]),
    ):
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-5)
    assert graphc.run(artifact, step(0, 5, [0])).outputs[0].size == 0

    # A NaN would spread if its block of keys were read. One among the visible keys does.
    inputs = step(1, 2048, [99, 9])
    inputs["v"][1, 0, 5, 0] = np.nan
    expected = reference_outputs(model, inputs)
    inputs["k"][:, :, 128:] = inputs["v"][:, :, 128:] = np.nan
    run = graphc.run(artifact, inputs)
    assert_close(run.outputs, expected, 1e-5)
    if target == "cpu":
        inputs = step(1, 2048, [2047, 1000])
        alone, shared = (graphc.run(artifact, inputs, "--threads", n).outputs[0] for n in (1, 2))
        np.testing.assert_array_equal(alone, shared)
    elif graphc.device == "sim":
        assert run.counts["kernel_launches"] == 1
        assert run.counts["simulated"]["global_load_bytes"] < 0.3 * 2 * 2048 * KEY_BYTES
        flops = graphc.run(artifact, step(530, 530, [0])).counts["simulated"]["scalar_flops"]
        assert flops < 0.9 * 4 * HEADS * HEAD * 530 * 530


GROUPED_SHAPES = {"q": ["b", "s", HEADS * HEAD], "last": ["b"]}
GROUPED_SHAPES |= dict.fromkeys("kv", ("b", "s", KV_HEADS * HEAD))
GROUPED_SHAPES |= dict.fromkeys(("pk", "pv"), ("b", KV_HEADS, "p", HEAD))


def grouped_step(queries, capacity, lengths):
    batch = len(lengths)
    inputs = {"q": normal(batch, queries, HEADS * HEAD)}
    inputs |= {name: normal(batch, queries, KV_HEADS * HEAD) for name in "kv"}
    inputs |= {name: normal(batch, KV_HEADS, capacity, HEAD) for name in ("pk", "pv")}
    last = ints(*lengths, dtype=np.int32) - 1
    return inputs | {"last": last, "total": np.array(max(lengths), np.int32)}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_grouped_queries_with_a_window_and_sinks(graphc, tmp_path, target):
    reseed()
    nodes = f"""y, nk, nv = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {KV_HEADS}, do_rotary = 1, local_window_size = 300>
        (q, k, v, pk, pv, last, total, cos, sin, "", "", sink)"""
    weights = {
        "cos": normal(1024, HEAD // 2),
        "sin": normal(1024, HEAD // 2),
        "sink": normal(HEADS),
    }
    model = model_from(nodes, grouped_step(1, 1, [2]), weights, "y, nk, nv", dynamic=GROUPED_SHAPES)
    artifact = compiled(graphc, tmp_path, model, *target_options(target))
    for inputs in (
        grouped_step(350, 0, [350]),
        grouped_step(5, 40, [45]),
        grouped_step(1, 899, [900, 17, 400]),
    ):
        run = graphc.run(artifact, inputs)
        assert_close(run.outputs, reference_outputs(model, inputs), 1e-5)
    if target == "cuda":
        # Each cache is copied and then written. Lengths, positions and tables take no launch.
        assert (run.counts["kernel_launches"], run.counts["synchronizations"]) == (5, 1)


def test_heads_that_share_keys_read_them_once(graphc, tmp_path):
    reseed()
    inputs = {name: step(1, 4096, [0])[name] for name in "qkv"}
    model = model_from("y = Attention(q, k, v)", inputs, opset=23, dynamic=SHAPES)
    run = graphc.run(compiled(graphc, tmp_path, model, "--arch", "sm_90"), inputs)
    assert_close(run.outputs, reference_outputs(model, inputs), 1e-5)
    if graphc.device == "sim":
        assert run.counts["simulated"]["global_load_bytes"] < 1.1 * 4096 * KEY_BYTES


@pytest.mark.parametrize("window", [-1, 100])
def test_step_with_a_carried_cache(graphc, tmp_path, window):
    reseed()
    nodes = f"""y, nk, nv = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {KV_HEADS}, local_window_size = {window}>
        (q, k, v, pk, pv, last, total)"""
    prompt, token = grouped_step(900, 0, [900, 900]), grouped_step(1, 0, [901, 901])
    model = model_from(nodes, prompt, outputs="y, nk, nv", dynamic=GROUPED_SHAPES)
    _, keys, values = reference_outputs(model, prompt)
    expected = reference_outputs(model, token | {"pk": keys, "pv": values})[:1]
    pairs = "--carry", "nk=pk", "--carry", "nv=pv"
    artifact = compiled(graphc, tmp_path, model, "--arch", "sm_90", *pairs)
    for inputs in (prompt, token):
        del inputs["pk"], inputs["pv"]
        run = graphc.run(artifact, inputs, "--state", tmp_path / "state.npz")
    assert_close(run.outputs, expected, 1e-5)
    assert run.counts["kernel_launches"] <= 3
    if graphc.device == "sim":
        needed = 2 * KEY_BYTES * (901 if window < 0 else window)
        assert run.counts["simulated"]["global_load_bytes"] < 1.1 * needed + 40_000


@pytest.mark.parametrize(
    ("size", "precision"), [(64, "fp16"), pytest.param(128, "bf16", marks=pytest.mark.slow)]
)
def test_prompts_through_warpgroups(graphc, tmp_path, monkeypatch, size, precision):
    """Their keys are rounded on the way, so threads bring them."""
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    if graphc.device == "cuda" and ", sm_90," not in graphc("doctor").stdout:
        pytest.skip("the GPU is not a Hopper")
    reseed()

    def prompt(queries, keys, starts, pads=(0,)):
        inputs = step(queries, keys, starts, pads)
        return inputs | {name: normal(*inputs[name].shape[:3], size) / 2 for name in "qkv"}

    constants = {name: np.asarray(value) for name, value in CONSTANTS.items()}
    constants["heads"] = ints(0, HEADS, -1, size)
    shapes = SHAPES | {name: [*SHAPES[name][:3], size] for name in "qkv"}
    nodes = ATTENTION.format(mask=MASKS["lowest float"])
    model = model_from(nodes, prompt(1, 1, [0]), constants, dynamic=shapes)
    artifact = compiled(graphc, tmp_path, model, "--arch", "sm_90a", "--precision", precision)
    trace = tmp_path / "trace.json"
    spoiled = prompt(23, 401, [378], pads=[130])
    spoiled["q"][0, 1, 5, 7] = np.nan
    for inputs, tile in (
        (prompt(45, 70, [25] * 35, pads=[0] * 34 + [30]), "128x64, warpgroups"),
        (spoiled, "64x64, warpgroups"),
        (prompt(150, 300, [0], pads=[3]), "64x64, warpgroups"),
        (prompt(1, 300, [299]), "16x64"),
    ):
        run = graphc.run(artifact, inputs, "--trace", trace)
        tolerance = 2e-3 if precision == "fp16" else 2e-2
        assert_close(run.outputs, reference_outputs(model, inputs), tolerance)
        assert f"attention {tile}" in trace.read_text()
    assert graphc.run(artifact, prompt(40, 0, [0])).outputs[0].shape == (1, HEADS, 40, size)
