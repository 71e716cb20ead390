"""What a long-lived process does around graphc. Each test has a process of its own."""

import platform
import resource
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal
from support.tool import BINARY, ROOT, Graphc

PRELUDE = """
import graphc, numpy, os, pathlib, shutil, signal, subprocess, sys
feed = {"x": numpy.random.default_rng(0).standard_normal((256, 256), "f")}
def count(kind):
    path = pathlib.Path("/proc/self", kind)
    return len(os.listdir(path) if path.is_dir() else path.read_text().splitlines())
"""
STORED = ROOT / "test/cli/version_1_cpu"


def build(folder, target="cpu"):
    model = model_from(
        "p = MatMul(x, w)  y = Softmax(p)", {"x": normal(256, 256)}, {"w": normal(256, 256) / 16}
    )
    onnx.save(model, folder.with_suffix(".onnx"))
    options = ["--target", target, *(["--host-ops", "MatMul"] if target == "cuda" else [])]
    return Graphc().compile(folder.with_suffix(".onnx"), folder, *options)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return build(tmp_path_factory.mktemp("server") / "out")


@pytest.fixture(params=["new", "stored"])
def any_artifact(request, artifact):
    if request.param == "stored" and platform.machine() != "x86_64":
        pytest.skip("the stored artifact is for x86-64")
    return STORED if request.param == "stored" else artifact


def serve(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments]
    subprocess.run(command, check=True, timeout=300)


def test_a_forked_child_runs_its_parents_session_and_frees_it(any_artifact):
    script = """
        session = graphc.load(sys.argv[1]).session(threads=2)
        before = session.run(feed)["y"]
        assert count("task") >= 2
        if os.fork() == 0:
            signal.alarm(100)
            is_same = numpy.array_equal(session.run(feed)["y"], before)
            del session
            os._exit(not is_same)
        assert os.wait()[1] == 0
        assert numpy.array_equal(session.run(feed)["y"], before)
    """
    serve(script, any_artifact)


def test_freed_models_leave_no_thread_file_or_mapping(artifact, tmp_path):
    script = """
        def use(version):
            folder = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{version}")
            graphc.load(folder).session(threads=3).run(feed)
        idle = count("task"), count("fd")
        for version in range(30):
            use(version)
            assert count("fd") == idle[1]
            if version == 9:
                mappings = count("maps")
        assert count("maps") - mappings < 5 and count("task") < idle[0] + 3
        assert "memfd:graphc" not in pathlib.Path("/proc/self/maps").read_text()
    """
    serve(script, artifact, tmp_path)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_writing_over_a_loaded_artifact_changes_no_result(target, tmp_path):
    script = """
        model = graphc.load(sys.argv[1], "sim")
        before = model.run(feed)["y"]
        subprocess.run(["cp", "-r", sys.argv[2] + "/.", sys.argv[1]], check=True)
        assert numpy.array_equal(model.session().run(feed)["y"], before)
        assert not numpy.array_equal(graphc.load(sys.argv[1], "sim").run(feed)["y"], before)
        for file in pathlib.Path(sys.argv[1]).rglob("*.*"):
            file.write_bytes(b"")
        assert numpy.array_equal(model.session().run(feed)["y"], before)
    """
    serve(script, build(tmp_path / "old", target), build(tmp_path / "new", target))


def test_a_run_makes_do_with_the_threads_that_it_can_get(artifact, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 30, 1 << 30))  # so each thread takes this
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    Graphc()("run", artifact, "--threads", 1, "-o", tmp_path / "one.npz")
    command = [BINARY, "run", artifact, "--threads", "50", "-o", tmp_path / "many.npz"]
    subprocess.run(command, preexec_fn=cap, check=True)
    assert np.array_equal(np.load(tmp_path / "one.npz")["y"], np.load(tmp_path / "many.npz")["y"])
