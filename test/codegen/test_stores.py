"""A kernel may have several results, and may store one straight into a concatenation."""

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs

pytestmark = pytest.mark.parametrize("target", ["cpu", "cuda"])


@pytest.fixture
def launches(graphc, tmp_path, target):
    """Of a model that gives the right results for each set of inputs."""
    reseed()

    def count(nodes, runs, weights=None, tolerance=1e-5, **options):
        model = model_from(nodes, runs[0], weights, **options)
        onnx.save(model, tmp_path / "model.onnx")
        artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target)
        for inputs in runs:
            outputs = graphc.run(artifact, inputs).outputs
            assert_close(outputs, reference_outputs(model, inputs), tolerance)
        return sum(kernel["launches"] for kernel in graphc.inspect(artifact)["kernels"])

    return count


@pytest.mark.parametrize("width", [37, 64, 5000])
def test_a_residual_sum_shares_the_kernel_of_its_norm(launches, width):
    runs = [{"a": normal(rows, width), "b": normal(rows, width)} for rows in (5, 1)]
    nodes = "sum = Add(a, b)  y = LayerNormalization(sum, gain)"
    shapes = {name: ["rows", width] for name in "ab"}
    assert launches(nodes, runs, {"gain": normal(width)}, outputs="y, sum", dynamic=shapes) == 1


def test_softmax_shares_the_kernel_of_its_argmax(launches):
    runs = [{"x": normal(rows, width)} for rows, width in [(7, 10), (2, 333), (3, 1)]]
    nodes = "p = Softmax(x)  best = ArgMax<axis = 1>(p)"
    assert launches(nodes, runs, outputs="p, best", dynamic={"x": ["rows", "width"]}) == 1


def test_a_statistic_of_each_row_is_stored_beside_the_rows(launches):
    nodes = "peak = ReduceMax(x, last)  y = Sub(x, peak)"
    assert launches(nodes, [{"x": normal(9, 48)}], {"last": ints(1)}, outputs="y, peak") == 1


def test_an_epilogue_stores_values_of_two_types(launches):
    nodes = "m = MatMul(x, w)  r = Relu(m)  y = Cast<to = 10>(r)"
    runs = [{"x": normal(33, 24)}]
    assert launches(nodes, runs, {"w": normal(24, 20)}, 1e-3, outputs="y, m") == 1


def test_a_stored_value_is_read_as_it_is_stored(graphc, tmp_path, target):
    # 2048 + 1 is no f16, so a reader that took the unrounded sum would give 1.
    inputs = {"a": np.array([2048, 3] * 4, np.float16), "b": np.ones(8, np.float16)}
    model = model_from("sum = Add(a, b)  y = Sub(sum, a)", inputs, outputs="y, sum")
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target)
    y, total = graphc.run(artifact, inputs).outputs
    assert y.tolist() == (total - inputs["a"]).tolist() == [0, 1] * 4


@pytest.mark.parametrize("widths", [(16, 24, 8), (9, 13, 11)])
def test_products_store_into_their_concatenation(launches, widths):
    weights = {f"w{i}": normal(12, width) for i, width in enumerate(widths)}
    nodes = " ".join(f"m{i} = MatMul(x{i}, w{i})  p{i} = Tanh(m{i})" for i in range(3))
    nodes += " y = Concat<axis = 1>(p0, p1, p2)"
    runs = [{f"x{i}": normal(rows, 12) / 4 for i in range(3)} for rows in (19, 1)]
    shapes = {f"x{i}": ["rows", 12] for i in range(3)}
    assert launches(nodes, runs, weights, dynamic=shapes) == 3


def test_a_piece_with_another_reader_is_stored_twice(launches):
    weights = {name: normal(16, 16, 3, 3) / 12 for name in ("w0", "w1")}
    weights["w2"] = normal(8, 32, 3, 3) / 12
    pads = "pads = [1, 1, 1, 1]"
    nodes = f"""x = Transpose<perm = [0, 3, 1, 2]>(image)
        a = Conv<{pads}>(x, w0)  skip = Relu(a)  b = Conv<{pads}>(skip, w1)
        both = Concat<axis = 1>(b, skip)  c = Conv<{pads}>(both, w2)
        y = Transpose<perm = [0, 2, 3, 1]>(c)"""
    assert launches(nodes, [{"image": normal(2, 9, 7, 16)}], weights, 1e-4) == 3


def test_pieces_that_no_kernel_computes_are_copied_together(launches):
    nodes = "s = Softmax(x)  y = Concat<axis = 0>(a, b, s)"
    runs = [{"x": normal(3, 8), "a": normal(rows, 8), "b": normal(2, 8)} for rows in (4, 0)]
    assert launches(nodes, runs, dynamic={"a": ["rows", 8]}) == 2


def test_shared_blocks_fill_one_concatenation(graphc, launches, tmp_path):
    steps = 6
    weights = {f"{name}{t}": normal(16, 16) / 4 for name in "uv" for t in range(steps)}
    nodes = " ".join(
        f"""a{t} = MatMul(h{t}, u{t})  b{t} = Relu(a{t})  c{t} = MatMul(b{t}, v{t})
            d{t} = Add(c{t}, h{t})  h{t + 1} = Tanh(d{t})"""
        for t in range(steps)
    )
    nodes += f" y = Concat<axis = 0>({', '.join(f'h{t + 1}' for t in range(steps))})"
    assert launches(nodes, [{"h0": normal(3, 16)}], weights) == 2 * steps
    assert graphc.inspect(tmp_path / "out")["subgraphs"][0]["calls"] >= steps - 1
    assert "copy" not in (tmp_path / "out/manifest.json").read_text()
