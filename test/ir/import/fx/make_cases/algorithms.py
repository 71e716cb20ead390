"""Groups as in operators.py: signals, complex numbers, matrices, vision, vmap, flex_attention."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fft, linalg, nn, randn, tensor, vmap
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.export import Dim
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention
from torchvision import ops

from .operators import Operators, group_case
from .recording import Function, Maker, archive_case, printed_case

stft = partial(torch.stft, return_complex=True)
pair = torch.complex


def sample_inputs() -> dict[str, Tensor]:
    corners = torch.rand(9, 2) * 4
    return {
        "x": randn(3, 4),
        "y": randn(3, 4),
        "v": randn(4),
        "cube": randn(2, 3, 4),
        "sound": randn(2, 23),
        "window": torch.rand(8) + 0.5,
        "square": randn(2, 3, 3) + torch.eye(3).flip(0) * 2,
        "singular": tensor([[[1.0, 2], [2, 4]], [[0, 1], [0, 3]], [[0, 1], [1, 0]]]),
        "image": randn(2, 4, 5, 6),
        "kernel": randn(4, 2, 3, 2),
        "shifts": randn(2, 24, 3, 4),
        "boxes": torch.cat([corners, corners + torch.rand(9, 2) * 5 + 1], 1),
        "scores": torch.rand(9),
        "rows": tensor([2, 0]),
        "cols": tensor([[1, 3, 0, 2], [0, 2, 1, 3], [3, 1, 2, 0]]),
        "mask": tensor([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]], dtype=torch.bool),
        "q": randn(2, 4, 5, 4),
        "k": randn(2, 2, 6, 4),
    }


SPECTRA: Operators = [
    lambda sound, window: (stft(sound, 8, window=window), stft(sound[0], 9, 4, 6, window[:6])),
    lambda sound: stft(sound, 8, 5, pad_mode="constant", normalized=True, onesided=False),
    lambda sound, window: stft(sound, 8, 3, 4, window[:4], center=False, align_to_window=True),
    lambda sound: torch.stft(sound, 6, 6, center=False, return_complex=False),
    lambda sound, window: stft(pair(sound[0], sound[1]), 8, 5, window=window * (1 + 2j)),
    lambda sound, window: torch.istft(stft(sound, 8, 3) * 1j, 8, 3, window=window),
    lambda sound, window: torch.istft(stft(sound[0], 10, 4), 10, 4, 6, window[:6], length=17),
    lambda sound: torch.istft(stft(sound, 8, 4, onesided=False), 8, 4, None, None, False, True),
    lambda x, y, v: torch.istft(pair(x, y).T, 4, 3, window=v.exp() * 1j, return_complex=True),
    lambda x, y: (fft.fftshift(x), fft.ifftshift(pair(x, y), 0), fft.fftshift(pair(x, y), (0, 1))),
    lambda x, y: (fft.hfft(pair(x, y)), fft.ihfft(x, norm="ortho"), fft.hfft2(pair(x, y), (2, 5))),
    lambda x: (fft.ihfftn(x), fft.fftfreq(5, 0.1), fft.fftfreq(4), fft.rfftfreq(7)),
    lambda: (torch.blackman_window(7), torch.bartlett_window(6, False), torch.kaiser_window(5)),
    lambda: (torch.hamming_window(5, False, 0.6, 0.3), torch.kaiser_window(8, False, 3.0)),
]


def written_in_parts(x: Tensor, y: Tensor, rows: Tensor, mask: Tensor) -> list[Tensor]:
    z = torch.zeros(3, 4, dtype=torch.complex64)
    row, turned = z[1], z.T
    z[:, 1:3] = pair(x, y)[:, :2]
    z[0] += 2j
    z.real[2] = x[0]
    z.imag[:, 3].fill_(5)
    turned[::2].mul_(1 - 1j)
    z[rows, 0] = pair(y[0, :2], x[0, :2])
    z.view(-1)[5] = 3
    torch.view_as_real(z)[0, 1, 1] = -7
    other = pair(x, y)
    other[mask] = 0
    other[1:].copy_(x[:2])
    return [z, row, turned, other]


def seen_through_pairs(x: Tensor) -> list[Tensor]:
    pairs = x.view(3, 2, 2) * 2
    z = torch.view_as_complex(pairs)
    mirrored = z.conj()
    z[1:].div_(2j)
    pairs[0] += 1
    return [pairs, z, mirrored * 1]


COMPLEX_TENSORS: Operators = [
    written_in_parts,
    seen_through_pairs,
    lambda x: (torch.ones(2, dtype=torch.cfloat), torch.full((2,), 1 - 2j), tensor([1j, 2])),
    lambda x: (torch.eye(2, dtype=torch.cdouble), torch.ones_like(x * 1j), (x * 1j).new_zeros(2)),
    lambda x, y: (x.to(torch.cfloat), pair(x, y).to(torch.cdouble), x.type_as(y * 1j)),
    lambda x, y: (torch.exp(1j * x), x + 1j * y, 2j - x, x / (1 + 2j), 1 / pair(x, y), -pair(x, y)),
    lambda x, y: (pair(x, y) / pair(y, x + 1), pair(x, y) / y, torch.add(x, y * 1j, alpha=2)),
    lambda x, y: ((pair(x, y) * 1e-30).abs() * 1e30, pair(x, y) * 1e30 / (pair(y, x) * 1e30)),
    lambda x, y: [f(pair(x, y)) for f in (torch.sqrt, torch.log, torch.sin, torch.cos, torch.sgn)],
    lambda x, y: [f(pair(x, y)) for f in (torch.tanh, torch.sinh, torch.cosh, torch.sigmoid)],
    lambda x, y: [pair(x, y) ** e for e in (2, 0.3, 1j, y)] + [2 ** pair(x, y), pair(x, y).rsqrt()],
    lambda x, y: (pair(x, y.relu()) == x, pair(x, y) != 0, pair(x, y.log()).isnan(), x.angle()),
    lambda x, y, mask: (torch.where(mask, pair(x, y), 1), pair(x, y).masked_fill(mask, 2j)),
    lambda x, y: (torch.cat([x, pair(x, y)]), F.pad(pair(x, y), (1, 0)), pair(x, y).cumsum(0)),
    lambda x, y, rows: (pair(x, y).split(3, 1), pair(x, y).T.reshape(-1), pair(x, y)[rows, 1:]),
    lambda x, y: (pair(x, y).mH @ pair(y, x), pair(x, y).norm(dim=1), pair(x, y).mean(0)),
    lambda x, y: (pair(x, y).var(0), pair(x, y).std(), pair(x, y)[0].vdot(pair(y, x)[1])),
    lambda v: (pair(v, v - 1).tan(), pair(v, -v).log10()),
    lambda x, y, v: F.linear(pair(x, y), pair(y, x), pair(v, -v)[:3]),
    lambda cube, x, y: torch.einsum("bix,ix->bx", cube * (1 + 1j), pair(x, y)),
    lambda x, y: (x.view(torch.cfloat), pair(x, y).view(torch.float32)),
]


def written_in_bytes(x: Tensor) -> list[Tensor]:
    x = x + 1
    octets, halves = x.view(torch.uint8), x[1:].view(torch.int16)
    before = octets.clone()
    halves[:, ::2] = 0
    x[0] *= 2
    x.view(torch.int64)[2, 1:] += 1 << 52
    return [before, octets, halves, x]


BYTE_VIEWS: Operators = [
    written_in_bytes,
    lambda x: (x.view(torch.bfloat16)[:, 1::2].float(), x.view(torch.float64), x.view(torch.int8)),
    lambda cols, mask: ((-cols).view(torch.int32), mask.view(torch.int32), mask.view(torch.int16)),
]

MATRICES: Operators = [
    lambda square: (linalg.inv(square), square[0].double().inverse(), linalg.inv_ex(square.mT)),
    lambda square: (linalg.det(square), square[0, :1, :1].det(), linalg.slogdet(square)),
    lambda square, cube: (linalg.solve(square, cube), linalg.solve(square[0], cube)),
    lambda square, cube, x: (linalg.solve(square, cube[..., 0]), linalg.solve(square, x[:, 0])),
    lambda square, x: (linalg.solve(square, x.T, left=False), linalg.solve_ex(square, x)),
    lambda singular: (singular.det(), singular.slogdet(), singular.logdet()),
    lambda singular: linalg.inv_ex(singular).info > 0,
    lambda square, x: linalg.solve(pair(square[0], square[1]), pair(x, x.cos())),
    lambda square: linalg.inv(pair(square, square.mT)),
    lambda square, x: [linalg.solve_triangular(square.exp(), x, upper=u) for u in (False, True)],
    lambda square, x: linalg.solve_triangular(
        square, x.T, upper=True, left=False, unitriangular=True
    ),
]

VISION: Operators = [
    lambda boxes, scores: ops.nms(boxes, scores, 0.3),
    lambda boxes, scores: ops.batched_nms(boxes, scores, torch.arange(9) % 2, 0.2),
    lambda image, boxes: ops.roi_align(image, [boxes[:2], boxes[2:4]], (2, 3), 0.5),
    lambda image, boxes: ops.roi_align(image, [boxes[:1], boxes[5:7]], 2, 1.0, 2, aligned=True),
    lambda image, boxes: ops.roi_pool(image, [boxes[:2], boxes[2:5]], (3, 2), 0.8),
    lambda image, shifts, kernel, v: ops.deform_conv2d(
        image, shifts, kernel, v, (2, 1), (1, 0), (1, 2), shifts[:, :12].sigmoid()
    ),
    lambda image, shifts, kernel: ops.deform_conv2d(
        image[:, :2, :, :5], shifts[:, :12] * 3, kernel
    ),
]


def transformers_mask(mask: Tensor) -> Tensor:
    def visible(batch: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & mask[batch, key]

    for axes in ((None, None, 0), (None, 0, None), (0, None, None)):
        visible = vmap(visible, axes)
    with TransformGetItemToIndex():
        return visible(torch.arange(3), torch.arange(4), torch.arange(4))


def written_in_vmap(x: Tensor) -> list[Tensor]:
    x = x * 2
    firsts = vmap(lambda row: row.add_(row.sum())[1:])(x)
    firsts[0] = 0
    return [x, firsts]


VMAPS: Operators = [
    transformers_mask,
    written_in_vmap,
    lambda x, y: (vmap(torch.dot)(x, y), vmap(lambda a: (a @ x, a.softmax(0)), 1)(y)),
    lambda x, v: vmap(lambda _: v * 2)(x),
    lambda cube, x: vmap(vmap(lambda a, b: F.pad(torch.cat([a, b]), (1, 2)).cumsum(0)), (0, None))(
        cube, x
    ),
    lambda x, v, cols: vmap(lambda a, i: (a[i], v[i], v.scatter(0, i, a), a.sort()))(x, cols),
    lambda image, kernel: vmap(lambda a: F.conv2d(a, kernel, groups=2).relu())(image),
    lambda image, kernel: vmap(lambda w: F.conv2d(image[:, :2], w[None]) + w[0, 0, 0])(kernel),
    lambda square: vmap(lambda a: (linalg.inv(a), a.det()))(square),
    lambda square, x: vmap(lambda a: linalg.solve(a, x))(square),
    lambda cube: vmap(lambda z: fft.ifft(z * 1j).T)(fft.fft(cube)),
    lambda x: (vmap(torch.sin)(x[:1]), vmap(lambda a: a.max(0), chunk_size=2)(x)),
]


def flex(*args: Any, **kwargs: Any) -> Any:
    torch.compiler.reset()  # a second call in one export fails in Dynamo's guards
    return flex_attention(*args, **kwargs)


def masked_flex(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Query 0 sees no key."""
    blocks = create_block_mask(
        lambda b, _, i, j: (j < i) & mask[b * 2, j % 4], 2, None, 5, 6, "cpu"
    )
    return flex(
        q, k, k.cos(), lambda s, _, h, i, j: s + v[h] * (j - i), blocks, 0.7, enable_gqa=True
    )


