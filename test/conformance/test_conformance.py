"""ONNX's own tests: all of them on the reference evaluator, and a sample compiled.

With --exhaustive, all are compiled for both targets, and so are the `light` networks.
"""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from conformance.backend_suite import (
    DATA,
    DISPUTED_BY_RUNTIME,
    applicable_tests,
    as_case,
    is_disputed,
    refusal_of,
)
from support.cases import check_compiled, evaluator_failures
from support.tool import assert_close, reference_outputs

# One for each kind of kernel or step that the model tests do not reach.
SAMPLE = [
    "test_constant_pad_axes",
    "test_convtranspose_dilations",
    "test_cumsum_2d_negative_axis",
    "test_dft",
    "test_gru_seq_length",
    "test_loop11",
    "test_maxpool_with_argmax_2d_precomputed_pads",
    "test_nonmaxsuppression_two_classes",
    "test_qlinearconv",
    "test_reduce_mean_do_not_keepdims_random",
    "test_reflect_pad",
    "test_resize_upsample_scales_cubic",
    "test_scatternd_max",
    "test_slice_neg_steps",
    "test_unique_sorted_with_axis_3d",
]


def pytest_generate_tests(metafunc):
    exhaustive = metafunc.config.getoption("--exhaustive")
    if "test" in metafunc.fixturenames:
        tests = applicable_tests() if exhaustive else (DATA / "node" / name for name in SAMPLE)
        passing = [t for t in tests if not refusal_of(t.name) and not is_disputed(t.name)]
        metafunc.parametrize("test", passing, ids=lambda test: test.name)
    if "network" in metafunc.fixturenames:
        networks = sorted(DATA.glob("light/*.onnx" if exhaustive else "light/*squeezenet.onnx"))
        metafunc.parametrize("network", networks, ids=lambda network: network.stem)


def test_every_test_passes_on_the_evaluator_or_is_accounted_for(tmp_path):
    names = [as_case(test, tmp_path).name for test in applicable_tests()]
    assert len(set(names)) >= 1564
    failures = evaluator_failures(tmp_path)
    for name in names:
        if expected := "WRONG" if is_disputed(name) else refusal_of(name):
            assert expected in failures.pop(name, ""), name
    assert failures == {}


def test_onnx_runtime_takes_our_side_in_the_disputes(tmp_path):
    for prefix in DISPUTED_BY_RUNTIME:
        # ONNX Runtime has no float16 form, which differs only in the type of the scales.
        (test,) = (t for t in DATA.glob(f"node/{prefix}*") if not t.name.endswith("float16"))
        as_case(test, tmp_path, oracle=reference_outputs)
    assert evaluator_failures(tmp_path) == {}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_compiled(graphc, tmp_path, test, target):
    check_compiled(graphc, as_case(test, tmp_path), tmp_path / "artifact", target)


def test_light_network(graphc, tmp_path, network):
    graph = onnx.load(network).graph
    weights = {tensor.name for tensor in graph.initializer}
    (image,) = (info for info in graph.input if info.name not in weights)
    shape = [dimension.dim_value for dimension in image.type.tensor_type.shape.dim]
    ramp = np.linspace(0, 1, np.prod(shape), endpoint=False, dtype=np.float32).reshape(shape)
    expected = onnx.load_tensor(network.with_name(f"{network.stem}_output_0.pb"))

    artifact = graphc.compile(network, tmp_path / "artifact", "--target", "cpu")
    outputs = graphc.run(artifact, {image.name: ramp}).outputs
    assert_close(outputs, [numpy_helper.to_array(expected)], 1e-3)
