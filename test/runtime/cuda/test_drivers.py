"""The drivers and NVRTCs that people have, with the simulator behind a driver's functions."""

import re

import onnx
import pytest

from support import models
from support.onnx_text import model_from, normal
from support.tool import ROOT, Graphc, assert_close, reference_outputs

NVRTC_12_4 = ROOT / "build/cuda12/nvidia/cuda_nvrtc"
INPUTS = {"x": normal(4, 8)}

graphc = Graphc("cuda")
pytestmark = pytest.mark.usefixtures("driver_only")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "12.2")
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    onnx.save(model_from("y = Softmax(x)", INPUTS, {}, "y"), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_the_oldest_driver_runs_and_times_hoppers_cubins_from_a_later_nvrtc(model, monkeypatch):
    monkeypatch.setenv("GRAPHC_NVRTC", str(NVRTC_12_4))
    onnx.save(models.llama(layers=1, head_size=64), model)
    inputs = {"tokens": (normal(1, 70) > 0) * 7}
    artifact = graphc.compile(model, model.parent / "out", "--precision=fp16", "--arch=sm_90a")
    run = graphc.run(artifact, inputs, "--profile")
    assert_close(run.outputs, reference_outputs(model, inputs), 2e-2)
    assert run.counts["device"] == "cuda"
    assert all(row["milliseconds"] > 0 for row in run.counts["profile"])
    assert "its cubins load and its PTX does not" in graphc("doctor").stdout


def test_ptx_that_is_too_new_is_refused_with_the_architecture_to_name(model, monkeypatch):
    monkeypatch.setenv("GRAPHC_NVRTC", str(NVRTC_12_4))
    artifact = graphc.compile(model, model.parent / "out", "--arch=sm_80")
    said = graphc("run", artifact, "--device=cuda", status=3).stderr
    assert re.search(r"PTX .* NVRTC 12\.4, .* CUDA 12\.2; .* add --arch sm_90", said)


def test_code_of_a_later_major_release_is_refused_with_the_nvrtc_to_install(model, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "")
    artifact = graphc.compile(model, model.parent / "out")
    if "release 12." in next(artifact.glob("built/*.ptx")).read_text():
        pytest.skip("this build has no NVRTC later than 12")
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "12.2")
    advice = "nvidia-cuda-nvrtc-cu12==12.2.*"
    assert advice in graphc("run", artifact, "--device=cuda", status=3).stderr
    doctor = graphc("doctor").stdout
    assert advice in doctor and re.search("what is compiled here +no", doctor)


def test_the_nvrtc_that_suits_the_driver_is_preferred(model, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "")
    usual = re.search(r"NVRTC +ok +\S+ (\S+)", graphc("doctor").stdout)[1]
    monkeypatch.setenv("GRAPHC_NVRTC", f"{usual}:{NVRTC_12_4}")
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "12.2")
    run = graphc.run(graphc.compile(model, model.parent / "out"), INPUTS)
    assert_close(run.outputs, reference_outputs(model, INPUTS), 1e-4)


def test_an_older_driver_is_named(monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "12.1")
    assert "for CUDA 12.1, and graphc needs one for 12.2 or newer" in graphc("doctor").stdout


def test_an_artifact_of_ptx_alone_runs(model, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_DRIVER", "")
    artifact = graphc.compile(model, model.parent / "out", "--arch=compute_80")
    assert {file.suffix for file in (artifact / "built").iterdir()} == {".ptx"}
    assert_close(graphc.run(artifact, INPUTS).outputs, reference_outputs(model, INPUTS), 1e-4)
