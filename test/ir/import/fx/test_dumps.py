"""Text dumps: what saving and pasting do to them, their options, and their errors."""

import re

import numpy as np
import onnx
import pytest

from support.fx_cases import CASES, compile_arguments, write_graph
from support.models import ModelBuilder
from support.tool import assert_close


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


VARIATIONS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte_order_mark": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16_big_endian": lambda text: f"\ufeff# \U0001f642\n{text}".encode("utf-16-be"),
    "utf16_cut_in_a_character": lambda text: f"{text}\n\n".encode("utf-16")[:-1],
    "colours": lambda text: re.sub(r"aten\.\w+", "\x1b[1;34m\\g<0>\x1b[0m", text).encode(),
    "indented": each_line(lambda line: "      " + line),
    "first_line_not_indented": lambda text: text.replace("\n", "\n        ").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no_break_spaces": lambda text: text.replace("    ", "\xa0" * 4).encode(),
    "trailing_blanks": each_line(lambda line: line + " \t "),
    "no_final_newline": lambda text: text.rstrip().encode(),
    "fenced": lambda text: f"My graph:\n\n```python\n{text}\n```\nThanks!\n".encode(),
}


@pytest.mark.parametrize("name", sorted(case.name for case in CASES.glob("text_*")))
def test_saving_and_pasting_change_nothing(graphc, tmp_path, name):
    dump, *options = compile_arguments(name)
    expected = graphc("inspect", dump, *options, "--ir").stdout
    for variation, change in VARIATIONS.items():
        (tmp_path / variation).write_bytes(change(dump.read_text()))
        assert graphc("inspect", tmp_path / variation, *options, "--ir").stdout == expected


def refusal(graphc, tmp_path, *arguments):
    return graphc("compile", *arguments, "-o", tmp_path / "out", status=2).stderr


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y = aten.relu.default(x x)", "line 3, column 43: expected ',' or ')'"),
        ("y = aten.relu.default(z)", "line 3, column 41: 'z' is not defined"),
        ('y: "f32[4" = aten.relu.default(x)', 'line 3, column 12: "f32[4" is no type'),
        ("y = aten.gelu.default(x, approximate = 'tanh)", "column 58: the string is not closed"),
        ("y = " + "[" * 5000, "100 levels of nested"),
        ("y = aten.select.int(x, 0, 4)", "line 3: node 'y' (aten.select.int): index 4 is outside"),
        ("y = aten.softmax.int(x)", "argument 'dim' is missing"),
        ("y = aten.softmax.int(x, 0, tau = 2)", "does not know its argument 'tau'"),
        ('y: "f32[5]" = aten.relu.default(x)', "the file records must be equal, but are 4 and 5"),
        ("y = aten.as_strided.default(x, [4], [2])", "must lie inside its storage"),
        ("y = aten.lgamma.default(x)", "aten.lgamma.default (1 node)"),
    ],
)
def test_errors_say_where(graphc, tmp_path, statement, message):
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[4]"', statement, "return (y,)")
    assert message in refusal(graphc, tmp_path, dump)


def test_damaged_utf16_is_refused(graphc, tmp_path):
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[4]"', "return (x,)")
    dump.write_bytes(f"{dump.read_text()} # \ud800 alone".encode("utf-16", "surrogatepass"))
    assert "is not valid UTF-16" in refusal(graphc, tmp_path, dump)


def test_columns_count_the_log_prefix(graphc, tmp_path):
    text = (CASES / "text_log_with_gradients/log.txt").read_text().replace("(mm)", "(mm ?)", 1)
    (tmp_path / "log").write_text(text)
    line, content = next((i, s) for i, s in enumerate(text.splitlines(), 1) if "(mm ?)" in s)
    position = f"line {line}, column {content.index('?') + 1}:"
    assert position in refusal(graphc, tmp_path, tmp_path / "log")


@pytest.mark.parametrize("name", ["text_readable", "text_node_list"])
def test_a_truncated_dump_is_refused(graphc, tmp_path, name):
    dump, *options = compile_arguments(name)
    (tmp_path / "cut").write_text(dump.read_text().partition(" return ")[0].rpartition("\n")[0])
    assert "the text ends" in refusal(graphc, tmp_path, tmp_path / "cut", *options)


def test_inspect_needs_no_weights(graphc):
    plan = graphc.inspect(CASES / "text_exported_program/graph.txt", "--partitions")
    assert "layer_norm" in plan["partitions"][0]["nodes"]


def test_a_node_list_needs_input_types(graphc, tmp_path):
    dump, *options = compile_arguments("text_node_list")
    assert "--shape 'x=" in refusal(graphc, tmp_path, dump, *options[:2])


