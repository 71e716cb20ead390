"""Archives that test what lies around the operators: mutation, control flow and symbolic sizes."""

import io
import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn, tensor
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim

from .recording import Function, Maker, archive_case, save_arrays, write_zip


def aliasing(folder: Path, decompositions: str) -> None:
    def forward(_: nn.Module, x: Tensor, mask: Tensor) -> list[Tensor]:
        base = x * 2
        flat, column, before = base.view(-1), base.t()[1], base + 1
        base[:, 1:5:2] += 3
        base.diagonal().zero_()
        base.chunk(2)[1].mul_(-1.5)
        flat[20:].relu_()
        base[mask] = 0.5
        # Whether these alias depends on the strides.
        copied, viewed = base.t().reshape(-1), base[:2].reshape(3, 4)
        copied.add_(1)
        viewed.neg_()
        base.to(torch.float32).sub_(2)
        base.to(torch.float64).sub_(100)
        turned = x.t().cos()
        turned.flatten().add_(5)
        turned.t().flatten().mul_(2)
        turned.unsqueeze_(0).transpose_(0, 2)
        counts = torch.zeros(4, dtype=torch.int32)
        counts[1:] = x[0, :3] * 10
        counts |= 1
        (grid, _), ramp = torch.meshgrid(counts, counts, indexing="ij"), x[0] * 1
        counts.add_(2)
        ramp.view(torch.int32).bitwise_and_(0x7FFFFFFF)
        return [base, flat, column, before, copied, viewed, turned, counts, grid, ramp]

    calls = [(randn(4, 6), randn(4, 6) > 1)]
    archive_case(folder, Function(forward), calls, decompositions=decompositions)


def cache(folder: Path, decompositions: str) -> None:
    def forward(self: nn.Module, x: Tensor) -> Tensor:
        self.keys.index_copy_(1, self.position, x[:, None])
        self.recent[:, 1:3] = x[:, :2] + self.recent[:, 2:]
        self.recent[0].mul_(0.5)
        self.position.add_(1)
        return self.keys.sum(1) + self.recent + self.norm(x)

    members = {"keys": randn(2, 5, 4), "recent": randn(2, 4), "position": tensor([1])}
    module = Function(forward, norm=nn.BatchNorm1d(4), **members)
    calls = [(randn(2, 4),) for _ in range(3)]
    archive_case(folder, module, calls, decompositions=decompositions, stateful=True)


def stored_layouts(folder: Path) -> nn.Module:
    def forward(self: nn.Module, x: Tensor) -> Tensor:
        return x @ self.turned * self.repeated + self.window + (x @ self.table[:6])[:, :5]

    table = randn(7, 12)
    members = {"turned": randn(5, 6).t(), "repeated": randn(5).expand(3, 5)}
    module = Function(forward, table=table, window=table[2:5, 1:11:2], **members)
    archive_case(folder, module, [(randn(3, 6),)])
    return module


def stored_layouts_pickled(folder: Path) -> None:
    """Repacks the program in the layout of PyTorch 2.6, whose weights are a torch.save file."""
    state = io.BytesIO()
    torch.save(stored_layouts(folder).state_dict(), state)
    with zipfile.ZipFile(folder / "model.pt2") as archive:
        program = archive.read("archive/models/model.json")
    entries = {
        "version": b"8.2",
        "serialized_exported_program.json": program,
        "serialized_state_dict.pt": state.getvalue(),
    }
    write_zip(folder / "model.pt2", entries)


