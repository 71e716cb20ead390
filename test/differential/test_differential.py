"""A short run of the differential tester, and tests of the tester itself."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from differential.backends import check
from differential.generator import FAMILIES, generate
from differential.graph import Graph
from differential.oracle import FULL, Rejected
from differential.shrink import shrink


@pytest.mark.parametrize(("backend", "count"), [("evaluator", 30), ("cuda", 4), ("cpu", 2)])
def test_random_graphs_match_onnx_runtime(graphc, tmp_path, backend, count):
    for seed in range(count):
        failure = check(graphc, generate(seed).write(tmp_path / str(seed)), backend)
        assert failure is None, f"./dev differential --seed {seed} --count 1 shrinks this"


def test_a_seed_gives_one_valid_model():
    model = generate(7).model()
    onnx.checker.check_model(model, full_check=True)
    assert model == generate(7).model() != generate(8).model()


def test_no_step_is_always_rejected():
    def succeeds(step, seed):
        g = Graph(seed, 3, FULL, non_finite=False)
        try:
            g.offer(step(g))
        except Rejected:
            return False
        return True

    for step in (step for family in FAMILIES for step in family):
        assert any(succeeds(step, seed) for seed in range(10)), step.__name__


def test_a_result_that_is_only_rounding_error_is_rejected():
    g = Graph(0, 1, FULL, non_finite=False)
    x = g.input([50])
    with pytest.raises(Rejected):
        g.op("Sub", g.op("Log", g.op("Exp", x)), x)


def test_a_wrong_result_is_noticed(graphc, tmp_path):
    folder = generate(0).write(tmp_path)
    with np.load(folder / "out0.npz") as expected:
        np.savez(folder / "out0.npz", **{name: x + 1 for name, x in expected.items()})
    assert check(graphc, folder, "evaluator").kind == "wrong result"
    assert check(graphc, folder, "cuda").kind == "wrong result"


def test_shrinking_leaves_what_the_fault_needs(graphc, tmp_path):
    case = next(c for c in map(generate, range(99)) if len(c.nodes) > 20 and len(c.calls) > 1)
    case = replace(case, options=[("--disable", "cse"), ("--disable", "fold")])
    needed = [case.nodes[5], case.nodes[17]]

    def fails(trial):
        return all(n in trial.nodes for n in needed) and 1 in trial.calls and "cse" in trial.flags()

    small = shrink(case, fails)
    assert (small.nodes, small.calls, small.flags()) == (needed, [1], ["--disable", "cse"])
    assert check(graphc, small.write(tmp_path), "evaluator") is None
