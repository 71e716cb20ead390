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
    yield from (path.read_bytes() for path in sorted(FX_CASES.glob("*/*.txt")))
    # Mutating a short graph reaches a call more often. The last ones are spellings that FX lacks.
    header = 'def forward(self, s0: "Sym(s0)", x: "f32[s0, 4, 6]", i: "i64[]", L_p: "f64[]"):'
    for body in (
        "y = x[(Ellipsis, None, slice(1, s0, 2), [0, 1])]",
        'x[(i, x[0] > 0)] = 1;  y: "f32[s0, 4, 6]" = x',
        "x //= -2 ** i;  y = x",
        'p: "Sym(0.5)" = L_p.item()\n y = torch.nn.functional.interpolate(x, None, p, "area")',
        "y = torch.tensor([[s0, 1], [i, True]]).to(device(type='cpu'), torch.half).view(1, -1)",
        "y = einops_einops_reduce(x, '... (a 2) b -> (b a) 1 ...', 'max', b = 6)",
        "y = x[:, 1:, ...].T.max(dim = 0).values + (x.shape[::-1] * 2)[0]",
    ):
        yield f"{header}\n {body}\n return (y,)\n".encode()


def dump_words() -> Iterator[str]:
    """Mutation would seldom spell a function or a keyword."""
    yield from ("slice(None, 1, None)", "Ellipsis", "...", "None", "True", "torch.Size([2, -1])")
    yield from (
        f" {operator}= "
        for operator in ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"]
    )
    yield from ("out = ", "[__graph_code] ", "call_method[target=", "_modules_", "_parameters_")
    for path in sorted((ROOT / "ir/import/fx/python").glob("*.cpp")):
        source = path.read_text()
        for module, name in re.findall(r"^def (F|torch|Tensor)(\.[\w.]+)", source, re.MULTILINE):
            yield {"F": "torch.nn.functional", "torch": "torch", "Tensor": ""}[module] + name + "("
        yield from re.findall(r"(?:torch|higher_order)\.[\w.]*_[\w.]*", source)
        if path.stem.endswith("_source"):
            yield from (f", {keyword} = " for keyword in re.findall(r"(\w+)=[^=]", source))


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


WORDS: dict[str, Callable[[], Iterator[str]]] = {"fx_text": dump_words}


def write_dictionary(target: str, path: Path) -> None:
    path.write_text("".join(f'"{word}"\n' for word in sorted(set(WORDS[target]()))))


def write_seeds(target: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        if len(seed) <= LARGEST:
            (folder / f"seed-{number}").write_bytes(seed)
