"""Valid inputs for each parser, from which its fuzzer starts."""

import io
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from support.archives import entries_of
from support.tool import ROOT, Graphc

FX_CASES = ROOT / "test/ir/import/fx/cases"
ONNX_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
LARGEST = 48_000


def onnx_models() -> Iterator[bytes]:
    """The expanded forms are slow to import, and add no operator."""
    paths = sorted(ONNX_TESTS.glob("*/model.onnx"))
    return (path.read_bytes() for path in paths if "expanded" not in path.parent.name)


def archives() -> Iterator[bytes]:
    """In the form that targets.cpp zips."""
    for path in sorted(FX_CASES.glob("*/model.pt2")):
        parts = entries_of(path).items()
        yield b"".join(f"\n=== {name}\n".encode() + data for name, data in parts)


def pickles() -> Iterator[bytes]:
    for path in sorted(FX_CASES.glob("*/weights.pt")):
        yield from (data for name, data in entries_of(path).items() if name.endswith(".pkl"))


def dumps() -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(FX_CASES.glob("*/*.txt")))


@cache
def compiled(file: str) -> list[bytes]:
    """That file of several artifacts, which have control flow, states and symbols among them."""
    cases = ("cache", "control_flow", "data_dependent", "subgraph_calls", "symbolic_sizes", "scans")
    with tempfile.TemporaryDirectory() as folder:
        return [
            (
                Graphc().compile(FX_CASES / case / "model.pt2", Path(folder), "--emit-only") / file
            ).read_bytes()
            for case in cases
        ]


def sizes() -> Iterator[bytes]:
    yield from (b"(4*n + a)//4 - min(n, 3)", b"max(a*b, -p) % (n + 1)", b"(n//2)*2 + n%2")
    for extreme in (-(2**63), 2**63 - 1):  # mutation seldom finds these
        yield from (b"(%d*a + n)//6" % extreme, b"min(n + %d, a) %% (2*p)" % extreme)
    for manifest in compiled("manifest.json"):
        yield from set(re.findall(rb'"(?:blocks|bytes)": "([^"]*)"', manifest))


def tensor_files() -> Iterator[bytes]:
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    for array in (matrix, np.asfortranarray(matrix), matrix.astype(">i8"), np.array(True)):
        plain, packed = io.BytesIO(), io.BytesIO()
        np.save(plain, array)
        np.savez_compressed(packed, x=array, y=array)
        yield from (plain.getvalue(), packed.getvalue())
    yield (FX_CASES / "cache/in0.npz").read_bytes()
    header = json.dumps({"x": {"dtype": "F32", "shape": [3, 4], "data_offsets": [0, 48]}}).encode()
    yield len(header).to_bytes(8, "little") + header + matrix.tobytes()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_models,
    "pt2": archives,
    "pickle": pickles,
    "fx_text": dumps,
    "size": sizes,
    "ir_text": lambda: iter(compiled("graph.ir")),
    "manifest": lambda: iter(compiled("manifest.json")),
    "tensors": tensor_files,
}


def write_seeds(target: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        if len(seed) <= LARGEST:
            (folder / f"seed-{number}").write_bytes(seed)
