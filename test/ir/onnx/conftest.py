"""The `matches_runtime` fixture: ONNX Runtime is the oracle for what ONNX's own tests leave out."""

import itertools

import onnx
import pytest

from support.cases import check_compiled, evaluator_failures, write_case
from support.onnx_text import model_from, reseed
from support.tool import reference_outputs


@pytest.fixture
def matches_runtime(graphc, request, tmp_path):
    """Takes `model_from`'s arguments, and `more` inputs for the same model.

    The reference evaluator checks every model. With --exhaustive, both targets do too.
    """
    reseed()
    numbers = itertools.count()

    def check(nodes, inputs, *arguments, more=(), tolerance=1e-4, **options):
        model = model_from(nodes, inputs, *arguments, **options)
        case = tmp_path / f"case{next(numbers)}"
        case.mkdir()
        onnx.save(model, case / "model.onnx")
        calls = [
            (given, reference_outputs(case / "model.onnx", given)) for given in [inputs, *more]
        ]
        write_case(case, model, calls, tolerance)
        assert evaluator_failures(case) == {}, nodes
        if request.config.getoption("--exhaustive"):
            for target in ("cuda", "cpu"):
                check_compiled(graphc, case, case / target, target)

    return check
