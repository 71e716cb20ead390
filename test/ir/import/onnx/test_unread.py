"""Nothing in a node is passed over: it is read, known to have no effect, or refused by name."""

import copy
from dataclasses import replace

import numpy as np
import onnx
import pytest

from conformance.backend_suite import applicable_tests, expected_failure
from support.cases import evaluator_failures
from support.onnx_text import ints, model_from, normal

GROUPED = "com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu <slope = 0.5> (x)", "(Relu): attribute 'slope' is not supported; export"),
        ("y = Elu <beta = 0.5> (x)", "attribute 'beta' is not supported"),
        ("y = Add (x, x, n)", "(Add): input 2 ('n') is not supported; export"),
        ("y, z = Relu (x)", "output 1 ('z') is not supported; export"),
        ("a = NonZero (x) y = NonZero <first = 1> (x)", "attribute 'first'"),
        ("y = Dropout <is_test = 0> (x)", "attribute 'is_test' cannot be 0"),
        ("y, z = Split <num_outputs = 4> (x)", "num_outputs is 4"),
        (f'y = {GROUPED}, k_quant_type = "PER_TENSOR"> (x, x, x, , , n, n)', "'k_quant_type'"),
        (f"y = {GROUPED}> (x, x, x, , , n, n, , , , , , x)", "input 12 ('x')"),
        (f"y, k, v, s = {GROUPED}> (x, x, x, , , n, n)", "output 3 ('s')"),
        (
            "y = If (n) <then_branch = a () => (t) { t = Neg <twice = 1> (x) },"
            " else_branch = b () => (e) { e = Abs (x) }>",
            "(Neg): attribute 'twice'",
        ),
    ],
)
def test_what_is_left_over_is_refused(graphc, tmp_path, nodes, message):
    model = model_from(nodes, {"x": normal(1, 2, 8), "n": ints(1, dtype=np.int32)})
    onnx.save(model, tmp_path / "model.onnx")
    assert message in graphc("inspect", tmp_path / "model.onnx", status=2).stderr


def test_an_attribute_passed_through_a_function_is_refused(graphc, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        model (float[2] x) => (float[2] y) { y = local.Block <amount = 0.5> (x) }
        <domain: "local", opset_import: ["": 21]>
        Block <amount> (a) => (b) { b = Relu <slope: float = @amount> (a) }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert "attribute 'slope'" in graphc("inspect", tmp_path / "model.onnx", status=2).stderr


def test_defaults_may_be_spelled_out(tmp_path):
    """ONNX Runtime saves an optimized model with every default, needed or not."""
    for test in applicable_tests():
        if expected_failure(test.name) or len(test.model.graph.node) > 1:
            continue
        model = copy.deepcopy(test.model)
        (node,) = model.graph.node
        opset = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
        given = {attribute.name for attribute in node.attribute}
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        defaults = [entry.default_value for entry in schema.attributes.values()]
        node.attribute.extend(entry for entry in defaults if entry.name and entry.name not in given)
        node.input.extend([""] * (len(schema.inputs) - len(node.input)))
        replace(test, model=model).write(tmp_path)
    assert evaluator_failures(tmp_path) == {}


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Dropout <seed = 3> (x, half)", 21),
        ("y = Dropout <ratio = 0.3> (x)", 10),
        ('y = Pad <mode = "edge"> (x, pads, half)', 21),
        ("y = Resize (x, none, none, shape)", 11),
        ("y = Resize (x, region, scales)", 13),
        ("y, i = TopK <sorted = 0> (x, one)", 21),
        ('y = Conv <auto_pad = "VALID", kernel_shape = [4]> (x, x)', 21),
        ("y = SimplifiedLayerNormalization <stash_type = 1> (x, x)", 21),
    ],
)
def test_what_has_no_effect_is_accepted(matches_runtime, nodes, opset):
    weights = {"half": np.array(0.5, np.float32), "pads": ints(0, 0, 1, 0, 0, 1), "one": ints(1)}
    weights |= {"none": normal(0), "shape": ints(1, 1, 8), "region": normal(6)}
    weights["scales"] = np.array([1, 1, 2], np.float32)
    matches_runtime(nodes, {"x": normal(1, 1, 4)}, weights, opset=opset)
