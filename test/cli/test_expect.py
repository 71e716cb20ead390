"""How `run --expect` judges an output, and that the tests' own rule is the same."""

import json

import numpy as np
import onnx
import pytest

from support.closeness import assert_close, worst_error
from support.models import ModelBuilder

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.standard_normal((8, 500))
NOISE = RANDOM.standard_normal((8, 500))
LOWEST = np.finfo(np.float32).min


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def masked(x, mask, kept):
    return np.where(np.arange(x.shape[-1]) < kept, x, x + mask)


def peak(rest):
    return [[11] + [rest] * 999]


# What was computed, and what was expected. No precision's default tolerance may excuse these.
WRONG = {
    "one_mask": ([[1, 2, 3, -1e9]], [[900, -500, 3000, -1e9]]),
    "half_masked": (masked(NOISE, LOWEST, 250), masked(NORMAL, LOWEST, 250)),
    "nearly_all_masked": (masked(NOISE, -1e4, 3), masked(NORMAL, -1e4, 3)),
    "two_masks": ([[1, -1e9, -2e9, LOWEST]], [[2, -1e9, -2e9, LOWEST]]),
    "zeros_and_masks": ([[5, 0, -1e9, -1e9]], [[0, 0, -1e9, -1e9]]),
    "lost_ones": (peak(0), peak(1)),
    "stray_ones": (peak(1), peak(0)),
    "lost_tail": (softmax(3 * NORMAL) * (NORMAL > 1), softmax(3 * NORMAL)),
    "tiny": (1e-20 * NOISE, 1e-20 * NORMAL),
    "beside_infinity": ([[2, np.inf, np.nan]], [[1, np.inf, np.nan]]),
}
# These are off by what fp16 loses.
ROWS = np.logspace(3, -3, 8)[:, None]
RIGHT = {
    "normal": (NORMAL + 2e-3 * NOISE, NORMAL),
    "masked": (masked(NORMAL + 2e-3 * NOISE, -1e9, 100), masked(NORMAL, -1e9, 100)),
    "sparse": (np.maximum(NORMAL + 1e-3 * NOISE - 2, 0), np.maximum(NORMAL - 2, 0)),
    "softmax": (softmax(3 * NORMAL + 6e-3 * NOISE), softmax(3 * NORMAL)),
    "rows_of_all_sizes": (ROWS * (NORMAL + 2e-3 * NOISE), ROWS * NORMAL),
    "cancellation": (np.eye(8, 500) + 5e-4 * NOISE, np.eye(8, 500) + 1e-7 * NORMAL),
    "empty": (np.zeros((2, 0)), np.zeros((2, 0))),
}


@pytest.fixture(scope="module")
def judge(graphc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expect")
    b = ModelBuilder()
    result = b.op("Neg", b.input("x", ["rows", "columns"]))
    onnx.save(b.finish({result: ["rows", "columns"]}), folder / "model.onnx")
    artifact = graphc.compile(folder / "model.onnx", folder / "out", "--target", "cpu")

    def comparison(got, expected, tolerance, status):
        np.save(folder / "x.npy", -got)
        np.save(folder / "y.npy", expected)
        files = ["-i", folder / "x.npy", "--expect", folder / "y.npy"]
        result = graphc("run", artifact, *files, "--tolerance", tolerance, "--json", status=status)
        return json.loads(result.stdout)["comparisons"][0]

    return comparison


@pytest.mark.parametrize("name", WRONG)
def test_large_values_excuse_no_others(judge, name):
    got, expected = map(np.float32, WRONG[name])
    assert judge(got, expected, 0.1, 1)["error"] == pytest.approx(worst_error(got, expected), 1e-3)
    with pytest.raises(AssertionError, match="beyond"):
        assert_close([got], [expected], 0.1)


@pytest.mark.parametrize("name", RIGHT)
def test_rounding_passes(judge, name):
    got, expected = map(np.float32, RIGHT[name])
    assert judge(got, expected, 0.02, 0)["error"] == pytest.approx(worst_error(got, expected), 1e-3)
    assert_close([got], [expected], 0.02, flat=name == "cancellation")


FLAT = {
    "equally_likely": np.full((1, 1000), 1e-3),
    "equal_but_for_rounding": 1e-3 + 1e-9 * NORMAL,
    "drowned_by_a_bias": 1e6 + NORMAL,
    "one_hot": softmax(200 * np.eye(8, 500)),
    "saturated": np.tanh(1e9 * NORMAL),
    "not_a_number": np.full(9, np.nan),
    "clipped_levels": np.clip(1e9 * NORMAL, -128, 127).astype(np.int8),
    "one_class": np.full(16, 3),
}


@pytest.mark.parametrize("name", FLAT)
def test_the_tests_refuse_expected_values_that_tell_nothing(name):
    with pytest.raises(AssertionError, match="constant or saturated"):
        assert_close([FLAT[name]], [FLAT[name]], 1e-4)
    assert_close([FLAT[name], NORMAL], [FLAT[name], NORMAL], 1e-4)


def test_the_expected_type_may_be_wider(judge):
    got = np.float32(NORMAL)
    judge(got, NORMAL, 1e-7, 0)
    judge(got, NORMAL + 1e-2, 1e-4, 1)
    assert "expected i64" in judge(got, np.int64(NORMAL), 1, 1)["summary"]
