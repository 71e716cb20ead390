"""Train a small residual network on handwritten digits, and write the files beside this script.

Needs torch, scikit-learn, onnx and onnxruntime. The files are committed, so the demo does not.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 297
SAMPLES = 16
EPOCHS = 20


def convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(1, 16)
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(16, 16), convolution(16, 16)) for _ in range(3)
        )
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16 * 4 * 4, 10))

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        features = self.stem(images)
        for block in self.blocks:
            features = features + block(features)
        return self.head(features)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self.logits(images)
        return logits.softmax(-1), logits.argmax(-1)


def train(images: torch.Tensor, labels: torch.Tensor) -> Network:
    network = Network()
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(50):
            logits = network.logits(images[batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, labels[batch], label_smoothing=0.05).backward()
            optimizer.step()
        schedule.step()
    network.eval()
    return network


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    network = train(images[:-HELD_OUT], labels[:-HELD_OUT])

    model = FOLDER / "digits.onnx"
    outputs = ["probabilities", "digit"]
    torch.onnx.export(
        network,
        (images[:2],),
        model,
        input_names=["images"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ["images", *outputs]},
        dynamo=False,
    )

    unseen = images[-HELD_OUT:].numpy()
    probabilities, digit = onnxruntime.InferenceSession(model).run(None, {"images": unseen})
    print(f"{np.sum(digit == digits.target[-HELD_OUT:])} of {HELD_OUT} held-out digits are right")
    np.savez(FOLDER / "input.npz", images=unseen[:SAMPLES])
    np.savez(FOLDER / "expected.npz", probabilities=probabilities[:SAMPLES], digit=digit[:SAMPLES])


if __name__ == "__main__":
    main()
