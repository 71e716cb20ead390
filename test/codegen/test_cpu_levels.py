"""One artifact for several levels of processor."""

import json
import platform
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

from support.arm import run_on_arm
from support.onnx_text import model_from, normal, reseed
from support.tool import assert_close, reference_outputs

# glibc then hides these from the runtime.
WITHOUT = "glibc.cpu.hwcaps=-AVX512F"


@pytest.fixture(autouse=True)
def _has_avx2():
    if platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor lacks avx2")


def save(path):
    nodes = "p = MatMul(x, w)  s = Softmax(p)  t = Transpose(z)  y = Add(t, b)"
    inputs = {"x": normal(3, 20), "z": normal(5, 37)}
    weights = {"w": normal(20, 40), "b": normal(1, 1) + normal(37, 1)}
    dynamic = {"x": ["n", 20], "z": ["rows", 37]}
    onnx.save(model_from(nodes, inputs, weights, outputs="s, y", dynamic=dynamic), path)
    return inputs


def test_the_best_level_that_fits_is_chosen_when_loading(graphc, tmp_path, monkeypatch):
    reseed()
    model = tmp_path / "model.onnx"
    inputs = save(model)
    options = ("--target", "cpu", "--cpu", "avx512,portable,avx2")
    artifact = graphc.compile(model, tmp_path / "out", *options)
    targets = json.loads((artifact / "manifest.json").read_text())["targets"]
    assert [target["name"] for target in targets] == ["portable", "avx2", "avx512"]
    # New weights fit every level's code.
    save(model)
    graphc("refit", artifact, model)
    libraries = {target["name"]: artifact / target["library"] for target in targets}
    libraries["avx512"].unlink()
    for level, hidden in (("avx2", WITHOUT), ("portable", WITHOUT + ",-AVX2")):
        monkeypatch.setenv("GLIBC_TUNABLES", hidden)
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-5)
        libraries[level].unlink()
        assert libraries[level].name in graphc("run", artifact, status=2).stderr


def test_a_lesser_processor_is_told_the_option(graphc, tmp_path, monkeypatch):
    model = tmp_path / "model.onnx"
    onnx.save(model_from("y = Neg(x)", {"x": normal(4)}), model)
    artifact = graphc.compile(model, tmp_path / "out", "--target", "cpu", "--cpu", "avx2_vnni")
    monkeypatch.setenv("GLIBC_TUNABLES", WITHOUT + ",-AVX2")
    message = graphc("run", artifact, status=3).stderr
    assert "need a processor with avx2" in message and "--cpu portable,avx2_vnni" in message


@pytest.mark.slow
def test_one_artifact_serves_a_fleet_of_emulated_processors(graphc, tmp_path):
    reseed()
    model = tmp_path / "model.onnx"
    inputs = save(model)
    expected = reference_outputs(model, inputs)
    fleet, alone = (
        graphc.compile(model, tmp_path / levels, "--target", "cpu", "--cpu", levels)
        for levels in ("portable,avx2,avx512,neon", "avx2")
    )
    (weights,) = fleet.rglob("*.safetensors")
    assert weights.read_bytes() == (alone / weights.name).read_bytes()

    older, newer = (
        replace(graphc, prefix=["qemu-x86_64", "-cpu", name]) for name in ("Nehalem", "Haswell")
    )
    assert "with --cpu portable,avx2," in older("run", alone, status=3).stderr
    refusal = run_on_arm(alone, inputs)
    assert refusal.status == 3 and "with --cpu neon,avx2," in refusal.message

    assert_close(list(run_on_arm(fleet, inputs).outputs.values()), expected, 1e-5)
    for processor, level in ((newer, "avx2"), (older, "portable")):
        assert_close(processor.run(fleet, inputs).outputs, expected, 1e-5)
        (fleet / f"built/host.{level}.so").unlink()
        assert f"host.{level}.so" in processor("run", fleet, status=2).stderr


@pytest.mark.slow
def test_code_for_another_kind_of_processor_is_refused_by_name(graphc, tmp_path):
    model, inputs = tmp_path / "model.onnx", {"x": normal(4)}
    onnx.save(model_from("y = Neg(x)", inputs), model)
    portable, neon = (
        graphc.compile(model, tmp_path / level, "--target", "cpu", "--cpu", level)
        for level in ("portable", "neon")
    )
    assert "need a processor with neon" in graphc("run", neon, status=3).stderr
    refusal = run_on_arm(portable, inputs)
    assert refusal.status == 3
    assert "code for x86-64 processors" in refusal.message and "--cpu neon" in refusal.message


def test_a_missing_cross_compiler_is_named(graphc, tmp_path, monkeypatch):
    model = tmp_path / "model.onnx"
    onnx.save(model_from("y = Neg(x)", {"x": normal(4)}), model)
    monkeypatch.setenv("CXX_aarch64_linux_gnu", str(tmp_path / "absent"))
    options = ("-o", tmp_path / "out", "--target", "cpu", "--cpu", "neon")
    message = graphc("compile", model, *options, status=3).stderr
    assert "install g++-aarch64-linux-gnu, or set CXX_aarch64_linux_gnu" in message
