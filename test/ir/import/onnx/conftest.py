"""Fixtures that check a few lines of ONNX against ONNX Runtime, or against given outputs."""

import itertools

import pytest

from support.cases import check_compiled, evaluator_failures, write_case
from support.closeness import assert_telling
from support.onnx_text import model_from, reseed
from support.tool import reference_outputs


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        compiled = [pytest.param(target, marks=pytest.mark.slow) for target in ("cpu", "cuda")]
        metafunc.parametrize("engine", ["evaluator", *compiled])


@pytest.fixture
def check_model(graphc, engine, tmp_path):
    """The quick tier checks a model on the reference evaluator, and the slow tier compiles it."""
    reseed()
    numbers = itertools.count()

    def check(model, calls, tolerance, flat=False):
        if not flat:
            assert_telling([output for _, outputs in calls for output in outputs], tolerance)
        case = write_case(tmp_path / f"case{next(numbers)}", model, calls, tolerance)
        if engine == "evaluator":
            assert evaluator_failures(case) == {}
        else:
            check_compiled(graphc, case, case / engine, engine, assembles=False)

    return check


@pytest.fixture
def matches_runtime(check_model):
    """Takes `model_from`'s arguments, and `more` inputs for the same model."""

    def check(nodes, inputs, *arguments, more=(), tolerance=1e-4, flat=False, **options):
        model = model_from(nodes, inputs, *arguments, **options)
        calls = [(given, reference_outputs(model, given)) for given in [inputs, *more]]
        check_model(model, calls, tolerance, flat)

    return check


@pytest.fixture
def gives_for_each(check_model):
    """Takes pairs of inputs and expected outputs, for a model of the newest opset."""

    def check(nodes, calls, outputs="y", tolerance=1e-4, flat=False, **options):
        model = model_from(nodes, calls[0][0], outputs=outputs, opset=29, **options)
        check_model(model, calls, tolerance, flat)

    return check
