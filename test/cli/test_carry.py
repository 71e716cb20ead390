"""--carry and --last on the command line, and the exports that take a first step."""

import json
import shutil

import numpy as np
import onnx
import pytest

from support.decoders import VOCABULARY, WIDTH, ByHand, decoder, empty_caches
from support.onnx_text import ints, model_from, normal
from support.tool import assert_close, reference_outputs

TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=(2, 9))
SOURCE = decoder(grouped=False)


def feed(start, end):
    return {"tokens": TOKENS[:, start:end], "mask": np.ones((2, end), np.int64)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("carry") / "model.onnx"
    onnx.save(SOURCE, path)
    return path


@pytest.fixture(scope="module")
def artifact(graphc, model):
    options = ["--carry", "present*=past*", "--last", "logits", "--arch", "sm_80"]
    return graphc.compile(model, model.with_name("out"), *options)


def test_a_state_file_advances_by_one_step_however_it_is_measured(graphc, artifact, tmp_path):
    state, twin = tmp_path / "state.npz", ByHand(SOURCE, empty_caches(SOURCE, 2))
    for start, end, options in [(0, 6, ["--repeat", 2]), (6, 7, ["--profile"]), (7, 9, [])]:
        run = graphc.run(artifact, feed(start, end), "--state", state, *options)
        assert_close(run.outputs, [twin.run(feed(start, end))[0][:, -1:]], 1e-4)
        assert (run.counts["device_to_device_bytes"], run.counts["graph_captures"]) == (0, 0)
    with np.load(state) as saved:
        assert_close([saved[name] for name in twin.states], list(twin.states.values()), 1e-4)


def test_the_last_position_alone_is_computed(graphc, artifact):
    profile = graphc.run(artifact, feed(0, 9), "--profile", "--repeat", 2).counts["profile"]
    (head,) = (row for row in profile if any("logits" in node for node in row["nodes"]))
    assert head["operations"] == pytest.approx(2 * 2 * WIDTH * VOCABULARY, rel=0.1)


def test_the_branches_of_a_merged_model_compute_the_last_position_alone(graphc, tmp_path):
    nodes = """logits = If (flag) <
        then_branch = one () => (a) { both = Concat <axis = 1> (x, x)  a = MatMul (both, w) },
        else_branch = other () => (b) { raw = MatMul (x, w)  b = LogSoftmax (raw) }>"""
    x, weights = normal(2, 9, 16), {"w": normal(16, 24)}
    inputs = {"x": x, "flag": np.array([True])}
    source = model_from(nodes, inputs, weights, "logits", dynamic={"x": ["batch", "n", 16]})
    onnx.save(source, path := tmp_path / "model.onnx")
    artifact = graphc.compile(path, tmp_path / "out", "--last=logits", "--arch=sm_80")
    for flag in (True, False):
        inputs["flag"] = np.array([flag])
        run = graphc.run(artifact, inputs, "--profile")
        assert_close(run.outputs, [reference_outputs(source, inputs)[0][:, -1:]], 1e-5)
        assert sum(row["operations"] for row in run.counts["profile"]) < 2 * (2 * 2 * 16 * 24)


def test_compile_mentions_the_option_where_a_model_has_caches(graphc, model, tmp_path):
    def notices(*options):
        return graphc("compile", model, "-o", tmp_path / "out", "--emit-only", *options).stderr

    assert "--carry auto" in notices()
    assert "--carry" not in notices("--carry", "1=past0_key")
    inputs = json.loads((tmp_path / "out/manifest.json").read_text())["inputs"]
    assert [each["name"] for each in inputs[:3]] == ["tokens", "mask", "past0_value"]


def test_verify_checks_the_carried_states_too(graphc, model, tmp_path):
    np.savez(tmp_path / "in.npz", **feed(0, 4))
    options = ["--carry", "auto", "--last", "0", "--arch", "sm_80", "--device", graphc.device]
    assert "past1_value" in graphc("verify", model, "-i", tmp_path / "in.npz", *options).stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--carry", "logits"], "neither OUTPUT=INPUT nor auto"),
        (["--carry", "next*=past*"], "no output has such a name"),
        (["--carry", "present*=old*"], "there is no input 'old0_key'"),
        (["--carry", "present*=past0_key"], "the same number of *"),
        (["--carry", "logits=past0_key"], "cannot become the input 'past0_key'"),
        (["--carry", "1=past0_key", "--carry", "2=past0_key"], "in another pair already"),
        (["--carry", "auto", "--dim", "past=4"], "a dynamic size for axis 2"),
        (["--last", "scores"], "there is no output 'scores'"),
    ],
)
def test_a_pair_that_cannot_be_carried_is_refused(graphc, model, options, words):
    assert words in graphc("inspect", model, *options, status=2).stderr


def test_a_shape_under_another_name_unties_an_input(graphc, tmp_path):
    inputs = {"a": normal(2, 5), "b": normal(2, 3)}
    source = model_from(
        "s = ReduceSum (a, axes)  t = ReduceSum (b, axes)  y = Mul (s, t)",
        inputs,
        {"axes": ints(1)},
        dynamic={"a": ["batch", "n"], "b": ["batch", "n"]},
    )
    onnx.save(source, tmp_path / "model.onnx")
    for shapes in (["b=[batch,m]"], ["a=2x5", "b=2x3"]):
        options = [word for shape in shapes for word in ("--shape", shape)]
        artifact = graphc.compile(
            tmp_path / "model.onnx", tmp_path / "out", "--arch=sm_80", *options
        )
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(source, inputs), 1e-5)


def test_an_artifact_with_growing_states_is_inspected_and_tuned(graphc, artifact, tmp_path):
    sizes = [f"--dim={size}" for size in ("batch=2", "new_size=1", "total=9", "past=8")]
    assert graphc.inspect(artifact, "--memory", *sizes)["memory"]["arena_bytes"] > 0
    copy = shutil.copytree(artifact, tmp_path / "out")
    np.savez(tmp_path / "in.npz", **feed(0, 4))
    graphc("tune", copy, "-i", tmp_path / "in.npz", "--device", graphc.device, "--candidates", 1)
    expected = ByHand(SOURCE, empty_caches(SOURCE, 2)).run(feed(0, 4))[0][:, -1:]
    assert_close(graphc.run(copy, feed(0, 4)).outputs, [expected], 1e-4)
