"""Files as they come, and what graphc says about those it cannot take."""

import os
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from support.cases import evaluator_failures, write_case
from support.onnx_text import ints, model_from, normal
from support.tool import Array, Graphc

X = normal(2, 3)
W = normal(2, 3)


def add_weight(weight=W):
    return model_from("y = Add (x, w)", {"x": X}, {"w": weight})


def external(location, offset=0, length=W.nbytes):
    tensor = TensorProto(data_type=TensorProto.FLOAT, dims=W.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture
def gives(tmp_path):
    def check(model, *outputs, inputs=None):
        case = write_case(tmp_path / "case", model, [(inputs or {"x": X}, outputs)], 1e-6)
        assert evaluator_failures(case) == {}

    return check


@pytest.fixture
def refusal(graphc, tmp_path):
    def message(model):
        path = tmp_path / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return graphc("compile", path, "-o", tmp_path / "out", status=2).stderr

    return message


def test_external_data_past_4_gb_in_a_hugging_face_cache(gives, tmp_path):
    offset = 2**32 + 2  # misaligned too; the hole takes no disk space
    (tmp_path / "blobs").mkdir()
    with open(tmp_path / "blobs/1", "wb") as blob:
        blob.seek(offset)
        blob.write(W.tobytes())
    (tmp_path / "case").mkdir()
    (tmp_path / "case/weights.data").symlink_to("../blobs/1")
    (tmp_path / "case/model.onnx").symlink_to("../blobs/2")
    gives(add_weight(external("weights.data", offset)), X + W)


Inspect = Callable[..., CompletedProcess[str]]


@pytest.fixture
def inspect_external(graphc: Graphc, tmp_path: Path) -> Inspect:
    """Beside the model's folder lies a file that would do as its weights."""
    for name in ("outside.data", "model-other/w.data", "model/sub/w.data"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(W.tobytes())
    links = {
        "model/in.link": "sub/w.data",
        "model/out.link": "../outside.data",
        "model/absolute.link": tmp_path / "outside.data",
        "model/chain.link": "out.link",
        "model/sibling.link": "../model-other/w.data",
        "model/up": "..",
        "model/loop.link": "loop.link",
        "alias": "model",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "model/pipe")

    def inspect(
        tensor: Array | TensorProto, status: int, folder: str = "model"
    ) -> CompletedProcess[str]:
        (tmp_path / "model/m.onnx").write_bytes(add_weight(tensor).SerializeToString())
        return graphc("inspect", tmp_path / folder / "m.onnx", "--ir", status=status)

    return inspect


@pytest.mark.parametrize("location", ["./sub/w.data", "sub/../sub/w.data", "in.link"])
@pytest.mark.parametrize("folder", ["model", "alias"])
def test_external_data_inside_the_folder_is_read(
    inspect_external: Inspect, location: str, folder: str
) -> None:
    assert inspect_external(external(location), 0, folder).stdout == inspect_external(W, 0).stdout


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("../outside.data", "must lie in the model's folder"),
        ("sub/../../outside.data", "must lie in the model's folder"),
        ("{}/outside.data", "must lie in the model's folder"),
        ("sub/w.data\0", "must lie in the model's folder"),
        ("", "must lie in the model's folder"),
        ("out.link", "link out of the model's folder"),
        ("absolute.link", "link out of the model's folder"),
        ("chain.link", "link out of the model's folder"),
        ("sibling.link", "link out of the model's folder"),
        ("up/outside.data", "link out of the model's folder"),
        ("up/../outside.data", "put that file beside it"),
        ("loop.link", "levels of symbolic links"),
        ("pipe", "is no file"),
        ("sub", "is no file"),
    ],
)
def test_external_data_cannot_leave_the_folder(
    inspect_external: Inspect, tmp_path: Path, location: str, words: str
) -> None:
    message = inspect_external(external(location.format(tmp_path)), 2).stderr
    assert "tensor 'w'" in message
    assert words in message


