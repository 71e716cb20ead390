"""An artifact is whole or it is refused, whatever happens to it or to its compile."""

import random
import shutil
import subprocess
import time

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from
from support.tool import BINARY, Graphc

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
