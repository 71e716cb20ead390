"""The ONNX project's backend tests, read from the installed `onnx` package."""

from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from support.cases import Call, write_case
from support.tool import Array, Inputs

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]

# Their expected values come from NumPy's generator, or they train.
NOT_INFERENCE = ["bernoulli", "training_dropout", "gradient", "adagrad", "adam", "momentum"]

NPZ_TYPES = {TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}

# By prefix: what the refusal says.
REFUSED = {
    "test_image_decoder": "ImageDecoder",
    "test_ai_onnx_ml_tree_ensemble": "TreeEnsemble",
    "test_affine_grid_3d_align_corners_expanded": "must agree in type and rank",
}

# The tests whose expected value is wrong. docs/onnx.md gives the evidence.
REVISED_SINCE = (
    "test_attention_3d_with_past_and_present_qk_matmul_softcap",
    "test_attention_4d_with_qk_matmul_softcap",
)
DISPUTED_BY_RUNTIME = (  # by prefix
    "test_maxunpool_export_with_output_shape",
    "test_qlinearmatmul_2D_int8",
    "test_qlinearmatmul_3D_int8",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)


def is_disputed(name: str) -> bool:
    return name in REVISED_SINCE or name.startswith(DISPUTED_BY_RUNTIME)


def applicable_tests() -> Iterator[Path]:
    """The tests whose inputs and outputs are all tensors that a compiled model can take."""
    for suite in SUITES:
        for path in sorted((DATA / suite).glob("*/model.onnx")):
            graph = onnx.load(path).graph
            types = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
            if types <= NPZ_TYPES and not any(word in path.parent.name for word in NOT_INFERENCE):
                yield path.parent


def refusal_of(name: str) -> str | None:
    return next((text for prefix, text in REFUSED.items() if name.startswith(prefix)), None)


def read_arrays(data_set: Path, kind: str) -> list[Array]:
    files = sorted(data_set.glob(f"{kind}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def calls_of(test: Path, model: onnx.ModelProto) -> list[Call]:
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in weights]
    return [
        (dict(zip(names, read_arrays(data, "input"), strict=True)), read_arrays(data, "output"))
        for data in sorted(test.glob("test_data_set_*"))
    ]


def as_case(
    test: Path, folder: Path, oracle: Callable[[Path, Inputs], list[Array]] | None = None
) -> Path:
    """`oracle` replaces the test's expected values: it maps the model's path and inputs to them."""
    model = onnx.load(test / "model.onnx")
    calls = calls_of(test, model)
    if oracle:
        calls = [(inputs, oracle(test / "model.onnx", inputs)) for inputs, _ in calls]
    halves = any(output.dtype == "float16" for output in calls[0][1])
    return write_case(folder / test.name, model, calls, 4e-3 if halves else 1e-3)