def control_flow(folder: Path) -> None:
    def forward(self: nn.Module, x: Tensor, limit: Tensor) -> list[Tensor]:
        branches = (lambda v: self.step(v).relu(), lambda v: v.cos() * 2)
        chosen = torch.cond(x.sum() > 0, *branches, (x,))
        by_size = torch.cond(x.shape[0] > 3, torch.sin, torch.tanh, (x,))
        count, looped = torch.while_loop(
            lambda i, _: i < limit,
            lambda i, v: (i + 1, v + self.step(v).tanh()),
            (torch.zeros((), dtype=torch.int64), x),
        )
        with torch.no_grad():
            frozen = x.exp()
        return [chosen, by_size, count, looped, frozen]

    calls = [(randn(n, 3) + shift, tensor(k)) for n, shift, k in ((4, 2, 3), (2, -2, 0))]
    shapes = (({0: Dim("rows", max=9)}, None),)
    archive_case(folder, Function(forward, step=nn.Linear(3, 3)), calls, dynamic_shapes=shapes)


def scans(folder: Path) -> None:
    def forward(_: nn.Module, x: Tensor, y: Tensor) -> list[Tensor]:
        last, steps = scan(lambda carry, row: (carry * 0.5 + row, carry.sin()), y, x)
        return [last, steps, map_rows(lambda row, extra: row * extra + 1, x, y)]

    archive_case(folder, Function(forward), [(randn(4, 3), randn(3))])


def subgraph_calls(folder: Path) -> None:
    @torch.compiler.nested_compile_region
    def block(x: Tensor, weight: Tensor) -> Tensor:
        return x + F.gelu(x @ weight) * x.sum(-1, keepdim=True).tanh()

    def forward(self: nn.Module, x: Tensor, other: Tensor) -> list[Tensor]:
        for weight in (self.first, self.second, self.third):
            x = block(x, weight)
        return [x, block(other, self.first.t()).cumsum(0)]

    module = Function(forward, **{name: randn(4, 4) for name in ("first", "second", "third")})
    archive_case(folder, module, [(randn(3, 4), randn(5, 4))])


class Sizes(nn.Module):
    def forward(self, x: Tensor, doubled: Tensor, count: int) -> list[Tensor | int]:
        rows, columns = x.shape
        scaled = x / math.sqrt(2) * (rows**0.5) + (rows - columns) // 4 + (rows - columns) % 5
        resized = F.interpolate(x[None], scale_factor=1.5)
        steps = torch.arange(count) * torch.cat([x, x]).shape[0]
        return [scaled, resized, steps, doubled.view(rows, 2), x[:, 1:].reshape(-1, 3), rows * 3]


def symbolic_sizes(folder: Path) -> None:
    rows = Dim("rows", min=3, max=16)
    shapes = ({0: rows, 1: Dim.AUTO}, {0: 2 * rows}, Dim.DYNAMIC)
    calls = [(randn(n, m), randn(2 * n), k) for n, m, k in ((6, 10, 4), (3, 7, 9))]
    archive_case(folder, Sizes(), calls, dynamic_shapes=shapes)


def empty_sizes(folder: Path) -> None:
    """A cache is empty at first, and --dim lets the rows of `extra` be none."""

    def forward(_: nn.Module, new: Tensor, past: Tensor, extra: Tensor) -> list[Tensor]:
        present = torch.cat([torch.cat([torch.tensor([]), past], -2), new], -2)
        return [(new @ present.mT).softmax(-1) @ present + extra.sum(0), present]

    sizes = ((2, 3, 4), (3, 0, 2), (1, 3, 0))
    calls = [(randn(2, n, 4), randn(2, past, 4), randn(rows, 4)) for n, past, rows in sizes]
    module, shapes = Function(forward), (({1: Dim.DYNAMIC}, {1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}),)
    program = torch.export.export(module, calls[0], dynamic_shapes=shapes)
    *_, extra = program.graph.find_nodes(op="placeholder")
    flags = ["--dim", f"{extra.meta['val'].shape[0]}=0..8"]
    archive_case(folder, module, calls, dynamic_shapes=shapes, flags=flags)


