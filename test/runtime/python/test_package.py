"""The Python package, over the build folder's library and command line."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import graphc as package
from support.fx_cases import CASES, arrays
from support.models import ModelBuilder
from support.tool import assert_close, reference_outputs

X = np.random.default_rng(0).standard_normal((5, 4), np.float32)


class OnlyDLPack:
    """Another library's tensor."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def only(outputs):
    (value,) = outputs.values()
    return value


@pytest.fixture(scope="module", params=["cuda", "cpu"])
def build(request, graphc, tmp_path_factory):
    def compile_and_load(model, **options):
        folder = tmp_path_factory.mktemp("artifact")
        package.compile(model, folder, target=request.param, arch=["sm_80"], **options)
        return package.load(folder, graphc.device)

    return compile_and_load


def save_model(path, seed=0):
    b = ModelBuilder(seed)
    result = b.op("Tanh", b.linear(b.input("x", ["rows", 4]), 4, 4))
    onnx.save(b.finish({result: ["rows", 4]}), path)
    return path


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("source") / "model.onnx")


@pytest.fixture(scope="module")
def model(build, source):
    return build(source, dims={"rows": (0, 64)})


def test_a_model_describes_itself_and_runs_every_shape(model, source):
    assert model.inputs == {"x": package.TensorSpec("x", "float32", (None, 4), "[rows, 4]")}
    results = [only(model.run({"x": X[:rows]})) for rows in (5, 0, 2)]
    for result in results:  # Later runs leave earlier results alone.
        assert_close([result], reference_outputs(source, {"x": X[: len(result)]}), 1e-5)


def test_inputs_come_in_many_forms(model):
    frozen = X.copy()
    frozen.flags.writeable = False
    misaligned = np.frombuffer(b"-" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    expected = only(model.run({"x": X}))
    for form in (X.tolist(), np.asfortranarray(X), X.astype(">f4"), frozen, misaligned):
        np.testing.assert_array_equal(only(model.run({"x": form})), expected)
    for form in (OnlyDLPack(X), X.astype(np.float64), OnlyDLPack(X.astype(np.float64))):
        np.testing.assert_array_equal(only(model.run({"x": form})), expected)


def test_integers_are_converted_and_never_wrapped(build):
    graph = "(int32[n] x, int64[n] y) => (int32[n] a, int64[n] b) { a = Neg(x)  b = Neg(y) }"
    model = build(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]> g ' + graph))
    small = np.int32([7])
    outputs = model.run({"x": np.int64([2**31 - 1]), "y": small})
    assert [value.item() for value in outputs.values()] == [1 - 2**31, -7]
    large = np.int64([2**32 + 5])
    for form in (large, [large[0]], large.tolist(), [np.array(large[0])], OnlyDLPack(large)):
        with pytest.raises(package.InputError, match="'x': it holds 4294967301"):
            model.run({"x": form, "y": small})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "'x' is missing"),
        ({"x": X, "y": X}, "no input 'y'; it has x"),
        (X, "by name: x"),
        ({"x": X.astype(np.float16)}, "f16"),
        ({"x": X.astype(np.float64) * 1e300}, "which the model's float32 cannot"),
        ({"x": X.astype(np.complex64)}, "no element type complex64"),
        ({"x": [[1, 2], [3]]}, "'x'"),
        ({"x": X[:, :3]}, r"\[5, 3\]"),
        ({"x": np.zeros((65, 4), np.float32)}, "64"),
        ({"x": OnlyDLPack(X[::2])}, "dense"),
    ],
)
def test_a_bad_input_is_named_and_the_session_goes_on(model, inputs, cause):
    expected = only(model.run({"x": X}))
    with pytest.raises(package.InputError, match=cause):
        model.run(inputs)
    np.testing.assert_array_equal(only(model.run({"x": X})), expected)


@pytest.mark.parametrize("stream", [None, 0])
def test_one_sessions_output_feeds_another_on_the_device(model, stream):
    first, second = model.session(), model.session()
    tensor = only(first.run_on_device({"x": X}, stream=stream))
    assert (tensor.shape, tensor.dtype, tensor.device) == ((5, 4), "float32", model.device)
    expected = only(model.run({"x": only(model.run({"x": X}))}))
    for given in (tensor, OnlyDLPack(tensor)):
        result = only(second.run_on_device({"x": given}, stream=stream))
        assert second.stats.host_to_device_bytes == second.stats.device_to_host_bytes == 0
        np.testing.assert_array_equal(result.numpy(), expected)


