"""Graphs of Python calls: how their weights are found, and what is refused.

The recorded cases `dynamo_*` and `text_dynamo_*` check the calls' results.
"""

import subprocess

import numpy as np
import pytest

from support.cases import evaluator_failures
from support.fx_cases import CASES, arrays, compile_arguments, write_graph
from support.tool import TORCH_PYTHON, assert_close, needs_pytorch

WEIGHT = 'L_self_modules_fc_parameters_weight_: "f32[2]"'
PRODUCT = "y = L_x_ * L_self_modules_fc_parameters_weight_"


def scaling_graph(path, *statements):
    return write_graph(path, f'L_x_: "f32[2]", {WEIGHT}', *statements, PRODUCT, "return (y,)")


def saved(tmp_path, tensors):
    np.savez(tmp_path / "w.npz", **{name: np.float32(value) for name, value in tensors.items()})
    return ["--weights", tmp_path / "w.npz"]


def imported(graphc, *arguments, status=0):
    result = graphc("inspect", *arguments, "--ir-after", "import", status=status)
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["fc.weight", "block.fc.weight"], "fc.weight"),
        (["_orig_mod.fc.weight"], "_orig_mod.fc.weight"),
        (["blocks.1.fc.weight", "blocks.1.fc_weight", "x"], "blocks.1.fc.weight"),
        (["L_self_modules_fc_parameters_weight_"], "fc.weight"),
    ],
)
def test_a_weight_is_found_under_its_name_in_the_model(graphc, tmp_path, names, chosen):
    weights = saved(tmp_path, {name: [i, 7] for i, name in enumerate(names)})
    text = imported(graphc, scaling_graph(tmp_path / "graph.py"), *weights)
    assert f'"{chosen}"' in text
    assert "stay inputs" not in text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.fc.weight", "b.fc.weight"], "may be that of several modules (a., b.)"),
        (["fc.weight", "_fc.weight"], "both '_fc.weight' and 'fc.weight' may be"),
        (["fc_weight", "x"], "wanted: L_x_, fc.weight"),
    ],
)
def test_a_name_in_doubt_is_refused(graphc, tmp_path, names, message):
    weights = saved(tmp_path, {name: [1, 2] for name in names})
    assert message in imported(graphc, scaling_graph(tmp_path / "graph.py"), *weights, status=2)


def test_plain_attributes_and_unsaved_buffers_can_be_weights(graphc, tmp_path):
    dump, _, file = compile_arguments("dynamo_names")
    given = arrays(CASES / "dynamo_names/in0.npz")
    more = {"plain": given.pop("L_self_plain"), "unsaved": given.pop("L_self_buffers_unsaved_")}
    weights = arrays(file) | more
    del weights["table.weight"]  # as safetensors keeps one name of a tied weight
    np.savez(tmp_path / "w.npz", **weights)
    options = ["--weights", tmp_path / "w.npz", "--target", "cpu"]
    run = graphc.run(graphc.compile(dump, tmp_path / "out", *options), given)
    assert_close(run.outputs, list(arrays(CASES / "dynamo_names/out0.npz").values()), 1e-4)


def test_graphs_of_different_modules_do_not_share_a_name(graphc, tmp_path):
    graphs = [scaling_graph(tmp_path / f"{i}.py") for i in (0, 1)]
    arguments = [*graphs, "--link", "1.L_x_=0.0"]
    weights = saved(tmp_path, {"fc.weight": [1, 2], "block.fc.weight": [3, 4]})
    assert "or its 'block.fc.weight'" in imported(graphc, *arguments, *weights, status=2)
    weights = saved(tmp_path, {"0.fc.weight": [1, 2], "1.fc.weight": [3, 4]})
    graphc("compile", *arguments, *weights, "--target", "cpu", "-o", tmp_path / "out")
    assert graphc.run(tmp_path / "out", {"0.L_x_": np.float32([1, 1])}).outputs[0].tolist() == [
        3,
        8,
    ]


def test_a_buffer_that_two_graphs_share_is_not_written(graphc, tmp_path):
    first = scaling_graph(tmp_path / "0.py", "L_self_modules_fc_parameters_weight_[0] = 5")
    arguments = [first, scaling_graph(tmp_path / "1.py"), *saved(tmp_path, {"fc.weight": [1, 2]})]
    assert "several graphs use 'fc.weight'" in imported(graphc, *arguments, status=2)


