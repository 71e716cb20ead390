"""ONNX's own tests, by ONNX's own rule.

The quick tier runs all on the reference evaluator and compiles a sample. The slow tier compiles all
in batches, and --exhaustive each alone.
"""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from conformance.backend_suite import (
    DATA,
    DISPUTED_BY_RUNTIME,
    EXPECT_NOISE,
    applicable_folders,
    applicable_tests,
    expected_failure,
    read_test,
)
from conformance.batches import batches, compiled_failures
from conformance.light_networks import with_random_weights
from support.cases import check_compiled, evaluator_failures
from support.closeness import worst_error
from support.tool import assert_close, reference_outputs

TARGETS = pytest.mark.parametrize("target", ["cuda", "cpu"])
SHARES = 8  # of the batches, so that workers can divide them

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
    if "folder" in metafunc.fixturenames:
        exhaustive = metafunc.config.getoption("--exhaustive")
        folders = applicable_folders() if exhaustive else (DATA / "node" / name for name in SAMPLE)
        passing = [folder for folder in folders if not expected_failure(folder.name)]
        metafunc.parametrize("folder", passing, ids=lambda folder: folder.name)


def test_every_test_passes_on_the_evaluator_or_is_accounted_for(tmp_path):
    names = [test.write(tmp_path).name for test in applicable_tests()]
    assert len(set(names)) >= 1564
    failures = evaluator_failures(tmp_path)
    for name in names:
        if expected := expected_failure(name):
            assert expected in failures.pop(name, ""), name
    assert failures == {}


def test_onnx_runtime_takes_our_side_in_the_disputes(tmp_path):
    for prefix in DISPUTED_BY_RUNTIME:
        # ONNX Runtime has no float16 form, which differs only in the type of the scales.
        (folder,) = (f for f in DATA.glob(f"node/{prefix}*") if not f.name.endswith("float16"))
        test = read_test(folder)
        calls = [(inputs, reference_outputs(test.model, inputs)) for inputs, _ in test.calls]
        replace(test, calls=calls).write(tmp_path)
    assert evaluator_failures(tmp_path) == {}


@TARGETS
def test_the_tests_that_expect_noise_pass_with_exact_values(graphc, tmp_path, target):
    exact = []
    for name in EXPECT_NOISE:
        test = read_test(DATA / "node" / name)
        ((inputs, _),) = test.calls
        y = np.fft.ifft(inputs["x"].astype(float) @ [1, 1j], axis=1)
        exact.append(replace(test, calls=[(inputs, [np.float32(np.stack([y.real, y.imag], -1))])]))
    for batch in batches(exact):
        assert compiled_failures(graphc, batch, tmp_path, target) == {}


@TARGETS
def test_compiled(graphc, tmp_path, folder, target):
    check_compiled(graphc, read_test(folder).write(tmp_path), tmp_path / "artifact", target)


@pytest.mark.slow
@TARGETS
@pytest.mark.parametrize("share", range(SHARES))
def test_every_test_passes_compiled(graphc, tmp_path, share, target):
    passing = [test for test in applicable_tests() if not expected_failure(test.name)]
    own = list(batches(passing))[share::SHARES]
    assert own
    failures = {}
    for batch in own:
        failures |= compiled_failures(graphc, batch, tmp_path, target)
    assert not failures, "\n".join(f"{name}: {message}" for name, message in failures.items())


def test_a_batch_names_the_tests_that_fail(graphc, tmp_path):
    right, wrong, refused = (read_test(DATA / f"node/test_{op}") for op in ("abs", "neg", "exp"))
    wrong = replace(wrong, calls=[(inputs, [y * 1.002]) for inputs, (y,) in wrong.calls])
    refused.model.graph.node[0].op_type = "Unheard"
    failures = compiled_failures(graphc, [refused, right, wrong], tmp_path, "cuda")
    assert list(failures) == ["test_exp", "test_neg"]
    assert "Unheard" in failures["test_exp"]
    assert "WRONG" in failures["test_neg"]
    assert "WRONG" in evaluator_failures(wrong.write(tmp_path))["test_neg"]


@pytest.mark.parametrize(
    "network",
    [
        pytest.param(path, id=path.stem, marks=() if "squeeze" in path.stem else pytest.mark.slow)
        for path in sorted(DATA.glob("light/*.onnx"))
    ],
)
def test_light_network(graphc, tmp_path, network):
    model = tmp_path / "model.onnx"
    onnx.save(weighted := with_random_weights(network), model)
    (image,) = weighted.graph.input
    shape = [dimension.dim_value for dimension in image.type.tensor_type.shape.dim]
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    pixels = noise * np.linspace(0, 2, shape[-1], dtype=np.float32)
    expected, mirrored = (
        reference_outputs(model, {image.name: each}) for each in (pixels, pixels[..., ::-1])
    )
    assert worst_error(mirrored[0], expected[0]) > 2e-3, "the image hardly reaches the logits"

    artifact = graphc.compile(model, tmp_path / "artifact", "--target", "cpu")
    assert_close(graphc.run(artifact, {image.name: pixels}).outputs, expected, 1e-4)
    for large in (model, artifact / "weights.safetensors"):  # pytest keeps its folders
        large.unlink()
