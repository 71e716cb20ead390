"""Fixtures that check a few lines of ONNX against ONNX Runtime, or against given outputs."""

import itertools

import pytest

from support.cases import check_compiled, evaluator_failures, write_case
from support.onnx_text import model_from, reseed
from support.tool import reference_outputs


@pytest.fixture
def check_model(graphc, request, tmp_path):
    """The reference evaluator checks every model. With --exhaustive, both targets do too."""
    reseed()
    numbers = itertools.count()

    def check(model, calls, tolerance):
        case = write_case(tmp_path / f"case{next(numbers)}", model, calls, tolerance)
        assert evaluator_failures(case) == {}
        if request.config.getoption("--exhaustive"):
            for target in ("cuda", "cpu"):
                check_compiled(graphc, case, case / target, target)

    return check


@pytest.fixture
def matches_runtime(check_model):
    """Takes `model_from`'s arguments, and `more` inputs for the same model."""

    def check(nodes, inputs, *arguments, more=(), tolerance=1e-4, **options):
        model = model_from(nodes, inputs, *arguments, **options)
        calls = [(given, reference_outputs(model, given)) for given in [inputs, *more]]
        check_model(model, calls, tolerance)

    return check


@pytest.fixture
def gives_for_each(check_model):
    """Takes pairs of inputs and expected outputs, for a model of the newest opset."""

    def check(nodes, calls, outputs="y", tolerance=1e-4, **options):
        model = model_from(nodes, calls[0][0], outputs=outputs, opset=29, **options)
        check_model(model, calls, tolerance)

    return check
