"""An artifact is whole or it is refused, whatever happens to it or to its compile."""

import platform
import random
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from
from support.tool import BINARY, Graphc, assert_close

X = {"x": np.ones(3, np.int64)}


def save(path, seed, rows):
    table = np.random.default_rng(seed).random((rows, 64), np.float32)
    nodes = f"g = Gather(table, x)  a = Atan(g)  y = {'Sin' if seed else 'Cos'}(a)"
    onnx.save(model_from(nodes, X, {"table": table}), path)
    return path


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    """It has code for both devices, and weights of several chunks."""
    folder = tmp_path_factory.mktemp("whole")
    model = save(folder / "model.onnx", 0, 40_000)
    return Graphc().compile(model, folder / "out", "--host-ops", "Atan", "--arch", "sm_80")


@pytest.mark.parametrize("pattern", ["manifest.json", "weights.*", "built/*.ptx", "built/*.so"])
@pytest.mark.parametrize("damage", ["cut", "altered", "missing"])
def test_a_damaged_file_is_refused_by_name(artifact, tmp_path, pattern, damage):
    copy = shutil.copytree(artifact, tmp_path / "copy")
    file = next(copy.glob(pattern))
    data = bytearray(file.read_bytes())
    # In the manifest, this leaves valid JSON.
    data[data.rindex(b"Atan") if file.suffix == ".json" else len(data) * 9 // 10] ^= 2
    file.write_bytes(data if damage == "altered" else file.read_bytes()[:-1])
    if damage == "missing":
        file.unlink()
    assert file.name in Graphc()("run", copy, "--device", "sim", status=2).stderr
    Graphc()("refit", copy, artifact.parent / "model.onnx", status=2)


def test_a_missing_list_and_a_newer_format_are_refused(artifact, tmp_path):
    copy = shutil.copytree(artifact, tmp_path / "copy")
    (copy / "checksums.txt").unlink()
    assert "checksums.txt is missing" in Graphc()("run", copy, status=2).stderr
    manifest = copy / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "format version 3" in Graphc()("run", copy, status=2).stderr


def test_a_killed_compile_leaves_the_old_artifact_or_the_new_one(tmp_path):
    models = [save(tmp_path / f"{seed}.onnx", seed, 10_000) for seed in (0, 1)]
    out, options = tmp_path / "out", ["--arch", "sm_80"]
    wholes = [contents(Graphc().compile(model, out, *options)) for model in models]
    current, chance, killed = 1, random.Random(0), 0
    # The moments follow the length of a compile, which depends on the machine and its load.
    span = 0.05
    while killed < 50:
        command = [BINARY, "compile", models[1 - current], "-o", out, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(chance.uniform(0, span))
            process.kill()
        killed += process.returncode != 0
        span *= 1.1 if process.returncode != 0 else 0.7
        found = contents(out)
        assert any(found == whole for whole in wholes)
        current = wholes.index(found)
    Graphc().compile(models[0], out, *options)
    assert not list(tmp_path.glob(".graphc-*"))


def test_two_compiles_at_once_leave_one_of_their_artifacts(tmp_path):
    models = [save(tmp_path / f"{seed}.onnx", seed, 10_000) for seed in (0, 1)]
    out, options = tmp_path / "out", ["--arch", "sm_80"]
    wholes = [contents(Graphc().compile(model, out, *options)) for model in models]
    for _ in range(5):
        commands = ([BINARY, "compile", model, "-o", out, *options] for model in models)
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
        assert [process.wait() for process in processes] == [0, 0]
        assert any(contents(out) == whole for whole in wholes)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its kernels are for x86-64")
@pytest.mark.parametrize("threads", [0, 1, 3])
def test_host_kernels_of_format_version_1_still_run(threads):
    """Never make this folder again either. Its kernels start their own threads, with OpenMP."""
    x = np.random.default_rng(0).standard_normal((256, 256), np.float32) / 4
    rows = np.exp(x.astype(float) @ x)
    run = Graphc().run(Path(__file__).parent / "version_1_cpu", {"x": x}, "--threads", threads)
    assert_close(run.outputs, [(rows / rows.sum(-1, keepdims=True)).astype(np.float32)], 1e-4)


def test_an_artifact_of_format_version_1_still_runs(graphc, monkeypatch):
    """Never make this folder again: it stands for those that users have."""
    monkeypatch.delenv("GRAPHC_SIM_STRICT")
    ids = np.array([[5, 0, 2], [1, 1, -2]])
    rows = np.exp(np.arange(24, dtype=np.float32).reshape(6, 4) ** 2 / 99)[ids.T]
    outputs = graphc.run(Path(__file__).parent / "version_1", {"ids": ids}).outputs
    assert_close(outputs, [rows / rows.sum(-1, keepdims=True)], 1e-5)
