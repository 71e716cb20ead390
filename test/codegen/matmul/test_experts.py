"""Products whose matrix the data chooses for each row, as in a mixture of experts."""

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed, uniform
from support.tool import assert_close, reference_outputs

EXPERTS, WIDTH, INNER = 8, 256, 288
TOKENS = {"x": ["t", WIDTH], "router": ["t", EXPERTS], "chosen": ["t"]}
TARGETS = {"cuda": ["--arch", "sm_90"], "cpu": ["--target", "cpu"]}


def compiled(graphc, tmp_path, model, *options):
    onnx.save(model, tmp_path / "model.onnx")
    return graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)


def tokens(count):
    return {"x": normal(count, WIDTH), "router": normal(count, EXPERTS)}


def flops(run):
    return run.counts["simulated"]["scalar_flops"] + run.counts["simulated"]["tensor_core_flops"]


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_chosen_experts_are_computed(graphc, tmp_path, target):
    reseed()
    weights = {"up": normal(EXPERTS, INNER, WIDTH) / 16, "down": normal(EXPERTS, WIDTH, INNER) / 16}
    weights |= {"b1": normal(EXPERTS, INNER), "b2": normal(EXPERTS, WIDTH)}
    nodes = (
        """y = com.microsoft.MoE<k = 2, activation_type = "silu">(x, router, up, b1, down, b2)"""
    )
    model = model_from(nodes, tokens(1), weights, dynamic=TOKENS)
    artifact = compiled(graphc, tmp_path, model, *TARGETS[target])
    crowded = tokens(70)
    crowded["router"][:, 3] += 9
    runs = []
    for inputs in (tokens(1), tokens(3), crowded, tokens(301)):
        runs.append(graphc.run(artifact, inputs))
        assert_close(runs[-1].outputs, reference_outputs(model, inputs), 1e-5)
    assert graphc.run(artifact, tokens(0)).outputs[0].shape == (0, WIDTH)
    if target == "cuda" and graphc.device == "sim":
        two_experts = 2 * 2 * WIDTH * INNER
        assert runs[0].counts["simulated"]["global_load_bytes"] < 1.3 * 4 * two_experts
        assert flops(runs[-1]) < 2 * 2 * 301 * two_experts
        assert runs[-1].counts["synchronizations"] == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("bits", "block"), [(4, 32), (8, 0)])
def test_quantized_experts(graphc, tmp_path, target, bits, block):
    reseed()
    weights = {}
    for name, outputs, inputs in (("up", 2 * INNER, WIDTH), ("down", WIDTH, INNER)):
        weights[name] = uniform(0, 256, EXPERTS, outputs, inputs * bits // 8, dtype=np.uint8)
        scales = uniform(0.1, 0.2, EXPERTS, outputs, *([inputs // block] if block else []))
        weights[f"{name}_scales"] = scales / 2**bits
    nodes = f"""y = com.microsoft.QMoE<k = 2, activation_type = "swiglu", swiglu_fusion = 1,
        swiglu_limit = 1.5, activation_alpha = 1.702, activation_beta = 1.0,
        normalize_routing_weights = 1, expert_weight_bits = {bits}
        {f", block_size = {block}" if block else ""}>
        (x, router, up, up_scales, "", down, down_scales)"""
    model = model_from(nodes, tokens(1), weights, dynamic=TOKENS)
    artifact = compiled(graphc, tmp_path, model, *TARGETS[target])
    for inputs in (tokens(41), tokens(1)):
        run = graphc.run(artifact, inputs)
        assert_close(run.outputs, reference_outputs(model, inputs), 1e-4)
    if target == "cuda" and graphc.device == "sim":
        stored = sum(weight.nbytes for weight in weights.values())
        assert run.counts["simulated"]["global_load_bytes"] < stored


BATCHED = {
    "right": "w = Gather(stack, chosen)  row = Unsqueeze(x, second)  y = MatMul(row, w)",
    "left": "w = Gather(stack, chosen)  column = Unsqueeze(x, third)  y = MatMul(w, column)",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("side", BATCHED)
def test_gathered_weights_are_read_in_place(graphc, tmp_path, target, side):
    reseed()
    shape = (WIDTH, 257) if side == "right" else (257, WIDTH)
    weights = {"stack": normal(EXPERTS, *shape), "second": ints(1), "third": ints(2)}

    def rows(*chosen):
        return {"x": normal(len(chosen), WIDTH), "chosen": ints(*chosen)}

    model = model_from(BATCHED[side], rows(0), weights, dynamic=TOKENS)
    artifact = compiled(graphc, tmp_path, model, *TARGETS[target])
    for inputs in (rows(*np.arange(300) * 7 % 11 - 3), rows(5, -1)):
        run = graphc.run(artifact, inputs)
        assert_close(run.outputs, reference_outputs(model, inputs), 1e-5)
    if target == "cuda" and graphc.device == "sim":
        assert run.counts["simulated"]["global_load_bytes"] < 1.5 * 2 * 4 * WIDTH * 257
    np.savez(tmp_path / "bad.npz", **rows(1, EXPERTS))
    refused = graphc(
        "run", artifact, "-i", tmp_path / "bad.npz", "--device", graphc.device, status=2
    )
    assert "index is out of range" in refused.stderr


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_more_runs_than_blocks(graphc, tmp_path, precision):
    """Batches of many rows are not sorted, so a block meets more runs than the launch plans for."""
    reseed()
    inputs = {"x": normal(24, 33, 32), "chosen": np.arange(24) % 2}
    nodes = "w = Gather(stack, chosen)  y = MatMul(x, w)"
    model = model_from(nodes, inputs, {"stack": normal(2, 32, 40)})
    artifact = compiled(graphc, tmp_path, model, "--arch", "sm_90a", "--precision", precision)
    tolerance = 1e-5 if precision == "fp32" else 2e-3
    assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), tolerance)


def test_gate_in_a_third_layer_and_the_sparse_mixer(graphc, tmp_path):
    """ONNX Runtime has these for CUDA alone."""
    reseed()
    weights = {name: normal(4, 24, 16) for name in ("gate", "up")} | {"down": normal(4, 16, 24)}
    inputs = {"x": normal(5, 16), "router": uniform(1, 1.04, 5, 4)}
    nodes = """y = com.microsoft.MoE<k = 2, activation_type = "silu", use_sparse_mixer = 1>
        (x, router, gate, "", down, "", up)"""
    expected = np.zeros((5, 16), np.float32)
    for token, (x, scores) in enumerate(zip(*inputs.values(), strict=True)):
        order = np.argsort(-scores)
        for rank, expert in enumerate(order[:2]):
            gaps = scores[expert] - scores[order[rank:]]
            share = 1 / np.exp(-gaps[gaps <= 0.02 * scores[expert]]).sum()
            gate, up = weights["gate"][expert] @ x, weights["up"][expert] @ x
            expected[token] += share * weights["down"][expert] @ (gate / (1 + np.exp(-gate)) * up)
    artifact = compiled(graphc, tmp_path, model_from(nodes, inputs, weights), "--target", "cpu")
    assert_close(graphc.run(artifact, inputs).outputs, [expected], 1e-5)