FLEX_ATTENTION: Operators = [
    masked_flex,
    lambda q: flex(q, q.sin(), q[..., :2], lambda s, *_: (s / 2).tanh() * 2),
    lambda q, x: flex(q, -q, q, lambda s, b, h, i, j: torch.where(i >= j, s * x[b, h], -torch.inf)),
    lambda q: flex(q, q, q, return_aux=AuxRequest(lse=True))[1].lse,
]


def varying_sizes(folder: Path) -> None:
    def forward(self: nn.Module, sound: Tensor, matrices: Tensor) -> list[Tensor]:
        spectra = stft(sound, 16, 4, window=self.window)
        spectra[:, 5:] *= 0.5j
        self.total.add_(spectra.sum((0, 2)))
        cleaned = torch.istft(spectra * self.total[:, None].sgn(), 16, 4, window=self.window)
        shifted = fft.fftshift(spectra.abs())
        return [cleaned, shifted, linalg.inv(matrices), matrices.det(), sound.view(torch.int16)]

    module = Function(forward, window=torch.hann_window(16), total=randn(9, dtype=torch.cfloat))
    calls = [(randn(b, n), randn(b, k, k) + torch.eye(k)) for b, n, k in ((2, 40, 3), (3, 27, 5))]
    shapes = (({0: Dim.AUTO, 1: Dim.AUTO}, (Dim.AUTO,) * 3),)
    archive_case(folder, module, calls, dynamic_shapes=shapes, stateful=True)


def makers() -> Iterator[tuple[str, Maker]]:
    def case(operators: Operators, decompositions: str, record: Any = archive_case) -> Maker:
        return group_case(operators, decompositions, sample_inputs, record)

    archives = {"spectra": SPECTRA, "complex_tensors": COMPLEX_TENSORS, "matrices": MATRICES}
    for name, operators in (archives | {"byte_views": BYTE_VIEWS}).items():
        yield name, case(operators, "none")
        yield f"{name}_core", case(operators, "core")
    yield "vision", case(VISION, "none")
    yield "varying_sizes", varying_sizes
    yield "text_complex_tensors", case(COMPLEX_TENSORS[5:7], "none", printed_case)
    # PyTorch can print these programs, but not save them.
    yield "text_vmap", case(VMAPS, "none", printed_case)
    yield "text_flex_attention", case(FLEX_ATTENTION, "none", printed_case)