def test_weights_must_fit(graphc, tmp_path):
    dump = write_graph(tmp_path / "graph.py", 'w: "f32[4]"', "return (w,)")
    weights = ["--weights", tmp_path / "w.npz"]
    np.savez(weights[1], w=np.ones(3, np.float32))
    assert "'w': it is f32[3], but the graph takes f32[4]" in refusal(
        graphc, tmp_path, dump, *weights
    )
    np.savez(weights[1], other=np.ones(4, np.float32))
    assert "given: other\n  wanted: w" in refusal(graphc, tmp_path, dump, *weights)


@pytest.mark.parametrize(
    ("parameter", "link", "message"),
    [
        ('y: "i64[2, 4]"', "1.y=0.0", "input 'y' is i64, not f32"),
        ('y: "f32[2, 5]"', "1.y=0.0", "axis 1 of input 'y' is 4, but the model needs 5"),
        ('y: "f32[8]"', "1.y=0.0", "input 'y' has 1 axes"),
        ('y: "f32[s0, s0]"', "1.y=0.0", "axis 1 of input 'y' is 4"),
        ('y: "f32[2, 4]"', "1.y=0.1", "graph 0 has no output '1'"),
        ('y: "f32[2, 4]"', "1.z=0.0", "graph 1 has no input 'z'"),
        ('y: "f32[2, 4]"', "0.x=1.0", "only come from an earlier graph"),
    ],
)
def test_a_link_must_fit(graphc, tmp_path, parameter, link, message):
    first = write_graph(tmp_path / "0.py", 'x: "f32[2, 4]"', "return (x,)")
    second = write_graph(tmp_path / "1.py", parameter, "return (y,)")
    assert message in refusal(graphc, tmp_path, first, second, "--link", link)


def test_links_join_onnx_and_fx_and_carry_writes(graphc, tmp_path):
    b = ModelBuilder()
    onnx.save(b.finish({b.op("Relu", b.input("x", ["rows", 4])): ["rows", 4]}), tmp_path / "0.onnx")
    statements = ["m = aten.mul_.Tensor(y, 2)", "n = aten.sym_size.int(y, 0)", "return (None, n)"]
    second = write_graph(tmp_path / "1.py", 'y: "f32[s0, 4]"', *statements)
    statements = ["w = aten.add.Tensor(z, n)", "return (w,)"]
    third = write_graph(tmp_path / "2.py", 'n: "Sym(s1)", z: "f32[s1, 4]"', *statements)
    links = ["--link", "1.y=0.0", "--link", "2.z=0.0", "--link", "2.n=1.1"]
    graphc("compile", tmp_path / "0.onnx", second, third, *links, "-o", tmp_path / "out")
    x = np.random.default_rng(0).standard_normal((3, 4), np.float32)
    run = graphc.run(tmp_path / "out", {"0.x": x})
    assert_close(run.outputs, [np.maximum(x, 0) * 2 + 3], 1e-6)


def test_random_numbers_differ_between_nodes_and_runs(graphc, tmp_path):
    statements = [
        "a = aten.randn_like.default(x)",
        "b = aten.randn_like.default(x)",
        "kept = aten.dropout.default(x, 0.25, True)",
        "order = aten.randperm.default(50)",
        "return (a, b, kept, order)",
    ]
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[4000]"', *statements)
    artifact = graphc.compile(dump, tmp_path / "out")
    arguments = (artifact, {"x": np.ones(4000, np.float32)}, "--state", tmp_path / "state.npz")
    a, b, kept, order = graphc.run(*arguments).outputs
    again = graphc.run(*arguments).outputs[0]
    assert np.allclose(np.cov([a, b, again]), np.eye(3), atol=0.1)
    assert abs((kept == 0).mean() - 0.25) < 0.03
    assert abs(kept.mean() - 1) < 0.05
    assert sorted(order) == list(range(50)) != list(order)


def test_written_inputs_of_every_graph_follow_the_outputs(graphc, tmp_path):
    write = ["v = aten.slice.Tensor(cache, 0, 0, 1)", "w = aten.add_.Tensor(v, 5)"]
    first = write_graph(tmp_path / "0.py", 'cache: "f32[2]"', *write, "return (w,)")
    write = ["c = aten.copy_.default(total, y)", "z = aten.neg.default(y)", "return (z,)"]
    second = write_graph(tmp_path / "1.py", 'y: "f32[1]", total: "f32[1]"', *write)
    out = tmp_path / "out"
    graphc("compile", first, second, "--link", "1.y=0.0", "-o", out, "--target", "cpu")
    np.savez(tmp_path / "in.npz", **{"0.cache": np.float32([1, 2]), "1.total": np.float32([0])})
    graphc("run", out, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    outputs = [(name, value.tolist()) for name, value in np.load(tmp_path / "out.npz").items()]
    assert outputs == [("z", [-6]), ("0.cache_updated", [6, 2]), ("1.total_updated", [6])]
