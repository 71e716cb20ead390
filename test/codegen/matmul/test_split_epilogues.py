"""One kernel projects queries, keys and values, rotates two of them, and appends to the caches."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support.onnx_text import ints, model_from, normal, reseed, uniform
from support.tool import assert_close

TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])
WIDTH, HEAD, ROOM = 40, 32, 48
HEADS = {"q": 3, "k": 1, "v": 1}


def projections(has_bias):
    """Gives q, k and v as [batch, heads, tokens, HEAD]."""
    nodes, weights = "", {"heads": ints(0, 0, -1, HEAD)}
    for name, heads in HEADS.items():
        weights |= {f"w{name}": normal(WIDTH, heads * HEAD) / 6, f"b{name}": normal(heads * HEAD)}
        nodes += f"m{name} = MatMul(x, w{name}) "
        nodes += (
            f"p{name} = Add(m{name}, b{name}) " if has_bias else f"p{name} = Identity(m{name}) "
        )
        nodes += f"s{name} = Reshape(p{name}, heads) "
        nodes += f"{name} = Transpose<perm = [0, 2, 1, 3]>(s{name}) "
    return nodes, weights


def rotation_by_halves(name):
    return f"""low{name}, high{name} = Split<axis = -1, num_outputs = 2>({name})
        minus{name} = Neg(high{name})  turned{name} = Concat<axis = -1>(minus{name}, low{name})
        c{name} = Mul({name}, cos)  t{name} = Mul(turned{name}, sin)
        r{name} = Add(c{name}, t{name}) """


def check(graphc, tmp_path, model, runs, target, *flags, tolerance=1e-4):
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target, *flags)
    for inputs in runs:
        outputs = graphc.run(artifact, inputs).outputs
        assert_close(outputs, ReferenceEvaluator(model).run(None, inputs), tolerance)
    return graphc.inspect(artifact)["kernels"]


@TARGETS
@pytest.mark.parametrize("has_bias", [False, True])
def test_rotation_and_appending_ride_on_the_projection(graphc, tmp_path, target, has_bias):
    reseed()
    nodes, weights = projections(has_bias)
    nodes += rotation_by_halves("q") + rotation_by_halves("k")
    nodes += """keys = TensorScatter(old_keys, rk, at)  values = TensorScatter(old_values, v, at)
        sums = ReduceSum(rq, last)  top = ReduceMax(keys, last)  low = ReduceMin(values, last)"""
    runs = [
        {
            "x": normal(batch, tokens, WIDTH),
            **{name: uniform(-1, 1, tokens, HEAD) for name in ("cos", "sin")},
            **{name: normal(batch, 1, ROOM, HEAD) for name in ("old_keys", "old_values")},
            "at": np.arange(batch) * 5,
        }
        for batch, tokens in [(2, 37), (1, 1)]
    ]
    shapes = {"x": ["batch", "tokens", WIDTH], "at": ["batch"]}
    shapes |= {name: ["tokens", HEAD] for name in ("cos", "sin")}
    shapes |= {name: ["batch", 1, ROOM, HEAD] for name in ("old_keys", "old_values")}
    weights["last"] = ints(-1)
    model = model_from(nodes, runs[0], weights, "sums, top, low, keys", 24, shapes)
    kernels = check(graphc, tmp_path, model, runs, target)
    assert sum(kernel["launches"] for kernel in kernels) == 4  # with the three reductions


@TARGETS
@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_operator_of_either_kind(graphc, tmp_path, target, interleaved):
    reseed()
    nodes, weights = projections(has_bias=False)
    for name in "qk":
        nodes += f"r{name} = RotaryEmbedding<interleaved = {interleaved}>({name}, cos, sin, at) "
    nodes += "y = Attention(rq, rk, v)"
    weights |= {name: uniform(-1, 1, ROOM, HEAD // 2) for name in ("cos", "sin")}
    inputs = {"x": normal(2, 7, WIDTH), "at": np.arange(14).reshape(2, 7) * 3}
    model = model_from(nodes, inputs, weights, opset=23)
    assert len(check(graphc, tmp_path, model, [inputs], target)) == 2


def test_a_lower_precision_keeps_the_epilogue(graphc, tmp_path):
    reseed()
    nodes, weights = projections(has_bias=True)
    nodes += rotation_by_halves("q") + rotation_by_halves("k") + "y = Attention(rq, rk, v)"
    inputs = {
        "x": normal(1, 9, WIDTH),
        "cos": uniform(0, 1, 9, HEAD),
        "sin": uniform(0, 1, 9, HEAD),
    }
    model = model_from(nodes, inputs, weights, opset=23)
    flags = "--precision", "fp16"
    assert len(check(graphc, tmp_path, model, [inputs], "cuda", *flags, tolerance=2e-2)) == 2


@TARGETS
def test_a_position_past_the_cache_fails_the_run(graphc, tmp_path, target):
    inputs = {"cache": normal(1, 1, 4, 8), "new": normal(1, 1, 2, 8), "at": ints(3)}
    onnx.save(
        model_from("y = TensorScatter(cache, new, at)", inputs, opset=24), tmp_path / "m.onnx"
    )
    artifact = graphc.compile(tmp_path / "m.onnx", tmp_path / "out", "--target", target)
    (kernel,) = graphc.inspect(artifact)["kernels"]
    assert "scatter" not in kernel["schedule"]
    with pytest.raises(AssertionError, match="out of range"):
        graphc.run(artifact, inputs)