@pytest.mark.parametrize(
    ("offset", "length", "words"),
    [
        (1, 24, "is truncated"),
        (25, 0, "is truncated"),
        (0, 25, "is truncated"),
        (2**64 - 8, 24, "is truncated"),
        (8, 2**64 - 4, "is truncated"),
        (2**64, 24, "is not a number"),
        (-4, 24, "is not a number"),
        (0, 20, "needs 6 values"),
    ],
)
def test_external_data_cannot_leave_its_file(
    inspect_external: Inspect, offset: int, length: int, words: str
) -> None:
    assert words in inspect_external(external("sub/w.data", offset, length), 2).stderr


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
def test_sparse_initializer(gives, indices):
    model = model_from("y = Add (x, w)", {"x": X})
    values = numpy_helper.from_array(np.array([7, 9], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    gives(model, X + np.array([[0, 7, 0], [0, 0, 9]], np.float32))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint16, np.uint32, np.bool_])
def test_weights_in_typed_fields(gives, dtype):
    weight = (abs(W) * 3).astype(dtype)
    stored = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(weight.dtype), [2, 3], weight)
    gives(model_from("y = Identity (w)", {"x": X}, {"w": stored}), weight)


def test_nodes_out_of_order_with_stale_hints(gives):
    model = model_from(
        "y = Add (a, b) b = Neg (a) a = Abs (x)", {"x": X}, dynamic={"x": ["?", "?"]}
    )
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.FLOAT, [1, 3]))
    gives(model, np.zeros_like(X))


@pytest.mark.parametrize("given", [{}, {"w": X}])
def test_initializer_that_is_an_input_is_a_default(gives, given):
    model = add_weight()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 3]))
    gives(model, X + given.get("w", W), inputs={"x": X} | given)


def with_functions(nodes, *functions):
    model = model_from(nodes, {"x": X})
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]'
    model.functions.extend(parser.parse_function(header + text) for text in functions)
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model


def test_function_overloads_and_attribute_defaults(gives):
    model = with_functions(
        "a = local.F (x) b = local.F <slope = 3.0> (a) y = local.F:negate (b)",
        "> F <slope: float = 2.0> (v) => (r) { r = LeakyRelu <alpha: float = @slope> (v) }",
        ', overload: "negate"> F (v) => (r) { r = Neg (v) }',
    )
    gives(model, -np.where(X < 0, 6 * X, X))


def test_every_truncation_is_refused(tmp_path):
    model = add_weight()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(1, len(data)):
        case = write_case(tmp_path / f"cut{length}", model, [({"x": X}, [X + W])], 1e-6)
        (case / "model.onnx").write_bytes(data[:length])
    messages = list(evaluator_failures(tmp_path).values())
    assert len(messages) == len(data) - 1
    assert all("truncated" in message for message in messages[1:])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (b"\x14\0\0\0ORTM\0\0\0\0", ".ort file"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors file"),
    ],
    ids=["lfs", "html", "ort", "safetensors"],
)
def test_other_files_are_named(refusal, content, words):
    assert words in refusal(content)


def test_unknown_operators_are_listed_together(refusal):
    message = refusal(model_from("a = Foo (x) b = Foo (a) y = my.Bar (b)", {"x": X}))
    assert "Foo (2 nodes)" in message
    assert "my.Bar (1 node)" in message


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (add_weight(external("absent.data")), "put that file beside it"),
        (add_weight(TensorProto(data_type=1, dims=[2, 3], float_data=[1])), "needs 6 values"),
        (add_weight(normal(5)), "node 'y' (Add)"),
        (model_from("y = Add (x, z)", {"x": X}), "provides 'z'"),
        (model_from("y = Neg (a) a = Neg (y)", {"x": X}), "cycle"),
        (model_from("y = Neg (x) y = Abs (x)", {"x": X}), "a second time"),
        (model_from("y = Neg (x)", {"x": X}, opset=99), "opset 99 is newer"),
        (model_from("y = Gelu (x)", {"x": X}, opset=13), "Gelu at opset 13"),
        (model_from('y = Gelu <approximate = "fast"> (x)', {"x": X}), "cannot be 'fast'"),
        (model_from("y = Cast <to = 8> (x)", {"x": X}), "strings are not supported"),
        (model_from("y = SequenceConstruct (x)", {"x": X}), "output 'y' is not a tensor"),
        (with_functions("y = local.F (x)", "> F (v) => (r) { r = local.F (v) }"), "recursive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_say_why(refusal, model, words):
    assert words in refusal(model)
