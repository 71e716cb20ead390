"""--weights never mixes a checkpoint with an archive's old weights unawares."""

import numpy as np
import pytest

from support.fx_cases import CASES, arrays
from support.tool import assert_close

CASE = CASES / "tied_weights"
TUNED = arrays(CASE / "weights.npz")


def without(name):
    return {key: value for key, value in TUNED.items() if key != name}


def messages(graphc, tmp_path, weights, status=0):
    np.savez(tmp_path / "weights.npz", **weights)
    options = ["--weights", tmp_path / "weights.npz", "--ops"]
    return graphc("inspect", CASE / "model.pt2", *options, status=status).stderr


@pytest.mark.parametrize("name", ["embed.weight", "head.weight"])
def test_a_refit_replaces_tied_weights_by_either_name(graphc, tmp_path, name):
    np.savez(tmp_path / "weights.npz", **without("embed.weight"), **{name: TUNED["embed.weight"]})
    artifact = graphc.compile(CASE / "model.pt2", tmp_path / "out", "--target", "cpu")
    graphc("refit", artifact, CASE / "model.pt2", "--weights", tmp_path / "weights.npz")
    outputs = graphc.run(artifact, arrays(CASE / "in0.npz")).outputs
    assert_close(outputs, list(arrays(CASE / "out0.npz").values()), 1e-5)


def test_tied_weights_must_agree(graphc, tmp_path):
    table = TUNED["embed.weight"]
    assert not messages(graphc, tmp_path, {**TUNED, "head.weight": table})
    assert "tied" in messages(graphc, tmp_path, {**TUNED, "head.weight": table + 1}, 2)


@pytest.mark.parametrize(
    ("stray", "shape"),
    [("dense.kernel", (3, 3)), ("module.block.mix.weight", (4, 3)), ("block.qkv.weight", (9, 3))],
)
def test_a_tensor_under_another_name_is_refused(graphc, tmp_path, stray, shape):
    weights = {**without("block.mix.weight"), stray: np.ones(shape, np.float32)}
    message = messages(graphc, tmp_path, weights, 2)
    assert f"'{stray}' names no weight, but seems meant for 'block.mix.weight'" in message


def test_what_is_kept_or_not_used_is_listed(graphc, tmp_path):
    # A checkpoint is not expected to hold the buffer `scale`, which is not persistent.
    weights = {**without("head.bias"), "old.scale": np.ones(1, np.float32)}
    kept, unused = messages(graphc, tmp_path, weights).splitlines()
    assert kept.endswith("keep the values in the model's file: head.bias")
    assert unused.endswith("are not used: old.scale")