def test_outputs_go_where_the_caller_allocates(model):
    session, target = model.session(), np.zeros((5, 4), np.float32)
    assert only(session.run_on_device({"x": X}, lambda spec, shape: target)) is target
    np.testing.assert_array_equal(target, only(model.run({"x": X})))
    for unfit in (
        target[:4],
        target.astype(np.int32),
        target.astype(np.float64),
        np.asfortranarray(target),
    ):
        with pytest.raises(package.InputError, match="dense, writable float32"):
            session.run_on_device({"x": X}, lambda spec, shape, unfit=unfit: unfit)


def test_a_dlpack_export_keeps_its_memory_alive_and_then_frees_it(source, tmp_path):
    model = package.load(package.compile(source, tmp_path / "out", target="cpu"))
    expected = only(model.run({"x": X}))
    tensor = only(model.session().run_on_device({"x": X}))
    shared, watchers = np.from_dlpack(tensor), [weakref.ref(tensor), weakref.ref(model)]
    gc.disable()  # No cycle may hold a device's memory.
    try:
        del tensor, model
        np.testing.assert_array_equal(shared, expected)
        assert all(watcher() is not None for watcher in watchers)
        del shared
        assert all(watcher() is None for watcher in watchers)
    finally:
        gc.enable()


def test_threads_share_a_model_or_a_session(model):
    inputs = [{"x": X[: 1 + i % 5] * i} for i in range(24)]
    expected = [only(model.run(each)) for each in inputs]
    with ThreadPoolExecutor(4) as pool:
        for run in (model.run, lambda each: model.session(threads=1).run(each)):
            assert_close(list(map(only, pool.map(run, inputs))), expected, 0)


def test_a_running_model_takes_new_weights(graphc, source, tmp_path):
    model = package.load(package.compile(source, tmp_path / "old"), graphc.device)
    model.run({"x": X})
    newer = save_model(tmp_path / "newer.onnx", seed=1)
    model.replace_weights(package.compile(newer, tmp_path / "new"))
    assert_close([only(model.run({"x": X}))], reference_outputs(newer, {"x": X}), 1e-5)


def test_states_carry_over_and_can_be_saved_and_reset(build):
    case = CASES / "cache"
    session = build(case / "model.pt2").session()

    def step(number):
        outputs = session.run(arrays(case / f"in{number}.npz"))
        assert_close(list(outputs.values()), list(arrays(case / f"out{number}.npz").values()), 1e-4)

    step(0)
    saved = {name: session.state(name) for name in session.model.states}
    step(1)
    session.reset_states()
    step(0)
    session.reset_states()
    for name, value in saved.items():
        session.set_state(name, value)
    step(1)


def one_node(operator, given, result):
    """`given` and `result` are an element type and a shape."""
    x, y = (helper.make_tensor_value_info(*each) for each in (("x", *given), ("y", *result)))
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "model", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def test_an_output_whose_shape_depends_on_the_data(build):
    model = build(one_node("NonZero", (TensorProto.BOOL, [3]), (TensorProto.INT64, [1, None])))
    inputs = {"x": [True, False, True]}
    assert model.run(inputs)["y"].tolist() == [[0, 2]]
    assert model.session().run_on_device(inputs)["y"].numpy().tolist() == [[0, 2]]


def test_numpy_carries_bfloat16_as_float32(build):
    model = build(one_node("Neg", *[(TensorProto.BFLOAT16, [4])] * 2))
    ties = np.array([1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(model.run({"x": ties})["y"], [-1, -1 - 2**-6, -np.inf, np.nan])


def test_failures_have_their_kinds(source, tmp_path, monkeypatch):
    with pytest.raises(package.InputError, match="Frobnicate"):
        package.compile(one_node("Frobnicate", *[(TensorProto.FLOAT, [1])] * 2), tmp_path / "out")
    with pytest.raises(package.InputError, match="not a dict"):
        package.compile({}, tmp_path / "out")
    with pytest.raises(package.InputError, match=r"manifest\.json"):
        package.load(tmp_path)
    monkeypatch.setenv("CXX", "/nowhere")
    with pytest.raises(package.MachineError, match="/nowhere"):
        package.compile(source, tmp_path / "out", target="cpu", shapes={"x": (2, 4)})
    monkeypatch.setenv("GRAPHC_HOME", str(tmp_path))
    with pytest.raises(package.MachineError, match="GRAPHC_HOME"):
        package.compile(source, tmp_path / "out")


def test_the_command_line_is_inside():
    def run(argument):
        return subprocess.run([sys.executable, "-m", "graphc", argument], capture_output=True)

    assert run("--version").stdout.decode() == f"graphc {package.version()}\n"
    assert run("frobnicate").returncode == 2
