"""Text dumps, exactly as PyTorch prints them but for local paths."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.export import Dim

from .recording import (
    Function,
    Maker,
    begin_case,
    eager,
    finish_case,
    save_arrays,
    without_local_paths,
)


class Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 8))
        self.register_buffer("offset", randn(4))

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        query, value = self.layers(x).split(4, dim=-1)
        scores = torch.einsum("b q e, b k e -> b q k", query, x).masked_fill(mask, -torch.inf)
        mixed = F.gelu(scores.softmax(-1) @ value, approximate="tanh") + self.offset
        mixed = F.pad(mixed, (1, 1), mode="reflect") + torch.arange(6, device=x.device)
        return mixed.flatten(0, 1), mixed.max(dim=1).values


def mixer_case(folder: Path, form: str) -> None:
    begin_case(folder)
    module = Mixer().eval()
    calls = [(randn(n, 3, 4), torch.eye(3, dtype=torch.bool)) for n in (2, 5)]
    shapes = ({0: Dim("batch", max=8)}, None)
    program = torch.export.export(module, calls[0], dynamic_shapes=shapes)
    texts = {
        "exported_program": str(program),
        "readable": program.module().print_readable(print_output=False),
        "coloured": program.graph_module.print_readable(
            print_output=False, include_stride=True, include_device=True, colored=True
        ),
        "node_list": str(program.graph),
    }
    (folder / "graph.txt").write_text(without_local_paths(texts[form]))
    torch.save(module.state_dict(), folder / "weights.pt")
    types = ["--shape", "x=f32[batch,3,4]", "--shape", "mask=bool[3,3]"]
    recorded = [({"x": args[0], "mask": args[1]}, eager(module, args)) for args in calls]
    flags = types if form == "node_list" else []
    finish_case(folder, recorded, model="graph.txt", weights="weights.pt", flags=flags)


def subgraphs(folder: Path) -> None:
    def forward(self: nn.Module, x: Tensor) -> Tensor:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            cancelled = F.linear(self.near, self.signs)
        self.total.add_(torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
        return self.total + cancelled.float() * 1000

    begin_case(folder)
    members = {"near": torch.tensor([1.001, 1.0]), "signs": torch.tensor([[1.0, -1.0]])}
    module = Function(forward, total=randn(3), **members)
    calls = [(randn(3) + shift,) for shift in (2, -2)]
    program = torch.export.export(module, calls[0])
    (folder / "graph.txt").write_text(without_local_paths(str(program)))
    save_arrays(folder / "weights.npz", module.state_dict())
    recorded = [({"args_0": args[0]}, eager(module, args)) for args in calls]
    finish_case(folder, recorded, model="graph.txt", weights="weights.npz", stateful=True)


def log_of(source: str, *calls: str, **environment: str) -> str:
    """What TORCH_LOGS=aot_graphs prints while a fresh interpreter compiles and calls `f`."""
    compiled = "f = torch.compile(f, backend='aot_eager')"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text("\n".join(["import torch", source, compiled, *calls]))
        done = subprocess.run(
            [sys.executable, "model.py"],
            cwd=folder,
            env={**os.environ, "TORCH_LOGS": "aot_graphs", **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=True,
        )
        return without_local_paths(done.stdout.replace(folder + "/", ""))


def log_with_breaks(folder: Path) -> None:
    """Both frames compile twice, the second time with a symbolic size."""
    source = """
def f(x, w):
    hidden = torch.relu(x @ w)
    print("between the graphs")
    return (hidden * x.shape[0] + x).softmax(-1)
"""
    begin_case(folder)
    calls = [f"f(torch.ones({rows}, 4), torch.ones(4, 4))" for rows in (3, 5)]
    (folder / "log.txt").write_text(log_of(source, *calls))
    recorded = []
    for rows in (2, 7):
        x, w = randn(rows, 4), randn(4, 4)
        expected = (torch.relu(x @ w) * rows + x).softmax(-1)
        recorded.append(({"0.arg1_1": x, "0.arg2_1": w, "1.arg1_1": x}, [expected]))
    finish_case(folder, recorded, model="log.txt", links=["1.arg3_1=0.0"])


def log_with_gradients(folder: Path) -> None:
    source = """
def f(x, w, scale):
    return torch.nn.functional.linear(x, w).relu() * scale
"""
    begin_case(folder)
    call = "f(torch.ones(3, 4), torch.ones(5, 4, requires_grad=True), {})"
    (folder / "log.txt").write_text(log_of(source, call.format(1.5), call.format(2.5)))
    x, w = randn(3, 4), randn(5, 4)
    save_arrays(folder / "weights.npz", {"primals_2": w})
    recorded = [({"primals_1": x, "primals_3": 0.75}, [F.linear(x, w).relu() * 0.75])]
    finish_case(folder, recorded, model="log.txt", weights="weights.npz")


def makers() -> Iterator[tuple[str, Maker]]:
    for form in ("exported_program", "readable", "coloured", "node_list"):
        yield f"text_{form}", lambda folder, form=form: mixer_case(folder, form)
    for maker in (subgraphs, log_with_breaks, log_with_gradients):
        yield f"text_{maker.__name__}", maker
