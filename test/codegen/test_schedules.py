"""Reductions, scans, transposes and windows on the GPU: their results, and what they cost."""

import json
import math

import numpy as np
import onnx
import pytest

from support import schedule_cases
from support.cases import target_options
from support.onnx_text import ints, model_from, normal, reseed
from support.schedule_cases import on_image
from support.tool import Graphc, assert_close, reference_outputs


@pytest.mark.parametrize("name", schedule_cases.CASES)
def test_results(graphc, tmp_path, name):
    case = schedule_cases.make(name)
    onnx.save(case.model, tmp_path / "model.onnx")
    options = [*target_options(graphc, "cuda"), *case.flags]
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    launched = []
    for number, (inputs, expected) in enumerate(case.calls):
        # The second run finds the counters as the first has left them.
        run = graphc.run(artifact, inputs, "--profile", "--repeat", 2)
        assert_close(run.outputs, expected, case.tolerance, flat=number > 0)
        launched += [kernel["schedule"] for kernel in run.counts["profile"]]
    assert [part for part in case.schedules if part not in "\n".join(launched)] == []
    assert not any(kernel["spill_bytes"] for kernel in graphc.inspect(artifact)["kernels"])


@pytest.mark.parametrize("name", ["groups_of_10", "instance_norm"])
def test_norms_of_images_on_the_host(graphc, tmp_path, name):
    case = schedule_cases.make(name)
    onnx.save(case.model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", "cpu")
    for inputs, expected in case.calls:
        assert_close(graphc.run(artifact, inputs).outputs, expected, case.tolerance)


@pytest.fixture
def costs(tmp_path):
    """On the simulator, for each element of the one input."""
    reseed()

    def measure(nodes, inputs, weights=None, flags=(), least_efficiency=0.9, **options):
        graphc, model = Graphc(), model_from(nodes, inputs, weights, **options)
        onnx.save(model, tmp_path / "model.onnx")
        flags = ["--arch", "compute_80", *flags]
        artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *flags)
        run = graphc.run(artifact, inputs, "--trace", tmp_path / "trace.json")
        assert_close(run.outputs, reference_outputs(model, inputs), 2e-2, flat=True)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        launches = [each for each in events if each["ph"] == "X" and each["args"]["simulated"]]
        (given,), counts = inputs.values(), run.counts["simulated"]
        assert counts["sector_efficiency"] >= least_efficiency
        assert counts["bank_conflict_factor"] <= 1.1
        assert min(launch["args"]["blocks"] for launch in launches) >= 16
        return {
            "launches": len(launches),
            "passes": (counts["global_load_bytes"] + counts["global_store_bytes"]) / given.nbytes,
            "instructions": 32 * 1000 * sum(launch["dur"] for launch in launches) / given.size,
        }

    return measure


@pytest.mark.parametrize(
    ("nodes", "shape", "sizes", "passes"),
    [
        ("y = Softmax(x)", (1, 40_000), ["batch", "length"], 4),
        ("size = Abs(x)  y = CumSum(size, one)", (1, 40_000), ["batch", "length"], 3),
        ("y = ReduceL1(x)", (40_000,), ["length"], 1),
        ("y = ReduceL1(x, down)", (1024, 64), [1024, 64], 1),
        ("y = ReduceL1(x, down)", (2048, 24), ["pixels", 24], 1),
        ("y = Transpose(x)", (128, 256), [128, 256], 2),
        ("y = Transpose(x)", (197, 512), [197, 512], 2),
        ("y = Transpose(x)", (8192, 3), ["pixels", 3], 2),
    ],
)
def test_costs_of_rows_and_columns(costs, nodes, shape, sizes, passes):
    weights = {"one": np.array(1), "down": ints(0)}
    weights = {name: weight for name, weight in weights.items() if name in nodes}
    counted = costs(nodes, {"x": normal(*shape)}, weights, dynamic={"x": sizes})
    assert counted["launches"] == 1
    assert counted["passes"] <= 1.05 * passes


@pytest.mark.parametrize(
    ("taps", "dtype", "form"),
    [
        ((3, 3), np.float32, "pads = [1, 1, 1, 1]"),
        ((7, 7), np.float16, "pads = [3, 3, 3, 3]"),
        ((5, 5), np.float16, "pads = [4, 4, 4, 4], dilations = [2, 2]"),
    ],
)
def test_costs_of_depthwise_convolutions(costs, taps, dtype, form):
    nodes = on_image(f"z = Conv<group = 64, {form}>(x, w)")
    inputs, weights = (
        {"image": normal(1, 28, 28, 64, dtype=dtype)},
        {"w": normal(64, 1, *taps, dtype=dtype)},
    )
    counted = costs(nodes, inputs, weights, ["--precision", "fp16"])
    assert counted["passes"] <= 14
    assert counted["instructions"] <= 3 * math.prod(taps) + 32


@pytest.mark.parametrize(("groups", "stored"), [(8, 10), (80, 1)])
def test_a_norm_of_a_channels_last_image_is_one_launch(costs, groups, stored):
    """`stored` is the type of the result."""
    nodes = on_image(f"""c = Conv(x, w)
        n = GroupNormalization<num_groups = {groups}>(c, gain, bias)
        gate = Sigmoid(n)  active = Mul(n, gate)  z = Cast<to = {stored}>(active)""")
    weights = {"w": normal(80, 80, 1, 1), "gain": normal(80), "bias": normal(80)}
    assert costs(nodes, {"image": normal(1, 48, 48, 80)}, weights)["launches"] == 2


@pytest.mark.parametrize(
    ("outputs", "launches"), [("y", 1), ("y, mean", 2), ("y, centred", 2), ("y, other", 3)]
)
def test_statistics_stay_apart_only_if_more_is_wanted_of_them(tmp_path, outputs, launches):
    reseed()
    nodes = """mean = ReduceMean(x, down)  centred = Sub(x, mean)  y = Tanh(centred)
        other = Mul(z, mean)"""
    graphc, inputs = Graphc(), {"x": normal(300, 24), "z": normal(7, 24)}
    model = model_from(nodes, inputs, {"down": ints(0)}, outputs)
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--arch", "compute_80")
    run = graphc.run(artifact, inputs)
    assert_close(run.outputs, reference_outputs(model, inputs), 1e-5)
    assert run.counts["kernel_launches"] == launches


def test_a_few_channels_are_pooled_where_they_lie(costs):
    nodes = """z = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(image)
        y = Transpose<perm = [0, 2, 3, 1]>(z)"""
    assert costs(nodes, {"image": normal(1, 2, 128, 128)}, least_efficiency=0.7)["launches"] == 1


def test_a_channels_first_image_is_turned_once_for_its_windows(costs):
    nodes = (
        "z = Conv<group = 32, pads = [1, 1, 1, 1]>(image, w)  y = Transpose<perm = [0, 2, 3, 1]>(z)"
    )
    assert (
        costs(nodes, {"image": normal(1, 32, 32, 32)}, {"w": normal(32, 1, 3, 3)})["launches"] == 2
    )


def test_scans_and_scatters_read_what_is_turned_for_them(costs):
    x = {"x": normal(128, 160)}
    assert costs("y = CumSum(x, down)", x, {"down": np.array(0)})["launches"] == 3
    rows = np.broadcast_to(np.arange(160)[::-1, None], (160, 128)).copy()
    nodes = "t = Transpose(x)  y = ScatterElements(zeros, rows, t)"
    costs(nodes, x, {"zeros": np.zeros((160, 128), np.float32), "rows": rows})