def data_dependent(folder: Path) -> None:
    def forward(_: nn.Module, x: Tensor, count: Tensor) -> list[Tensor]:
        picked = x[x[:, 0] > 0]
        length = count.item()
        torch._check(length >= 0)
        torch._check(length <= 5)
        return [picked * 2, picked.sum(0), x.narrow(0, 0, length), x * x.max().item()]

    calls = [(randn(5, 2), tensor(3)), (-torch.rand(5, 2), tensor(0))]
    archive_case(folder, Function(forward), calls)


def autocast(folder: Path) -> None:
    def forward(self: nn.Module, x: Tensor) -> list[Tensor]:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            hidden = self.up(x)
            # Rounded to 8 bits, the two operands are equal.
            cancelled = F.linear(self.near, self.signs)
            loss = F.mse_loss(hidden, hidden * 0.5)
            with torch.autocast("cpu", enabled=False):
                exact = F.linear(self.near, self.signs)
        return [hidden.float(), cancelled.float(), loss, exact]

    members = {"near": tensor([[1.001, 1.0]]), "signs": tensor([[1.0, -1.0]])}
    module = Function(forward, up=nn.Linear(8, 8), **members)
    archive_case(folder, module, [(randn(3, 8),)], tolerance=2e-2)


def layers(folder: Path) -> None:
    def forward(self: nn.Module, x: Tensor, padding: Tensor) -> list[object]:
        recurrent = [self.lstm(x), self.gru(x), self.rnn(x), self.cell(x[0])]
        attended = self.attention(x, x, x, key_padding_mask=padding)
        return [*recurrent, attended, self.encoder(x, src_key_padding_mask=padding)]

    module = Function(
        forward,
        lstm=nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True, proj_size=2),
        gru=nn.GRU(4, 3, bias=False),
        rnn=nn.RNN(4, 3, nonlinearity="relu"),
        cell=nn.LSTMCell(4, 3),
        attention=nn.MultiheadAttention(4, 2, batch_first=True),
        encoder=nn.TransformerEncoderLayer(4, 2, 6, batch_first=True),
    )
    padding = tensor([[False, False, False], [False, False, True]])
    archive_case(folder, module.eval(), [(randn(2, 3, 4), padding)])


def complex_numbers(folder: Path, decompositions: str) -> None:
    def forward(self: nn.Module, x: Tensor, y: Tensor) -> list[Tensor]:
        z = torch.view_as_complex(x.view(3, 4, 2))
        turns = torch.polar(torch.ones_like(y), y)
        rotated = z * self.frequencies[:4].unsqueeze(0) * turns[None, 0]
        mixed = torch.cat([rotated / turns[:1] + 2, (z.conj() * 0.5).exp() - y[:3]])
        spectrum = torch.fft.rfft2(y, norm="ortho")
        return [
            torch.view_as_real(mixed),
            mixed.abs(),
            mixed.angle(),
            torch.fft.fftn(y).real,
            torch.fft.ifft(z, n=5, dim=0).imag,
            torch.fft.irfft2(spectrum * spectrum, s=(5, 4), norm="forward"),
        ]

    module = Function(forward, frequencies=randn(6, dtype=torch.complex64))
    archive_case(folder, module, [(randn(3, 8), randn(5, 4))], decompositions=decompositions)


def written_inputs(folder: Path, decompositions: str) -> None:
    def forward(_: nn.Module, x: Tensor, cache: Tensor, total: Tensor) -> Tensor:
        cache[1] = x
        total.add_(cache.sum())
        return cache * 2

    arguments = (randn(3), randn(2, 3), randn(()))
    archive_case(folder, Function(forward), [arguments], decompositions=decompositions)
    outputs = [forward(nn.Module(), *arguments), *arguments[1:]]
    save_arrays(folder / "out0.npz", {str(i): x for i, x in enumerate(outputs)})


