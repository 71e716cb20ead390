"""A short run of the differential tester, and tests of the tester itself."""

import numpy as np
import onnx
import pytest

from differential.backends import check
from differential.case import Case
from differential.generator import EVERYWHERE, FULL_ONLY, REDUCED_ONLY, generate
from differential.graph import Graph
from differential.oracle import FULL, REDUCED, Rejected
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
    def succeeds(step, seed, accuracy):
        g = Graph(seed, 3, accuracy, non_finite=False)
        try:
            g.offer(step(g))
        except Rejected:
            return False
        return True

    for families, accuracy in ((EVERYWHERE + FULL_ONLY, FULL), (REDUCED_ONLY, REDUCED)):
        for step in (step for family in families for step in family):
            assert any(succeeds(step, seed, accuracy) for seed in range(10)), step.__name__


def test_a_result_that_is_only_rounding_error_is_rejected():
    g = Graph(0, 1, FULL, non_finite=False)
    x = g.input([50])
    with pytest.raises(Rejected):
        g.op("Sub", g.op("Log", g.op("Exp", x)), x)


def test_normalizing_equal_values_is_rejected():
    g = Graph(0, 1, FULL, non_finite=False)
    g.op("LayerNormalization", g.input([96]), g.weight(96), g.weight(96))
    with pytest.raises(Rejected):
        g.op("LayerNormalization", g.constant([1.3] * 96), g.weight(96), g.weight(96))


def test_a_huge_value_excuses_no_drift_beside_it():
    g = Graph(0, 1, FULL, non_finite=False)
    x = g.op("Add", g.input([50]), g.constant([1e9] + [1e4] * 49))
    with pytest.raises(Rejected):
        g.op("Sub", x, g.constant(1e4))


def test_a_row_that_is_all_masked_has_one_right_answer():
    g = Graph(0, 1, FULL, non_finite=False)
    masked = g.op("Add", g.input([8]), g.constant(np.finfo(np.float32).min))
    y = g.op("Softmax", g.op("Mul", masked, g.constant(0.3)), axis=-1)
    assert (y.samples.exact[0] == 1 / 8).all()


def test_a_lower_precision_blurs_only_what_follows_a_product():
    g = Graph(0, 1, REDUCED, non_finite=False)
    x = g.op("Mul", g.input([8, 8]), g.constant(200))
    g.op("Sin", x)
    with pytest.raises(Rejected):
        g.op("Sin", g.op("MatMul", x, g.constant(np.eye(8))))


@pytest.mark.parametrize("kind", ["Gemm", "MatMul", "Einsum"])
def test_a_product_that_cancels_beyond_its_operands_bits_is_rejected(kind):
    """Neighbouring terms are equal, so no ripple shows that rounding the weights loses the sum."""

    def multiply(accuracy, last):
        g = Graph(0, 1, accuracy, non_finite=False)
        weight = g.constant([[1 + 2**-12], [1 + 2**-12], [last], [last]])
        attributes = {"equation": "mk,kn->mn"} if kind == "Einsum" else {}
        g.op(kind, g.constant([[512] * 4]), weight, **attributes)

    multiply(REDUCED, 1)
    multiply(FULL, -0.9)
    with pytest.raises(Rejected):
        multiply(REDUCED, -1)


def test_a_long_sum_is_expected_not_to_drift():
    g = Graph(0, 1, FULL, non_finite=False)
    sums = g.op("CumSum", g.constant([0.1] * 100_000), g.constant(0, np.int64))
    assert sums.samples.exact[0][-1] == pytest.approx(10_000, rel=1e-6)


def test_a_wrong_result_is_noticed(graphc, tmp_path):
    folder = generate(0).write(tmp_path)
    with np.load(folder / "out0.npz") as expected:
        np.savez(folder / "out0.npz", **{name: x + 1 for name, x in expected.items()})
    assert check(graphc, folder, "evaluator").kind == "wrong result"
    assert check(graphc, folder, "cuda").kind == "wrong result"


def test_shrinking_leaves_what_the_fault_needs(graphc, tmp_path):
    g = Graph(0, 2, FULL, non_finite=False)
    x = g.op("Exp", g.op("Relu", g.input([(3, 5), 4])))
    y = g.reshape(g.op("Sin", x), 2, 2, g.extent(x, 0))
    g.op("Neg", g.op("Tanh", g.op("Abs", y)))
    options = [("--disable", "cse"), ("--disable", "fold")]
    case = Case(g.nodes, [], g.values, [x.name], [0, 1], options, 1e-4)

    def kinds(trial):
        return [node.op_type for node in trial.nodes]

    def fails(trial):
        return (
            {"Reshape", "Tanh"} <= {*kinds(trial)} and 1 in trial.calls and "cse" in trial.flags()
        )

    small = shrink(case, fails)
    assert kinds(small) == ["Shape", "Gather", "Concat", "Reshape", "Tanh"]
    assert (small.calls, small.flags(), small.dynamic) == ([1], ["--disable", "cse"], False)
    assert check(graphc, small.write(tmp_path), "evaluator") is None
