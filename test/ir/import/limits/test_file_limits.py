"""Tensor files, manifests, IR text and sizes past a limit are refused under a memory cap."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import pytest

from support.archives import inflating
from support.capped import capped, refusal
from support.onnx_text import model_from, normal
from support.tool import Graphc

MODEL = model_from("y = Neg (x)", {"x": normal(4)}, dynamic={"x": ["n"]}).SerializeToString()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("limits")
    (folder / "model").write_bytes(MODEL)
    return Graphc().compile(folder / "model", folder / "out", "--target", "cpu")


def npy(shape: Sequence[int]) -> bytes:
    header = repr({"descr": "<f4", "fortran_order": True, "shape": shape}).encode()
    return b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little") + header + bytes(16)


def safetensors(shape: Sequence[int], offsets: list[int]) -> bytes:
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": offsets}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(16)


TENSOR_FILES = {
    "npz": (lambda: inflating({"x.npy": 2**31}), "entry x.npy: over the limit"),
    "npz_entries": (lambda: inflating({f"x{i}.npy": 2**29 for i in range(9)}), "once expanded"),
    "npy_rank": (lambda: npy((1,) * 65), "64 axes"),
    "npy_bytes": (lambda: npy((2**31, 2**31)), "64 bits"),
    "npy_length": (lambda: npy((2**60,)), "cut short"),
    "safetensors_rank": (lambda: safetensors([1] * 65, [0, 4]), "64 axes"),
    "safetensors_bytes": (lambda: safetensors([2**62 + 4], [0, 16]), "64 bits"),
    "safetensors_end": (lambda: safetensors([4], [2**63 - 17, 2**63 - 1]), "cut short"),
    "safetensors_wrap": (lambda: safetensors([4], [2**64 - 8, 8]), "offsets are damaged"),
}


@pytest.mark.parametrize("name", TENSOR_FILES)
def test_tensor_files(compiled: Path, tmp_path: Path, name: str) -> None:
    make, words = TENSOR_FILES[name]
    (tmp_path / "input").write_bytes(make())
    message = capped("run", compiled, "-i", tmp_path / "input", status=2).stderr
    assert words in message
    assert str(tmp_path / "input") in message


LETTERS = "abcdefghijk"
LONG_PRODUCT = "*".join(f"({letter} + 1)" for letter in LETTERS)  # 2,048 terms


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ("(" * 50_000 + "n", "256 levels of nesting in a size"),
        ("n" + "*n" * 300, "256 factors"),
        ("*".join(f"(a{i} + b{i})" for i in range(60)), "2048 terms"),
        ("+".join(f"a{i}" for i in range(2049)), "2048 terms"),
        (f"{LONG_PRODUCT}//({'*'.join(LETTERS)}) + n" + "*n" * 300, "256 factors"),
        (f"{2**62}*n*2", "64 bits"),
    ],
    ids=["brackets", "factors", "terms", "sum", "after_a_long_division", "overflow"],
)
def test_sizes(tmp_path: Path, size: str, words: str) -> None:
    assert words in refusal(tmp_path, MODEL, "--shape", f"x=f32[{size}]")


def calls(depth: int) -> str:
    functions = ["func f0(%x: f32[4]) { return %x }"]
    for i in range(depth):
        functions.append(f"func f{i + 1}(%x: f32[4]) {{ %y = call f{i}(%x) return %y }}")
    return "\n".join(functions)


ARTIFACT_FILES = {
    "manifest_nesting": ("manifest.json", lambda: "[" * 10**7, "2000 levels of nesting in JSON"),
    "ir_calls": ("graph.ir", lambda: calls(200_000), "500 levels"),
    "ir_rank": ("graph.ir", lambda: f"func f(%x: f32{[1] * 65}) {{ return %x }}", "64 axes"),
    "ir_constant": (
        "graph.ir",
        lambda: f"func f() {{ %x: f32[{2**50}] = constant {{1}} return %x }}",
        "elements, not 1",
    ),
}


@pytest.mark.parametrize("name", ARTIFACT_FILES)
def test_artifact_files(compiled: Path, tmp_path: Path, name: str) -> None:
    file, make, words = ARTIFACT_FILES[name]
    artifact = shutil.copytree(compiled, tmp_path / "out")
    (artifact / file).write_text(make())
    assert words in capped("inspect", artifact, "--html", tmp_path / "page", status=2).stderr