def test_a_modules_floats_need_no_value_and_take_no_other(graphc, tmp_path):
    statements = [
        'slope: "Sym(0.250000000000000)" = L_self_slope.item()',
        'p: "Sym(zf3)" = L_self_p.item()',
        "y = torch.nn.functional.leaky_relu(L_x_, slope, False)",
        "return (torch.nn.functional.dropout(y, p, False, False),)",
    ]
    parameters = 's5: "Sym(s5)", L_x_: "f32[2][s5]cpu", L_self_slope: "f64[]", L_self_p: "f64[]"'
    dump = write_graph(tmp_path / "graph.py", parameters, *statements)
    artifact, x = graphc.compile(dump, tmp_path / "out", "--target", "cpu"), np.float32([-4, 4])
    assert graphc.run(artifact, {"L_x_": x}).outputs[0].tolist() == [-1, 4]
    np.savez(tmp_path / "in.npz", L_x_=x, L_self_slope=0.5)
    refusal = graphc("run", artifact, "-i", tmp_path / "in.npz", status=2).stderr
    assert "'L_self_slope' differs from the value that the graph was traced for" in refusal


def test_spellings_that_only_people_and_einops_write(graphc, tmp_path):
    statements = [
        "row = x[i]",
        "row *= -1",
        "a = x[:, 1:, None].relu().sum(-1) + x.T[0].T.sum()",
        "b = einops_einops_rearrange(x, '... (h d) -> h 1 (d ...)', d = 2)",
        "c = einops_einops_reduce(x, 'a b (c 2) -> c a', 'max')",
        "d = einops_einops_repeat([x, x], 'n a b c -> (a k) n (c b) 2', k = 3)",
        "e = -2 ** i",
        "return (a, b, c, d, e)",
    ]
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[2, 3, 4]", i: "i64[]"', *statements)
    given = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    artifact = graphc.compile(dump, tmp_path / "out", "--target", "cpu")
    for i in (0, 1):
        x = given * np.float32([-1 if row == i else 1 for row in (0, 1)])[:, None, None]
        repeated = np.stack([x, x], 1).swapaxes(2, 3).reshape(2, 2, 12, 1)
        expected = [
            np.maximum(x[:, 1:, None], 0).sum(-1) + x.T[0].sum(),
            x.reshape(6, 2, 2).transpose(1, 2, 0).reshape(2, 1, 12),
            x.reshape(2, 3, 2, 2).max((1, 3)).T,
            repeated.repeat(3, 0).repeat(2, 3),
            np.int64((-2) ** i),
            x,
        ]
        assert_close(graphc.run(artifact, {"x": given, "i": i}).outputs, expected, 1e-6)


def test_python_calls_draw_new_numbers_in_each_run(graphc, tmp_path):
    statements = ["a = torch.randn(2, 3, 4)", "b = torch.nn.functional.dropout(x)", "return (a, b)"]
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[64]"', *statements)
    artifact = graphc.compile(dump, tmp_path / "out", "--target", "cpu")
    arguments = (artifact, {"x": np.ones(64, np.float32)}, "--state", tmp_path / "state.npz")
    for first, second in zip(*(graphc.run(*arguments).outputs for _ in range(2)), strict=True):
        assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y = self.layers.fc(x)", "module 'layers.fc'; give graphc.compile the module"),
        ('y = getattr(self, "0")(x)', "module '0'; give graphc.compile the module"),
        ("y = x.lgamma()", "unsupported operator: torch.Tensor.lgamma (1 node)"),
        ("y = x.grad", "line 3: node 'y' (getattr): graphc does not know the attribute 'grad'"),
        ("y = x.max(1.5, 2, 3)", "no overload of aten.max that takes (a tensor, a float,"),
        ("y = x.softmax(0, dim = 0)", "argument 'dim' is given twice"),
        ("y = x[0, 0]", "too many indices"),
        ("y = x[::0]", "step must be positive"),
        ("y = x[1.5]", "cannot be indexed by a float"),
        ("y = x[0 1]", "line 3, column 17: expected ']'"),
        ("x[0].real = 1", "expected a subscript to assign to"),
        ("y = torch.tensor([[1], [2, 3]])", "the lists differ in their lengths"),
        ("y = torch.nn.functional.interpolate(x, 2, mode = 'lanczos')", "the mode 'lanczos'"),
        ("y = torch.nn.functional.embedding(x, x, None, 1.0)", "max_norm changes the table"),
        ("y = torch.tensordot(x, x, 99999)", "100 levels of nested"),
        ('y: "f32[3]" = x[1:3]', "the file records must be equal, but are 2 and 3"),
    ],
)
def test_errors_say_where(graphc, tmp_path, statement, message):
    result = "y" if statement.startswith("y") else "x"
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[4]"', statement, f"return ({result},)")
    assert message in graphc("compile", dump, "-o", tmp_path / "out", status=2).stderr


@needs_pytorch
def test_fresh_graphs_match_eager_pytorch(tmp_path):
    groups = "arithmetic activations shapes indexing reductions windows quantization"
    groups += " spectra complex_tensors matrices vision vmaps flex"
    models = "hf.bart"
    names = [f"dynamo.{name}" for name in f"{groups} {models}".split()]
    subprocess.run(
        [TORCH_PYTHON, "-m", "make_cases", tmp_path, *names], cwd=CASES.parent, check=True
    )
    assert evaluator_failures(tmp_path) == {}
