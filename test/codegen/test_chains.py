"""Host kernels that take turns at bands of lines, and the statistics that ride on them."""

import re

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed
from support.tool import assert_close, reference_outputs

# A symbolic side counts as 128 when chains are chosen, so these images count as large.
IMAGE = ["n", 16, "h", "w"]
# Small images run stage by stage. Wide ones take many bands, whose windows slide.
SHAPES = [(1, 16, 3, 5), (3, 16, 23, 9), (1, 16, 61, 400), (0, 16, 8, 8)]


def convolution(columns, channels, *window):
    return normal(columns, channels, *window) / np.float32(np.sqrt(channels * np.prod(window)))


def check(graphc, folder, nodes, weights, declared, shapes, *options, judge=None):
    """Gives the schedules. Neither the bands nor the threads may change a bit of the result."""
    example = {"x": normal(*shapes[0])}
    model = folder / "model.onnx"
    onnx.save(model_from(nodes, example, weights, dynamic={"x": declared}), model)
    options = ("--target", "cpu", *options)
    chained = graphc.compile(model, folder / "chained", *options)
    apart = graphc.compile(model, folder / "apart", *options, "--disable", "chains")
    for shape in shapes:
        inputs = {"x": normal(*shape)}
        (wanted,) = graphc.run(apart, inputs).outputs
        if wanted.size:
            assert_close([wanted], reference_outputs(judge or model, inputs), 1e-4)
        for threads in (1, 3):
            (y,) = graphc.run(chained, inputs, "--threads", threads).outputs
            np.testing.assert_array_equal(y, wanted)
    return [kernel["schedule"] for kernel in graphc.inspect(chained)["kernels"]]


def stages_in(schedules):
    return [each.count(";") + 1 for each in schedules if each.startswith("in bands")]


def test_widening_depthwise_and_narrowing(graphc, tmp_path, cpu):
    stride = 1 if cpu == "portable" else 2
    reseed()
    nodes = f"""wide = Conv(x, a)  active = Relu(wide)
        deep = Conv<group = 72, pads = [2, 2, 2, 2], strides = [{stride}, {stride}]>(active, b)
        y = Conv(deep, c)"""
    weights = {"a": convolution(72, 16, 1, 1), "b": convolution(72, 1, 5, 5)}
    weights["c"] = convolution(8, 72, 1, 1)
    schedules = check(graphc, tmp_path, nodes, weights, IMAGE, SHAPES, "--cpu", cpu)
    assert max(stages_in(schedules)) >= 3


def test_enlarging_winograd_and_pooling(graphc, tmp_path):
    reseed()
    nodes = """plain = Conv(x, a)  wide = Relu(plain)  large = Resize(wide, , twice)
        mixed = Conv<pads = [1, 1, 1, 1]>(large, b)  active = Relu(mixed)
        y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)"""
    weights = {"a": convolution(32, 16, 1, 1), "b": convolution(32, 32, 3, 3)}
    weights["twice"] = np.array([1, 1, 2, 2], np.float32)
    schedules = check(graphc, tmp_path, nodes, weights, IMAGE, SHAPES)
    assert any("packed weights; Winograd" in each for each in schedules)


def test_one_axis_with_dilations(graphc, tmp_path):
    reseed()
    nodes = """plain = Conv(x, a)  wide = Relu(plain)
        first = Conv<pads = [9, 9], dilations = [3]>(wide, b)  active = Relu(first)
        deep = Conv<group = 80, pads = [3, 0]>(active, c)  y = Conv(deep, d)"""
    weights = {"a": convolution(80, 16, 1), "b": convolution(80, 80, 6)}
    weights |= {"c": convolution(80, 1, 4), "d": convolution(16, 80, 1)}
    shape = (2, 16, 5003)
    schedules = check(graphc, tmp_path, nodes, weights, shape, [shape])
    assert any("1x4 tiles; depthwise" in each for each in schedules)


def test_the_last_stage_stores_a_piece_in_place(graphc, tmp_path):
    reseed()
    nodes = """wide = Conv(x, a)  active = Relu(wide)  narrow = Conv(active, b)
        left = Relu(narrow)
        right = Conv<pads = [1, 1, 1, 1]>(x, c)  both = Concat<axis = 1>(right, left)
        y = Conv<strides = [2, 2]>(both, d)"""
    weights = {"a": convolution(32, 16, 1, 1), "b": convolution(16, 32, 1, 1)}
    weights |= {"c": convolution(8, 16, 3, 3), "d": convolution(8, 24, 1, 1)}
    assert stages_in(check(graphc, tmp_path, nodes, weights, IMAGE, SHAPES))
    assert " place " in (tmp_path / "chained/graph.ir").read_text()


def test_squeeze_and_excite_rides_on_its_neighbours(graphc, tmp_path):
    reseed()
    nodes = """plain = Conv(x, a)  wide = Relu(plain)
        deep = Conv<group = 40, pads = [1, 1, 1, 1]>(wide, b)
        mean = GlobalAveragePool(deep)  logits = Conv(mean, c)  gate = Sigmoid(logits)
        gated = Mul(deep, gate)  y = Conv(gated, d)"""
    weights = {"a": convolution(40, 16, 1, 1), "b": convolution(40, 1, 3, 3)}
    weights |= {"c": convolution(40, 40, 1, 1), "d": convolution(16, 40, 1, 1)}
    schedules = check(graphc, tmp_path, nodes, weights, IMAGE, SHAPES)
    assert any("depthwise convolution; rows" in each for each in schedules)
    assert any(each.startswith("in bands: elementwise") for each in schedules)


@pytest.mark.parametrize("groups", [4, 32])
def test_a_group_norm_reads_its_image_once_and_keeps_its_digits(graphc, tmp_path, groups):
    reseed()
    nodes = f"""wide = Conv<pads = [1, 1, 1, 1]>(x, a, offset)
        norm = GroupNormalization<num_groups = {groups}>(wide, scale, shift)
        y = Transpose<perm = [0, 2, 3, 1]>(norm)"""
    weights = {"a": convolution(32, 16, 3, 3), "scale": normal(32), "shift": normal(32)}
    shape = (2, 16, 70, 90)
    # An offset changes nothing, unless a sum of plain squares drowns in it, as ONNX Runtime's does.
    judge = model_from(nodes, {"x": normal(*shape)}, weights | {"offset": np.zeros(32, np.float32)})
    weights["offset"] = np.full(32, 100, np.float32)
    schedules = check(graphc, tmp_path, nodes, weights, shape, [shape], judge=judge)
    assert "4x4 tiles; rows" in schedules[0]
    image = "f32[2, 70, 90, 32]"
    bodies = re.findall(r"^func fused\w+\((.*)\)", (tmp_path / "apart/graph.ir").read_text(), re.M)
    assert sum(image in parameters for parameters in bodies) == 2  # the statistics, and the result
