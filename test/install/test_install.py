"""`cmake --install`: each component works from a folder that it was not installed to."""

import os
import re
import subprocess

import pytest

from support.tool import ROOT

DIGITS = ROOT / "examples/digits"
SYSTEM_LIBRARY = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux|linux-vdso"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(folder, *components):
    for component in components:
        options = ["--component", component, "--prefix", folder / "first", "--strip"]
        run("cmake", "--install", ROOT / "build", *options)
    return (folder / "first").rename(folder / "moved")


def foreign_libraries(path):
    lines = run("ldd", path).splitlines()
    return [line.split()[2] for line in lines if not re.search(SYSTEM_LIBRARY, line)]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return install(tmp_path_factory.mktemp("runtime"), "runtime")


def test_the_runtime_is_small_and_needs_only_the_c_and_cpp_runtimes(runtime):
    library = runtime / "lib/libgraphc_runtime.so"
    assert library.stat().st_size <= 2_000_000
    assert foreign_libraries(library) == []
    assert not (runtime / "bin").exists()


def test_the_triton_backend_needs_only_the_runtime_wherever_it_is_linked(runtime, tmp_path):
    (tmp_path / "graphc").symlink_to(runtime / "lib/triton/graphc")
    (needed,) = foreign_libraries(tmp_path / "graphc/libtriton_graphc.so")
    assert os.path.samefile(needed, runtime / "lib/libgraphc_runtime.so")


def test_the_cpp_example_builds_against_the_runtime_alone(graphc, runtime, tmp_path):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={runtime}")
    run("cmake", "--build", tmp_path)
    artifact = graphc.compile(DIGITS / "digits.onnx", tmp_path / "digits", "--target", "cpu")
    assert run(tmp_path / "read_digit", artifact).startswith("7, ")


def test_a_missing_component_is_named(runtime, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user NONE)\n"
        "find_package(graphc REQUIRED COMPONENTS compiler)\n"
    )
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={runtime}"]
    assert "without the component" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_compiler_carries_its_libraries(graphc, tmp_path):
    prefix = install(tmp_path, "compiler", "libraries")
    command = prefix / "bin/graphc"
    assert all(path.startswith(str(prefix)) for path in foreign_libraries(command))
    assert foreign_libraries(prefix / "lib/libgraphc_sim.so") == []
    assert os.listdir(prefix / "share/doc/graphc/licenses")
    run(command, "compile", DIGITS / "digits.onnx", "-o", "out", cwd=tmp_path)
    files = ["-i", DIGITS / "input.npz", "--expect", DIGITS / "expected.npz"]
    run(command, "run", "out", "--device", graphc.device, *files, cwd=tmp_path)
