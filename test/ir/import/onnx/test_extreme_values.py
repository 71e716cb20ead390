"""Values near the ends of their type's range, where a step on the way can lose the result."""

import numpy as np
import pytest

from support.cases import evaluator_failures, write_case
from support.onnx_text import ints, model_from, normal
from support.tool import reference_outputs

# Their sums, squares and differences pass float16's 65504.
HALVES = np.array([[[60000, 50000, -60000, 40000], [30000, 60000, 20000, -50000]]], np.float16)


@pytest.mark.parametrize(
    ("nodes", "divisor"),
    [
        ("y = ReduceMean (x)", 1),
        ("y = ReduceL2 (x)", 8),
        ("y = ReduceLogSum (x)", 1),
        ("y = ReduceLogSumExp (x)", 1),
        ("y = GlobalAveragePool (x)", 1),
        ("y = GlobalLpPool (x)", 8),
        ("y = AveragePool <kernel_shape = [2]> (x)", 1),
        ("y = LpPool <kernel_shape = [2]> (x)", 8),
        ("y = LpNormalization (x)", 1),
        ("y = MeanVarianceNormalization <axes = [2]> (x)", 1),
        ("y = LayerNormalization (x, small)", 1),
        ("y = RMSNormalization (x, small)", 1),
        ("y = Mean (x, x, x)", 1),
        ("n = Neg (x) y = Sum (x, x, n)", 1),
        ('y = Einsum <equation = "abc,d->ab"> (x, small)', 1),
        ('y = Einsum <equation = "abc,abc,c->ab"> (x, x, small)', 64),
        ("y = SoftmaxCrossEntropyLoss (x, labels)", 1),
    ],
)
def test_statistics_of_halves(gives_for_each, nodes, divisor):
    def inputs(dtype):
        small = np.array([1, 2, 3, 4], dtype) / 1024
        return {"x": HALVES.astype(dtype) / divisor, "small": small, "labels": ints([0, 1, 0, 0])}

    in_floats = model_from(nodes, inputs(np.float32), opset=23 if "RMS" in nodes else 21)
    (y,) = reference_outputs(in_floats, inputs(np.float32))
    assert np.isfinite(y.astype(np.float16)).all()
    gives_for_each(nodes, [(inputs(np.float16), [y.astype(np.float16)])], tolerance=2e-3)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_sampling_far_outside(gives_for_each, mode, padding, corners):
    """Each row of the image is constant, so a point that stays on a row must keep its value."""
    far = [2e7, -2e7, 3e12, -3e12, 1e30, 3e38, -3e38, np.inf, -np.inf]
    middle_row = np.array([[[[x, 0] for x in far]]], np.float32)
    x = normal(1, 1, 5, 1).repeat(6, axis=3)
    if padding == "border":
        x[..., 3:] *= 2
    sides = np.where(np.array(far) > 0, x[0, 0, 2, -1], x[0, 0, 2, 0])
    y = (sides * (padding != "zeros")).reshape(1, 1, 1, -1)
    attributes = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}'
    calls = [({"x": x, "at": middle_row}, [y])]
    gives_for_each(f"y = GridSample <{attributes}> (x, at)", calls, flat=True)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Div (x, by)",
        "y = Mod (x, by)",
        "y = Mod <fmod = 1> (x, by)",
        "n = Shape (x) m = Shape (none) y = Div (n, m)",
        "n = Shape (x) m = Shape (none) y = Mod (n, m)",
    ],
)
def test_an_integer_divided_by_zero_fails_the_run(tmp_path, nodes):
    inputs = {"x": ints(7, -7), "by": ints(2, 0), "none": normal(0)}
    model = model_from(nodes, inputs, dynamic={"x": ["a"], "none": ["b"]})
    write_case(tmp_path / "case", model, [(inputs, [ints(0, 0)])], 0)
    assert "divided by zero" in evaluator_failures(tmp_path)["case"]


def test_the_mean_of_no_integers_is_zero(gives_for_each):
    calls = [({"x": ints()}, [ints(0)]), ({"x": ints(2, 4)}, [ints(3)])]
    gives_for_each("y = ReduceMean (x)", calls, dynamic={"x": ["n"]})
