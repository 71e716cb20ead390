"""FX programs, compiled and run. The `fx` CTest suite checks every case on the evaluator."""

import json

import numpy as np
import pytest

from support.archives import entries_of, zipped
from support.cases import target_options
from support.fx_cases import CASES, arrays, compile_arguments
from support.tool import assert_close


def compiled(graphc, tmp_path, name, *options):
    graphc("compile", *compile_arguments(name), "-o", tmp_path / "out", *options)
    return tmp_path / "out"


def refused_run(graphc, tmp_path, artifact, inputs):
    np.savez(tmp_path / "in.npz", **inputs)
    return graphc("run", artifact, "-i", tmp_path / "in.npz", status=2).stderr


QUICK = [
    "aliasing",
    "cache",
    "cache_core",
    "control_flow",
    "data_dependent",
    "subgraph_calls",
    "text_log_with_breaks",
    "text_subgraphs",
]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(case.name, marks=() if case.name in QUICK else pytest.mark.slow)
        for case in sorted(CASES.iterdir())
    ],
)
def test_matches_pytorch(graphc, tmp_path, name):
    options = target_options(graphc, "cuda", assembles=name in QUICK)
    artifact = compiled(graphc, tmp_path, name, *options)
    description = json.loads((CASES / name / "case.json").read_text())
    state = ["--state", tmp_path / "state.npz"] if description.get("stateful") else []
    for given in sorted((CASES / name).glob("in*.npz")):
        expected = arrays(given.with_name(given.name.replace("in", "out")))
        run = graphc.run(artifact, arrays(given), *state)
        assert_close(run.outputs, list(expected.values()), description.get("tolerance", 1e-4))


def test_an_output_that_a_loop_fills_keeps_its_earlier_rows(graphc, tmp_path):
    artifact = compiled(graphc, tmp_path, "layers", "--target", "cpu")
    case = CASES / "layers"
    graphc("run", artifact, "-i", case / "in0.npz", "-o", tmp_path / "out.npz")
    outputs, expected = arrays(tmp_path / "out.npz"), arrays(case / "out0.npz")
    assert_close(list(outputs.values()), list(expected.values()), 1e-4)


def test_ranges_and_guards_name_the_input(graphc, tmp_path):
    artifact = compiled(graphc, tmp_path, "symbolic_sizes")

    def inputs(rows, columns, doubled=None):
        shapes = {"x": (rows, columns), "doubled": doubled or 2 * rows}
        return {"count": 3, **{name: np.ones(shape, np.float32) for name, shape in shapes.items()}}

    assert graphc.run(artifact, inputs(16, 7)).outputs[-1] == 48
    assert "'x'" in refused_run(graphc, tmp_path, artifact, inputs(17, 7))
    assert "'x'" in refused_run(graphc, tmp_path, artifact, inputs(2, 7))
    assert "'doubled'" in refused_run(graphc, tmp_path, artifact, inputs(3, 7, doubled=7))
    # x[:, 1:].reshape(-1, 3) leaves a guard on divisibility.
    assert "'x'" in refused_run(graphc, tmp_path, artifact, inputs(4, 6))


def with_guard(folder, guard):
    """The input x is renamed as export names the field `inner.t` of an argument `box`."""
    entries = entries_of(CASES / "symbolic_sizes/model.pt2")
    program = json.loads(entries["archive/models/model.json"].replace(b'"x"', b'"box_inner_t"'))
    entries["archive/models/model.json"] = json.dumps({**program, "guards_code": [guard]})
    (folder / "model.pt2").write_bytes(zipped(entries))
    return folder / "model.pt2"


def test_a_guard_on_a_dataclasss_field_is_checked(graphc, tmp_path):
    model = with_guard(tmp_path, "L['box'].inner.t.size()[0] != 5")
    artifact = graphc.compile(model, tmp_path / "out", "--arch", "sm_80")
    inputs = {"count": 3, "box_inner_t": np.ones((5, 7), "f"), "doubled": np.ones(10, "f")}
    assert "'box_inner_t' must satisfy" in refused_run(graphc, tmp_path, artifact, inputs)


def test_a_guard_that_cannot_be_checked_is_refused(graphc, tmp_path):
    model = with_guard(tmp_path, "is_prime(L['doubled'].size()[0])")
    assert "is_prime" in graphc("inspect", model, status=2).stderr


def test_an_assertion_on_data_fails_the_run(graphc, tmp_path):
    artifact = compiled(graphc, tmp_path, "data_dependent")
    inputs = {"args_0": np.ones((5, 2), np.float32), "args_1": 6}
    assert "'args_1'" in refused_run(graphc, tmp_path, artifact, inputs)


def test_linked_graphs_are_one_partition(graphc):
    plan = graphc.inspect(*compile_arguments("text_log_with_breaks"), "--partitions")
    (partition,) = plan["partitions"]
    assert {"0.relu", "1._softmax"} <= set(partition["nodes"])


def test_a_state_is_updated_by_scatters(graphc):
    for name in ("cache", "cache_core"):
        text = graphc("inspect", *compile_arguments(name), "--ir").stdout
        assert "scatter" in text
        assert " pad" not in text