def tied_weights(folder: Path) -> None:
    """The new weights are as `save_pretrained` stores them: a tied one under one name only."""

    def forward(self: nn.Module, ids: Tensor) -> Any:
        return self.head(self.block.mix(self.embed(ids)) * self.scale)

    def make() -> nn.Module:
        block = nn.ModuleDict({"mix": nn.Linear(3, 3)})
        module = Function(forward, embed=nn.Embedding(5, 3), block=block, head=nn.Linear(3, 5))
        module.head.weight = module.embed.weight
        module.register_buffer("scale", tensor([1.0, 2.0]).mean(0, True), persistent=False)
        return module

    ids, tuned = tensor([4, 0]), make()
    archive_case(folder, make(), [(ids,)], weights="weights.npz")
    save_arrays(folder / "weights.npz", dict(tuned.named_parameters()))
    save_arrays(folder / "out0.npz", {"0": tuned(ids)})


def interpolation(folder: Path) -> None:
    """Sizes and pixels on which rounding has a say, and axes that a scale leaves as they are."""

    def forward(_: nn.Module, x: Tensor, image: Tensor, fixed: Tensor) -> list[Tensor]:
        modes = ("nearest", "nearest-exact")
        return [
            *(F.interpolate(x, None, s, mode) for s in (0.7, 1.05, 4.6) for mode in modes),
            *(F.interpolate(image, None, (1, s), mode) for s in (1.05, 2.05) for mode in modes),
            *(
                F.interpolate(y, size, None, mode)
                for y in (x, fixed)
                for size in (82, 92)
                for mode in modes
            ),
            *(F.interpolate(x, None, s, "linear") for s in (0.7, 1.05)),
            F.interpolate(image, None, (1, 1.05), "bicubic"),
            F.interpolate(image, (3, 7), None, "bilinear", align_corners=True, antialias=True),
            x.new_ones(torch.sym_int(x.shape[2] * 0.8)),
        ]

    lengths = ((90, 10), (10, 30), (14, 19), (20, 20), (170, 5))
    calls = [(randn(1, 1, n), randn(1, 1, 2, width), randn(1, 1, 20)) for n, width in lengths]
    sizes = {"args": ({2: Dim.DYNAMIC}, {3: Dim.DYNAMIC}, None)}
    archive_case(folder, Function(forward), calls, dynamic_shapes=sizes)


def half_statistics(folder: Path) -> None:
    """Each result fits float16, and a step on the way to it does not."""

    def forward(_: nn.Module, x: Tensor, large: Tensor, labels: Tensor) -> list[Tensor]:
        spike = F.pad(x[:1, :1] * 0 + 500, (0, 63))
        return [
            x.std(),
            *torch.std_mean(x, 1),
            large.nanmean(),
            F.mse_loss(spike, spike * 0),
            F.huber_loss(spike, spike * 0, delta=1000.0),
            F.nll_loss(x[:, :2] / 1000, labels, large[0, :2]),
            F.avg_pool2d(large[None], 2, divisor_override=8),
            F.embedding_bag(labels[None], large, mode="mean"),
            large[0].scatter_reduce(0, labels, large[1], "mean"),
            torch._weight_norm(large, x[:, :1]),
        ]

    arguments = (
        (1000 * randn(4, 8)).half(),
        (40000 + 1000 * randn(4, 8)).half(),
        tensor([0, 1, 1, 0]),
    )
    archive_case(folder, Function(forward), [arguments], tolerance=4e-3)
    wide = forward(nn.Module(), arguments[0].float(), arguments[1].float(), arguments[2])
    save_arrays(folder / "out0.npz", {str(i): x.half() for i, x in enumerate(wide)})


def makers() -> Iterator[tuple[str, Maker]]:
    for maker in (aliasing, cache, complex_numbers, written_inputs):
        yield maker.__name__, partial(maker, decompositions="none")
        yield f"{maker.__name__}_core", partial(maker, decompositions="core")
    for maker in (
        stored_layouts,
        stored_layouts_pickled,
        control_flow,
        scans,
        subgraph_calls,
        symbolic_sizes,
        empty_sizes,
        data_dependent,
        autocast,
        layers,
        tied_weights,
        interpolation,
        half_statistics,
    ):
        yield maker.__name__, maker
