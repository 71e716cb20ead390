"""Whole models by each way out of PyTorch: `routes.MODEL.ROUTE`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim
from torchvision import ops
from torchvision.models import detection, resnet18
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from .architectures import calibrate, randomize
from .recording import Maker, archive_case, begin_case, eager, finish_case

SIDE = 64


class Detector(nn.Module):
    """torchvision's R-CNN on a narrow backbone, with few proposals."""

    def __init__(self, has_masks: bool) -> None:
        super().__init__()
        layers = {f"layer{i + 1}": str(i) for i in range(4)}
        backbone = BackboneWithFPN(randomize(resnet18()), layers, [64, 128, 256, 512], 16)
        calibrate(backbone, {"x": torch.empty(1, 3, SIDE, SIDE)})
        self.model = (detection.MaskRCNN if has_masks else detection.FasterRCNN)(
            backbone,
            num_classes=4,
            min_size=SIDE,
            max_size=SIDE,
            rpn_pre_nms_top_n_test=30,
            rpn_post_nms_top_n_test=12,
            box_detections_per_img=5,
        )
        # Otherwise the scores would nearly tie, and rounding would decide their order.
        self.model.rpn.head.cls_logits.weight.data *= 100
        self.model.roi_heads.box_predictor.cls_score.weight.data *= 4

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model([x])[0].values())


@contextmanager
def without_python_branches() -> Iterator[None]:
    """As they are, the R-CNNs branch and loop on numbers of boxes, which torch.export refuses."""
    decode = detection._utils.BoxCoder.decode

    def suppress(boxes: Tensor, scores: Tensor, classes: Tensor, overlap: float) -> Tensor:
        return ops.nms(boxes + classes[:, None] * (SIDE + 1), scores, overlap)

    def decode_some(coder: Any, codes: Tensor, boxes: list[Tensor]) -> Any:
        torch._check(boxes[0].shape[0] > 0)
        return decode(coder, codes, boxes)

    def length(x: Any) -> Any:
        return x.shape[0] if isinstance(x, Tensor) else len(x)

    with (
        patch.object(ops.boxes, "batched_nms", suppress),
        patch.object(ops.poolers, "len", length, create=True),
        patch.object(detection._utils.BoxCoder, "decode", decode_some),
        patch.object(detection.transform, "paste_masks_in_image", lambda masks, *_: masks),
    ):
        yield


class KeywordSpotter(nn.Module):
    def __init__(self, is_complex: bool) -> None:
        super().__init__()
        self.is_complex = is_complex
        self.register_buffer("window", torch.hann_window(40))
        self.register_buffer("filters", torch.rand(12, 33))
        self.conv = nn.Conv1d(12, 8, 3)

    def forward(self, x: Tensor) -> Tensor:
        spectra = torch.stft(x, 64, 16, 40, self.window, return_complex=self.is_complex)
        power = spectra.abs() ** 2 if self.is_complex else (spectra**2).sum(-1)
        return F.gelu(self.conv((self.filters @ power).clamp(min=1e-10).log10()))


def model_and_calls(name: str, route: str) -> tuple[nn.Module, list[tuple[Tensor]]]:
    if name == "stft":  # the TorchScript exporter has no complex tensors
        calls = [(torch.randn(2, 300),), (torch.randn(3, 217),)]
        return KeywordSpotter(route != "torchscript"), calls
    return Detector(name == "mask_rcnn"), [(torch.rand(3, SIDE, SIDE),) for _ in range(2)]


def maker(model_name: str, route: str) -> Maker:
    def make(folder: Path) -> None:
        model, calls = model_and_calls(model_name, route)
        model.eval()
        varies = calls[0][0].shape != calls[1][0].shape
        shapes = ({0: Dim.AUTO, 1: Dim.AUTO},) if varies else None
        if route == "export":
            with without_python_branches():
                return archive_case(folder, model, calls, dynamic_shapes=shapes)
        begin_case(folder)
        axes = {"x": {0: "batch", 1: "samples"}} if varies else None
        options: dict[str, Any] = {
            "dynamo": {"dynamo": True, "dynamic_shapes": shapes, "verbose": False},
            "torchscript": {"dynamo": False, "dynamic_axes": axes, "opset_version": 17},
        }[route]
        torch.onnx.export(model, calls[0], folder / "model.onnx", input_names=["x"], **options)
        recorded = [({"x": args[0]}, eager(model, args)) for args in calls]
        finish_case(folder, recorded, model="model.onnx")

    return make


def makers() -> Iterator[tuple[str, Maker]]:
    for model in ("stft", "faster_rcnn", "mask_rcnn"):
        for route in ("export", "torchscript", *(["dynamo"] if model == "stft" else [])):
            yield f"routes.{model}.{route}", maker(model, route)
