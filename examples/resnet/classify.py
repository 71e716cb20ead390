"""Classify photographs with the pretrained ResNet-18, compiled by graphc."""

import argparse
import sys
import tempfile

import timm
import torch
from PIL import Image

import graphc

MODEL = "hf-hub:timm/resnet18.a1_in1k"
# The error that --check allows, as a share of each logit, or of the median one if that is larger.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 2e-2, "bf16": 1e-1}


def read_images(paths: list[str]) -> dict[str, Image.Image]:
    if paths:
        return {path: Image.open(path).convert("RGB") for path in paths}
    import skimage.data

    return {"scikit-image's cat": Image.fromarray(skimage.data.chelsea())}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", help="by default, a sample of scikit-image's")
    parser.add_argument("--target", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="fp32", choices=list(TOLERANCES))
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "sim"])
    parser.add_argument("--check", action="store_true", help="compare with eager PyTorch")
    options = parser.parse_args()

    images = read_images(options.images)
    network = timm.create_model(MODEL, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    batch = torch.stack([prepare(image) for image in images.values()])

    # One artifact serves every batch size. Tracing with two images keeps that size open.
    sample = torch.zeros(2, *batch.shape[1:])
    program = torch.export.export(
        network, (sample,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
    )
    with tempfile.TemporaryDirectory() as folder:
        graphc.compile(program, folder, target=options.target, precision=options.precision)
        model = graphc.load(folder, options.device)
    print(f"Running on: {model.device}", file=sys.stderr)
    (logits,) = map(torch.from_numpy, model.run({"x": batch}).values())

    labels = timm.data.ImageNetInfo()
    for name, row in zip(images, logits, strict=True):
        print(name)
        for probability, index in zip(*row.softmax(0).topk(3), strict=True):
            print(f"{probability:7.1%}  {labels.index_to_description(int(index))}")
    if not options.check:
        return 0
    with torch.no_grad():
        expected = network(batch)
    sizes = expected.abs().clamp(min=expected.abs().median())
    error = float(((logits - expected).abs() / sizes).max())
    print(f"\nAgainst PyTorch: largest relative error {error:.1e}")
    return 0 if error <= TOLERANCES[options.precision] else 1


if __name__ == "__main__":
    sys.exit(main())
