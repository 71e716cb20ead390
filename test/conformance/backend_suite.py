"""The ONNX project's backend tests, read from the installed `onnx` package."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper

from support.cases import Call, write_case
from support.tool import Array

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
# These expect 1.9e-7, their own rounding error, where the exact result is 0.
EXPECT_NOISE = ("test_dft_inverse", "test_dft_inverse_opset19")
DISPUTED_BY_RUNTIME = (  # by prefix
    "test_maxunpool_export_with_output_shape",
    "test_qlinearmatmul_2D_int8",
    "test_qlinearmatmul_3D_int8",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)


@dataclass(frozen=True)
class BackendTest:
    name: str
    model: onnx.ModelProto
    calls: list[Call]
    each: tuple[float, float]  # the rtol and atol of every element

    def write(self, parent: Path) -> Path:
        # For `graphc run --expect`, which has no rule but its own.
        tolerance = 4e-3 if any(y.dtype == "float16" for y in self.calls[0][1]) else 1e-3
        return write_case(parent / self.name, self.model, self.calls, tolerance, each=self.each)


def expected_failure(name: str) -> str | None:
    """A part of the message of a test that does not pass."""
    if name in REVISED_SINCE + EXPECT_NOISE or name.startswith(DISPUTED_BY_RUNTIME):
        return "WRONG"
    return next((text for prefix, text in REFUSED.items() if name.startswith(prefix)), None)


def read_arrays(data_set: Path, kind: str) -> list[Array]:
    files = sorted(data_set.glob(f"{kind}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def read_test(folder: Path) -> BackendTest:
    model = onnx.load(folder / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in weights]
    calls: list[Call] = [
        (dict(zip(names, read_arrays(data, "input"), strict=True)), read_arrays(data, "output"))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    # The tolerances of ONNX's own runner.
    own = json.loads(path.read_text()) if (path := folder / "data.json").exists() else {}
    return BackendTest(folder.name, model, calls, (own.get("rtol", 1e-3), own.get("atol", 1e-7)))


def applicable_folders() -> Iterator[Path]:
    """The tests whose inputs and outputs are all tensors that a compiled model can take."""
    for suite in SUITES:
        for path in sorted((DATA / suite).glob("*/model.onnx")):
            graph = onnx.load(path).graph
            types = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
            if types <= NPZ_TYPES and not any(word in path.parent.name for word in NOT_INFERENCE):
                yield path.parent


@cache
def applicable_tests() -> list[BackendTest]:
    return [read_test(folder) for folder in applicable_folders()]
