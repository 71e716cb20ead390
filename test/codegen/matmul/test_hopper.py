"""Models that multiply on Hopper's warpgroups, on the simulator as an H100 or on a real one."""

import json
import re

import numpy as np
import onnx
import pytest

from support import hopper_cases
from support.onnx_text import model_from, normal, reseed
from support.tool import Graphc, assert_close, reference_outputs

MULTIPROCESSORS = 132
# None fills its last step of 64.
DEPTHS = (264, 520, 1032, 2056)
TOLERANCES = {"fp16": 3e-3, "bf16": 2e-2}


@pytest.fixture(autouse=True)
def hopper(graphc, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    reseed()
    if graphc.device == "cuda" and ", sm_90," not in graphc("doctor").stdout:
        pytest.skip("the GPU is not a Hopper")


def product_ladders(artifact):
    kernels = json.loads((artifact / "manifest.json").read_text())["kernels"]
    return {
        kernel["name"]: kernel.get("targets", {})
        .get("sm_90a", {})
        .get("variants", kernel["variants"])
        for kernel in kernels
        if kernel.get("tensor_cores")
    }


@pytest.fixture
def check(graphc, tmp_path):
    """Compares a model's runs with ONNX Runtime's, and returns the last one's product variants.

    `case` makes the model and its runs' inputs for a depth. The least depth at which the compiler
    gives every product to warpgroups is taken, so that the tests outlast changes to its estimates.
    """

    def compile_and_run(case, precision, *options):
        source, artifact = tmp_path / "model.onnx", tmp_path / "out"
        options = ("--precision", precision, "--arch", "sm_90a", *options)
        for depth in DEPTHS:
            model, runs = case(depth)
            onnx.save(model, source)
            ladders = product_ladders(graphc.compile(source, artifact, *options, "--emit-only"))
            schedules = [each["schedule"] for ladder in ladders.values() for each in ladder]
            if all("warpgroup" in each for each in schedules):
                break
        assert ladders
        graphc.compile(source, artifact, *options)
        for inputs in runs:
            run = graphc.run(artifact, inputs, "--profile")
            assert_close(run.outputs, reference_outputs(model, inputs), TOLERANCES[precision])
            launched = {each["name"]: each["schedule"] for each in run.counts["profile"]}
            assert all("warpgroup" in launched[name] for name in ladders), launched
        return [
            next(each for each in ladder if each["schedule"] == launched[name])
            for name, ladder in ladders.items()
        ]

    return compile_and_run


def weight(*shape):
    """Scaled so that the sums stay near 1."""
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def mapped_operands(variants):
    return [len(each.get("tensor_maps", [])) for each in variants]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_layers_with_ragged_edges_and_fused_epilogues(check, precision):
    def case(depth):
        inputs = {"x": normal(333, depth)}
        hidden = depth + 16
        # A softmax's values are near 1 / depth, and their product must not vanish beside the bias.
        weights = {"w": weight(hidden, depth) * (depth / 2), "b": normal(hidden)}
        weights["v"] = weight(depth, hidden)
        nodes = """
            n = Softmax (x)
            h = Gemm <transB = 1> (n, w, b)
            g = Gelu (h)
            p = Gemm <transB = 1> (g, v)
            y = Add (p, x)"""
        return model_from(nodes, inputs, weights), [inputs]

    assert mapped_operands(check(case, precision)) == [2, 2]


def test_more_tiles_than_multiprocessors(check):
    def case(depth):
        inputs = {"x": normal(128 * 2 * MULTIPROCESSORS - 9, depth, dtype=np.float16)}
        weights = {"w": weight(56, depth).astype(np.float16)}
        return model_from("h = Gemm <transB = 1> (x, w) y = Relu (h)", inputs, weights), [inputs]

    (variant,) = check(case, "fp16")
    assert variant["persistent"]
    assert int(variant["blocks"]) > MULTIPROCESSORS


def test_dynamic_rows(check):
    def case(depth):
        runs = [{"x": normal(batch, length, depth)} for batch, length in [(2, 201), (3, 256)]]
        weights = {"w": weight(328, depth).T}
        shapes = {"x": ["batch", "length", depth]}
        nodes = "n = Softmax (x) y = MatMul (n, w)"
        return model_from(nodes, runs[0], weights, dynamic=shapes), runs

    variants = check(case, "bf16", "--dim", "batch=2..3", "--dim", "length=200..256")
    assert mapped_operands(variants) == [2]


@pytest.mark.parametrize(("start", "maps"), [(72, 2), (4, 1)])
def test_an_operand_that_is_a_slice(check, start, maps):
    def case(depth):
        inputs = {"x": normal(700, depth + 120, dtype=np.float16)}
        weights = {
            "w": weight(328, depth).astype(np.float16),
            "start": np.array([start]),
            "end": np.array([start + depth]),
            "axis": np.array([1]),
        }
        nodes = "s = Slice (x, start, end, axis) y = Gemm <transB = 1> (s, w)"
        return model_from(nodes, inputs, weights), [inputs]

    assert mapped_operands(check(case, "fp16")) == [maps]


def test_batches_of_interleaved_heads(check):
    def case(depth):
        inputs = {name: normal(2, 300, 3, depth, dtype=np.float16) for name in "qk"}
        nodes = """
            a = Transpose <perm = [0, 2, 1, 3]> (q)
            b = Transpose <perm = [0, 2, 3, 1]> (k)
            y = MatMul (a, b)"""
        return model_from(nodes, inputs), [inputs]

    assert mapped_operands(check(case, "fp16")) == [0]


@pytest.mark.parametrize(("precision", "stride"), [("fp16", 1), ("bf16", 2)])
def test_convolutions_of_a_dynamic_batch(check, precision, stride):
    def case(depth):
        image = (depth // 64 * 8 + 8, 23 * stride, 19 * stride)
        runs = [{"x": normal(batch, *image)} for batch in (4, 5)]
        weights = {"w": weight(120, image[0], 3, 3), "b": normal(120)}
        nodes = f"""
            p = MaxPool <kernel_shape = [2, 2]> (x)
            c = Conv <pads = [1, 1, 1, 1], strides = [{stride}, {stride}]> (p, w, b)
            y = Relu (c)"""
        return model_from(nodes, runs[0], weights, dynamic={"x": ["batch", *image]}), runs

    assert mapped_operands(check(case, precision, "--dim", "batch=4..5")) == [1]


def layer(path):
    inputs = {"x": normal(200, 264, dtype=np.float16)}
    weights = {"w": weight(328, 264).astype(np.float16)}
    model = model_from("h = Gemm <transB = 1> (x, w) y = Softmax (h)", inputs, weights)
    onnx.save(model, path)
    return model, inputs


def checked_schedules(graphc, artifact, model, inputs):
    run = graphc.run(artifact, inputs, "--profile")
    assert_close(run.outputs, reference_outputs(model, inputs), TOLERANCES["fp16"])
    return " ".join(each["schedule"] for each in run.counts["profile"])


@pytest.mark.parametrize(("built", "simulated"), [("sm_90a", "sm_80"), ("sm_90", "sm_90")])
def test_hopper_code_needs_both_the_option_and_the_gpu(built, simulated, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHC_SIM_ARCH", simulated)
    graphc = Graphc("sim")
    model, inputs = layer(tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--arch", built)
    product, _ = graphc.inspect(artifact, "--kernels")["kernels"]
    assert bool(product["hopper_variants"]) == (built == "sm_90a")
    assert "warpgroup" not in checked_schedules(graphc, artifact, model, inputs)


def test_tuning_and_refitting_keep_to_warpgroups(graphc, tmp_path):
    source = tmp_path / "model.onnx"
    _, inputs = layer(source)
    artifact = graphc.compile(source, tmp_path / "out", "--arch", "sm_90a")
    np.savez(tmp_path / "inputs.npz", **inputs)
    options = ("--device", graphc.device, "--candidates", 3, "--json")
    report = json.loads(graphc("tune", artifact, "-i", tmp_path / "inputs.npz", *options).stdout)
    (kernel,) = report["kernels"]
    assert not any(trial["rejection"] for trial in kernel["trials"])
    assert sum("warpgroup" in trial["schedule"] for trial in kernel["trials"]) > 1

    retrained, _ = layer(source)
    graphc("refit", artifact, source)
    winner = kernel["trials"][kernel["winner"]]["schedule"]
    assert winner in checked_schedules(graphc, artifact, retrained, inputs)


@pytest.mark.parametrize(
    ("left", "right", "rows", "columns", "launches", "takes_warpgroups"),
    [
        ("float16", "float16", 4096, 4096, 1, True),
        ("float", "float16", 4096, 512, 1, True),
        ("float", "float", 4096, 4096, 3, True),
        ("float", "float", 128, 128, 1, False),
        ("float16", "float16", 1, 4096, 1, False),
        ("float16", "float16", 65536, 8, 1, False),
    ],
)
def test_only_large_products_take_warpgroups_however_the_operands_lie(
    graphc, tmp_path, left, right, rows, columns, launches, takes_warpgroups
):
    """An input that very many tiles read is rounded once, by a launch of its own."""
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
        product ({left}[{rows}, 4096] x, {right}[4096, {columns}] z) => (y) {{
            a = Cast <to = 10> (x)
            b = Cast <to = 10> (z)
            y = MatMul (a, b)
        }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    options = ("--arch", "sm_90a", "--emit-only")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    (ladder,) = product_ladders(artifact).values()
    assert ("warpgroup" in ladder[0]["schedule"]) == takes_warpgroups
    assert graphc.inspect(artifact)["partitions"][0]["launches"] == launches


@pytest.mark.parametrize("name", hopper_cases.CASES)
def test_products_of_activations(graphc, tmp_path, name):
    case, trace = hopper_cases.make(name), tmp_path / "trace.json"
    onnx.save(case.model, tmp_path / "model.onnx")
    options = ["--arch", "sm_90a", *case.flags]
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    launched = ""
    for number, (inputs, expected) in enumerate(case.calls):
        run = graphc.run(artifact, inputs, "--trace", trace)
        assert_close(run.outputs, expected, case.tolerance, flat=number > 0)
        launched += trace.read_text()
    assert [part for part in case.schedules if part not in launched] == []
    assert not any(kernel["spill_bytes"] for kernel in graphc.inspect(artifact)["kernels"])
    (ladder,) = product_ladders(artifact).values()
    assert mapped_operands(ladder)[0] == (2 if "attention" in ladder[0]["schedule"] else 0)


@pytest.mark.parametrize("size", [64, 128])
def test_a_prompts_attention_is_done_by_wgmma_and_the_copy_engine(tmp_path, size):
    graphc, heads, length = Graphc("sim"), 12, 512
    inputs = {name: normal(1, heads, length, size, dtype=np.float16) for name in "qkv"}
    model = model_from("y = Attention<is_causal = 1, scale = 0.125>(q, k, v)", inputs, opset=23)
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--arch", "sm_90a")
    run = graphc.run(artifact, inputs)
    causal = np.triu(np.full((length, length), -np.inf), 1)
    expected = hopper_cases.attended(*inputs.values(), causal).astype(np.float16)
    assert_close(run.outputs, [expected], 5e-3)

    # The simulator counts mma and wgmma together.
    (ptx,) = (path.read_text() for path in artifact.glob("built/*.sm_90a.ptx"))
    assert set(re.findall(r"\b(wgmma|mma)\.", ptx)) == {"wgmma"}
    counts = run.counts["simulated"]
    products = counts["tensor_core_flops"]
    assert products / (products + counts["scalar_flops"]) >= 0.95
    assert products <= 0.6 * heads * 4 * length * length * size  # not by multiplying what is hidden
