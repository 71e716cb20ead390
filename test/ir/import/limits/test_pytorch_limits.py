"""FX text, .pt2 archives and checkpoints past a limit are refused under a memory cap."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from support.archives import entries_of, inflating, zipped
from support.capped import refusal
from support.fx_cases import CASES

MODEL = CASES / "stored_layouts/model.pt2"
PROGRAM = "archive/models/model.json"
WEIGHTS = "archive/data/weights/model_weights_config.json"
NODES = "1000000 nodes"
NESTING = "100 levels of nested"


def forward(*statements: str, indent: str = "    ", parameters: str = 'x: "f32[4]"') -> str:
    lines = [f"def forward(self, {parameters}):", *("    " + line for line in statements)]
    return "".join(f"{indent}{line}\n" for line in lines).replace("aten.", "torch.ops.aten.")


def text(*statements: str, **options: Any) -> bytes:
    return ("class G(torch.nn.Module):\n" + forward(*statements, "return (x,)", **options)).encode()


def modules(depth: int, calls: int) -> bytes:
    """Each module calls the one inside it `calls` times."""
    parts = []
    for level in range(depth):
        body = [f"y{i} = self.m(x)" for i in range(calls if level + 1 < depth else 0)]
        indent = " " * level
        parts.append(f"{indent}class m(torch.nn.Module):\n")
        parts.append(forward(*body, "return (x,)", indent=indent + " "))
    return "".join(parts).encode()


def lists(count: int, step: str) -> bytes:
    return text("a0 = [x]", *(f"a{i + 1} = {step.format(f'a{i}')}" for i in range(count)))


def node_list(argument: str) -> bytes:
    call = f"call_function[target=torch.ops.aten.relu.default](args = ({argument},), kwargs = {{}})"
    return f"graph():\n    %y : [num_users=1] = {call}\n    return (y,)\n".encode()


def changed(entry: str, content: str) -> bytes:
    return zipped(entries_of(MODEL) | {entry: content}, zipfile.ZIP_DEFLATED)


def with_weights(**meta: list[int]) -> bytes:
    table = json.loads(entries_of(MODEL)[WEIGHTS])
    for weight in table["config"].values():
        for key, numbers in meta.items():
            weight["tensor_meta"][key] = [{"as_int": number} for number in numbers]
    return changed(WEIGHTS, json.dumps(table))


def nested_subgraphs(depth: int) -> bytes:
    program = json.loads(entries_of(MODEL)[PROGRAM])
    program["graph_module"]["graph"]["outputs"] = ["HERE"]
    head = '{"as_graph": {"name": "g", "graph": {"inputs": [], "nodes": [], "outputs": ['
    nest = head * depth + "]}}}" * depth
    return changed(PROGRAM, json.dumps(program).replace('"HERE"', nest))


OVER = {
    "text_nodes": (lambda: text(*["y = aten.add.Tensor(x, x)"] * 1_000_001), NODES),
    "text_calls": (lambda: modules(60, 2), NODES),
    "text_call_depth": (lambda: modules(102, 1), NESTING),
    "text_brackets": (lambda: text("y = " + "[" * 10**6), NESTING),
    "text_signs": (lambda: text("y = " + "-" * 10**6 + "1"), NESTING),
    "text_sum": (lambda: text("y = " + "x + " * 10**6 + "x"), "1000 operators in a row"),
    "text_comparisons": (lambda: text("y = " + "1 < (" * 40 + "1" + ") < 1" * 40), "parts in an"),
    "text_long_list": (lambda: text("y = [" + "x, " * 10**7 + "]"), "100000 items"),
    "text_doubling_list": (lambda: lists(60, "[{0}, {0}]"), "100000 items"),
    "text_deepening_list": (lambda: lists(10_000, "[{0}]"), NESTING),
    "text_copied_list": (
        lambda: text("a = [" + "x, " * 90_000 + "]", *(f"b{i} = a" for i in range(1000))),
        "items in all lists",
    ),
    "text_tuples": (
        lambda: text(*["a = x", 'b: "f32[4]" = a[99999]'] * 1000),
        "items in all lists",
    ),
    "text_rank": (lambda: text(f"y = aten.view.default(x, {[1] * 64 + [4]})"), "64 axes"),
    "text_pieces": (
        lambda: text("y = aten.unbind.int(x)", parameters='x: "f32[10000000000]"'),
        "100000 items",
    ),
    "text_repeats": (
        lambda: text("y = aten.diff.default(x, 10000000000)", parameters='x: "f32[s0]"'),
        "10000 repeats",
    ),
    "node_list_brackets": (lambda: node_list("[" * 10**5 + "]" * 10**5), NESTING),
    "json_nodes": (lambda: changed(PROGRAM, "[" + '{"target": "a"},' * 1_000_001), NODES),
    "json_nesting": (lambda: changed(PROGRAM, "[" * 10**7), "2000 levels of nesting in JSON"),
    "json_values": (lambda: changed(PROGRAM, "[" + "0," * 10**8), "values in JSON"),
    "json_subgraphs": (lambda: nested_subgraphs(101), NESTING),
    "weight_table_nesting": (lambda: changed(WEIGHTS, "[" * 10**7), "nesting in JSON"),
    "weight_rank": (lambda: with_weights(sizes=[1] * 65, strides=[1] * 65), "64 axes"),
    "weight_repeats": (lambda: with_weights(sizes=[2**40], strides=[0]), "bytes once expanded"),
    "weight_bytes": (lambda: with_weights(sizes=[2**40] * 2, strides=[0, 0]), "64 bits"),
    "weight_reach": (lambda: with_weights(sizes=[5], strides=[2**62]), "do not fit its"),
    "archive": (lambda: inflating({"archive/archive_format": 2**32 - 2**24}), "once expanded"),
}


@pytest.mark.parametrize("name", OVER)
def test_over_a_limit_is_refused(tmp_path: Path, name: str) -> None:
    make, words = OVER[name]
    assert words in refusal(tmp_path, make())


def test_an_inner_archive_shares_the_limit(tmp_path: Path) -> None:
    # As a file of its own, the inner one could expand to a hundred times its padding.
    inner = inflating({"w/data.pkl": 2**31}, {"w/padding": bytes(2**25)})
    entries = {name: data for name, data in entries_of(MODEL).items() if name != WEIGHTS}
    outer = zipped(entries | {"archive/data/weights/model.pt": inner}, zipfile.ZIP_DEFLATED)
    assert "entry w/data.pkl: over the limit" in refusal(tmp_path, outer)


@pytest.mark.parametrize(
    ("pickle", "words"),
    [
        (lambda: b"N" * 10**8 + b".", "10000000 instructions"),
        (lambda: b"N" + b"\x85" * 10**6 + b".", "no tensor"),  # its nesting needs no stack
    ],
    ids=["length", "nesting"],
)
def test_a_huge_pickle_is_refused(tmp_path: Path, pickle: Callable[[], bytes], words: str) -> None:
    (tmp_path / "w.pt").write_bytes(zipped({"w/data.pkl": pickle()}, zipfile.ZIP_DEFLATED))
    assert words in refusal(tmp_path, MODEL.read_bytes(), "--weights", tmp_path / "w.pt")
