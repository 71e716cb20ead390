"""ATen operators in groups. Each function takes its arguments from `sample_inputs`, by name."""

import inspect
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # defines the quantized_decomposed operators
import torch.nn.functional as F
from torch import nn, randn, tensor
from torch.utils._pytree import tree_leaves

from .recording import Function, Maker, archive_case

aten = torch.ops.aten
q = torch.ops.quantized_decomposed
Operators = list[Callable[..., Any]]


def sample_inputs() -> dict[str, torch.Tensor]:
    return {
        "x": randn(3, 4),
        "y": randn(3, 4),
        "v": randn(4),
        "pos": torch.rand(3, 4) * 0.8 + 0.1,
        "odd": tensor([0.0, -0.0, math.nan, math.inf, -math.inf, 2.5, -2.5, 1.5]),
        "cube": randn(2, 3, 4),
        "image": randn(2, 4, 5, 6),
        "volume": randn(1, 2, 4, 3, 5),
        "kernel": randn(4, 2, 3, 2),
        "i": tensor([[-7, 7, -6, 0], [3, -2, 9, 1], [5, 5, -1, 4]], dtype=torch.int32),
        "j": tensor([2, -2, 3, -5]),
        "byte": tensor([0, 200, 255, 7], dtype=torch.uint8),
        "mask": tensor([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]], dtype=torch.bool),
        "rows": tensor([2, 0]),
        "cols": tensor([[1, 3, 0, 2], [0, 2, 1, 3]]),
        "wide": tensor(1.25, dtype=torch.float64),
        "half": randn(4).half(),
    }


ARITHMETIC: Operators = [
    lambda x, y: (x + y, x - 2, 2 - x, x * y, x / y, torch.add(x, y, alpha=0.5), x**2, 2**x),
    lambda i, j: (i + j, i * 0.5, i / j, i // j, i % j, i.fmod(j), i**2, i & j, i | 8, i ^ j, ~i),
    lambda i, j: (torch.div(i, j, rounding_mode="trunc"), i << 2, i >> 1, 7 % j, i.sqrt()),
    lambda x: (x // -0.75, x % -0.75, torch.div(x, 0.3, rounding_mode="trunc"), x.fmod(0.7)),
    lambda x, i, wide, byte: (x * wide, i + wide, byte + 200, byte - i, byte.to(torch.int8) + byte),
    lambda half, x, wide: (half * 1e-5, half / 1e5, half + x, half * wide),
    lambda mask, x: (mask + (x > 0), mask * mask, mask * 3, mask & (x < 0), ~mask, mask > (x > 0)),
    lambda x, i: (x == 0, x != i, x < i, x <= 0.5, i > 0.5, i >= 3, x.isclose(x + 1e-7)),
    lambda x, i: (x.logical_and(i), x.logical_or(i), i.logical_xor(x), i.logical_not()),
    lambda x, y: (x.maximum(y), x.minimum(y), x.atan2(y), x.hypot(y), x.logaddexp(y)),
    lambda x, y, pos: (x.copysign(y), x.xlogy(pos), pos**y, x.lerp(y, pos), x.lerp(y, 0.3)),
    lambda x, y, i: (x.ldexp(i), x.round().heaviside(y), i.float_power(2), x.dist(y, 3)),
    lambda x, y, pos: (x.addcmul(y, pos, value=2), x.addcdiv(y, pos, value=-1)),
    lambda x, y, i: (x.clamp(-0.5, 0.5), x.clamp(min=y), i.clamp(max=2.5), x.clamp_min(0)),
    lambda odd: (odd.nan_to_num(1, 2, 3), odd.fmax(odd.flip(0)), odd.fmin(odd.flip(0))),
    lambda x, i, mask: (torch.where(mask, x, 0), torch.where(mask, i, 2.5), x.masked_fill(mask, 9)),
    lambda odd: (odd.isnan(), odd.isinf(), odd.isfinite(), odd.isposinf(), odd.isneginf()),
    lambda odd: (odd.sign(), odd.round(), odd.floor(), odd.ceil(), odd.trunc(), odd[:2].signbit()),
    lambda x: (x.exp(), x.expm1(), x.exp2(), x.sin(), x.cos(), x.tan(), x.atan(), x.sinc()),
    lambda x: (x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.erf(), x.erfc(), x.sigmoid(), x.frac()),
    lambda pos: (pos.log(), pos.log2(), pos.log10(), pos.log1p(), pos.rsqrt(), pos.reciprocal()),
    lambda pos: (pos.asin(), pos.acos(), pos.atanh(), (pos + 1).acosh(), pos.logit(0.2)),
    lambda x, i: (x.round(decimals=1), x.deg2rad(), x.rad2deg(), i.abs(), -i, i.square()),
    lambda x: (x.to(torch.int32), x.double(), x.bool(), x.half(), x.view(torch.int32)),
]

ACTIVATIONS: Operators = [
    lambda x: (x.relu(), F.relu6(x * 9), F.hardtanh(x), F.leaky_relu(x, 0.2), F.elu(x, 0.7)),
    lambda x: (F.selu(x), F.celu(x, 2.0), F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x)),
    lambda x: (F.mish(x), F.hardsigmoid(x * 4), F.hardswish(x * 4), F.softplus(x, 2, 1)),
    lambda x: (F.logsigmoid(x), F.threshold(x, 0.1, 5), F.hardshrink(x), F.softshrink(x), F.glu(x)),
    lambda x, v: (F.prelu(x, v), F.prelu(x, v[:1]), F.rrelu(x), F.dropout(x, training=False)),
    lambda x: (x.softmax(0), x.log_softmax(-1), x.softmax(1, dtype=torch.float64)),
    lambda cube, v: (F.layer_norm(cube, [4], v, v), F.layer_norm(cube, [3, 4])),
    lambda cube, v: (F.rms_norm(cube, [4], v), F.normalize(cube), torch._weight_norm(cube, v, 2)),
    lambda image, v: (F.group_norm(image, 2, v, v), F.instance_norm(image, weight=v, bias=v)),
    lambda image, v: F.batch_norm(image, v, v.exp(), v, v),
    lambda image: (F.batch_norm(image, None, None, training=True), F.local_response_norm(image, 2)),
    lambda x, y: (F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.huber_loss(x, y)),
    lambda x, y: F.smooth_l1_loss(x, y, reduction="none", beta=0.5),
    lambda x, v, cols: F.cross_entropy(x, cols[0, :3], v.exp(), ignore_index=3),
    lambda x, cols: (
        F.cross_entropy(x, cols[1, :3], label_smoothing=0.1),
        F.nll_loss(x, cols[0, 1:]),
    ),
    lambda x, pos: (F.cross_entropy(x, pos), F.binary_cross_entropy(x.sigmoid(), pos)),
    lambda x, pos, v: F.binary_cross_entropy_with_logits(x, pos, pos_weight=v.exp()),
]

SHAPES: Operators = [
    lambda cube: (cube.view(-1, 4), cube.permute(2, 0, 1).reshape(4, 6), cube.flatten(1)),
    lambda cube: (cube.unflatten(2, (2, -1)), cube[:1].squeeze(), cube.movedim((0, 1), (2, 0))),
    lambda cube: (cube[1, :, -3::2], cube[..., 5:], cube[:, -9:9], cube.narrow(2, -3, 2), cube.mT),
    lambda x, v: (v.expand(2, -1), x.t(), x.diagonal(1), x.diagonal(-1), v.unfold(0, 2, 1)),
    lambda x: ((x * 2).as_strided((2, 2), (1, 5), 1), (x.t() + 1).as_strided((3,), (2,))),
    lambda x: (x.split(3, 1), x.split([1, 2]), x.chunk(3, 1), x.tensor_split(3, 1), x.unbind()),
    lambda x, i: (torch.cat([x, i, torch.empty(0)], 1), torch.stack([x, x], -1)),
    lambda x, v: (torch.hstack([v, v]), torch.vstack([x, v]), v.repeat(2, 2), x.tile(2)),
    lambda x: (x.flip(0, 1), x.roll(1), x.roll((1, -5), (0, 1)), x.rot90(3), x.triu(1), x.tril()),
    lambda x, v: (v.diag(-1), x.diag(), x.diag_embed(1, 0, 2), x.diff(2), x.trace()),
    lambda cube: (F.pad(cube, (1, -1, 0, 2), value=3.0), F.pad(cube, (2, 1), "reflect")),
    lambda cube: (F.pad(cube, (2, 1), "replicate"), F.pad(cube, (1, 2), "circular")),
    lambda image: (F.pixel_shuffle(image, 2), F.pixel_unshuffle(image[..., :4, :], 2)),
    lambda image, v, x: (F.channel_shuffle(image, 2), torch.meshgrid(v, x[:, 0], indexing="xy")),
    lambda x, v: (x.slice_scatter(x[:, :2] * 2, 1, 1, None, 2), x.select_scatter(v, 0, -1)),
    lambda x, v: (x.diagonal_scatter(v[:3], 1), torch.broadcast_tensors(x, v)),
    lambda x, i: (x.new_zeros(2), i.new_full((2,), 2.5), torch.ones_like(i), torch.full((2,), 3)),
    lambda: (torch.arange(5), torch.arange(7, 1, -2), torch.arange(0.5, 2, 0.4), torch.eye(2, 3)),
    lambda: (torch.linspace(-1, 2, 5), torch.logspace(0, 2, 3), torch.hann_window(6)),
    lambda v: (torch.tril_indices(3, 4, 1), torch.triu_indices(3, 2), torch.cartesian_prod(v, v)),
    lambda v: (torch.column_stack([v, v]), torch.linspace(1.9, 7.9, 4, dtype=torch.int32)),
]

INDEXING: Operators = [
    lambda cube, rows, cols: (cube[:, rows], cube[:, rows[:, None], cols], cube[rows - 1, :, rows]),
    lambda x, mask: (x[mask], x[:, mask[0]], x.masked_select(mask), mask.nonzero()),
    lambda x, mask: (torch.where(mask), x.masked_scatter(mask, x.flip(0))),
    lambda x, rows, v: (x.index_put((rows,), v), x.index_put((rows * 0,), v, accumulate=True)),
    lambda x, mask, v: (x.index_put((mask,), v[0]), x.index_put((mask[:, 0],), v)),
    lambda x, rows, cols: (x.index_select(1, rows), x.gather(1, cols), x.take(cols)),
    lambda x, cols: (x.take_along_dim(cols[:1], 1), F.embedding(cols, x.t()), F.one_hot(cols, 5)),
    lambda x, y, cols: (
        x.scatter(1, cols, y),
        x.scatter(1, cols[:, :2], 7),
        x.scatter_add(1, cols // 2, y),
    ),
    lambda x, y, cols: [x.scatter_reduce(1, cols // 2, y, r) for r in ("prod", "amax", "mean")],
    lambda x, y, cols: x.scatter_reduce(1, cols // 2, y, "mean", include_self=False),
    lambda x, y, rows: (x.index_copy(0, rows, y[:2]), x.index_add(0, rows, y[:2], alpha=2)),
    lambda x, y, rows: (x.index_fill(1, rows, -1), x.index_reduce(0, rows, y[:2], "amin")),
    lambda x, cols: (x.repeat_interleave(2, 0), x.repeat_interleave(cols[0], 1)),
    lambda x, cols: [F.embedding_bag(cols, x.t(), mode=mode) for mode in ("sum", "mean", "max")],
    lambda x, i: (
        x.sort(0),
        i.sort(stable=True, descending=True),
        x.argsort(),
        x.topk(2, 0, False),
    ),
    lambda x: (x.kthvalue(2), x.median(), x.median(1), torch.histc(x, 4, -1, 1)),
    lambda i, j, cols: (torch.bucketize(i, cols[0].sort().values, right=True), torch.isin(i, j)),
    lambda x, y: torch.searchsorted(x.sort().values, y),
    lambda i, cols: (i.unique(return_inverse=True, return_counts=True), cols[0].bincount()),
]

REDUCTIONS: Operators = [
    lambda cube, i, mask: (cube.sum(), cube.sum((0, 2), True), i.sum(0), mask.sum(), i.prod(1)),
    lambda cube: (cube.mean(), cube.mean(-1), cube.var(1), cube.std(correction=0), cube.prod()),
    lambda cube: (torch.var_mean(cube, (0, 1)), torch.std_mean(cube, 2, keepdim=True)),
    lambda cube, i: (cube.max(), cube.amin((1, 2)), i.max(1), i.min(0, True), cube.aminmax(dim=1)),
    lambda x, mask: (x.argmax(), x.argmin(0), mask.any(0), mask.all(), mask.max(), x.logsumexp(1)),
    lambda x: (x.norm(), x.norm(1, 0), torch.linalg.vector_norm(x, math.inf, 1)),
    lambda x, i: (torch.linalg.norm(x, 1), i.count_nonzero(1)),
    lambda odd: (odd[[0, 2, 5]].nansum(), odd[[0, 2, 5]].nanmean(), odd.max(0)),
    lambda x, i, mask: (x.cumsum(0), mask.cumsum(1), x.cumprod(1), i.cummax(1), i.cummin(0)),
    lambda x, y, v, cube: (x @ y.t(), x @ v, v @ v, cube @ x.t(), F.linear(cube, x, y[:, 0])),
    lambda x, y, v: (torch.addmm(v[:3], x, y.t(), beta=2, alpha=3), torch.addmv(v[:3], x, v)),
    lambda cube, v: (torch.baddbmm(v, cube.mT, cube), torch.addbmm(v, cube.mT, cube, beta=0)),
    lambda cube, x: (torch.einsum("b i j, k j -> b k", cube, x), torch.tensordot(cube, x, 2)),
    lambda x, y, v: (v.outer(v), x.inner(y), x.kron(v), x.cross(y, 0), torch.linalg.vecdot(x, y)),
    lambda x, y, cube: F.bilinear(x[:, :3], y, cube, x[0, :2]),
    lambda x, y: (
        torch.cdist(x, y),
        torch.pdist(x),
        F.pairwise_distance(x, y),
        F.cosine_similarity(x, y),
    ),
    lambda image: F.scaled_dot_product_attention(image, image.sin(), image.cos(), is_causal=True),
    lambda cube, mask: F.scaled_dot_product_attention(cube, cube, cube, mask[:, 1:] & mask[:, :3]),
]

WINDOWS: Operators = [
    lambda image, kernel, v: F.conv2d(image, kernel, v, (2, 1), 1, (1, 2), groups=2),
    lambda image, kernel: F.conv2d(image[0, :2], kernel, padding="same"),
    lambda image, kernel, v: F.conv_transpose2d(image, kernel, v, 2, 1, 1, groups=2),
    lambda cube: (
        F.conv1d(cube, cube[..., :2]),
        F.conv_transpose1d(cube.mT[:, :2], cube, stride=2),
    ),
    lambda volume: F.conv3d(volume, volume[..., :2, :2, :2], padding=1),
    lambda image: F.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True),
    lambda image, cube, volume: (
        F.max_pool2d(image[0], 2),
        F.max_pool1d(cube, 2),
        F.max_pool3d(volume, 2),
    ),
    lambda image: F.avg_pool2d(image, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    lambda image, cube: (F.avg_pool2d(image, 2, divisor_override=3), F.avg_pool1d(cube, 3, 1, 1)),
    lambda image, volume: (F.adaptive_avg_pool2d(image, (3, 4)), F.adaptive_avg_pool3d(volume, 2)),
    lambda image: F.adaptive_max_pool2d(image, (2, 4), return_indices=True),
    lambda image: F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2),
    lambda image: F.fold(F.unfold(image, 2, padding=1), (5, 6), 2, padding=1),
    lambda image: [
        F.interpolate(image[:1, :1], (7, 4), mode=m) for m in ("nearest", "nearest-exact")
    ],
    lambda image: [
        F.interpolate(image[:1, :1], None, 1.7, m) for m in ("nearest", "bilinear", "bicubic")
    ],
    lambda image: F.interpolate(image[:1, :1], (3, 9), mode="bilinear", align_corners=True),
    lambda image: F.interpolate(image[:1, :1], (3, 4), mode="bicubic", antialias=True),
    lambda cube, volume: (
        F.interpolate(cube, 7, mode="linear"),
        F.interpolate(volume, 3, mode="trilinear"),
    ),
    lambda image, cube: F.grid_sample(
        image, F.affine_grid(cube[:, :2, :3], (2, 4, 3, 3), False), align_corners=False
    ),
    lambda image: F.grid_sample(image, image[..., :2], "nearest", "reflection", align_corners=True),
]

I8 = (-128, 127, torch.int8)
QUANTIZATION: Operators = [
    lambda x: q.dequantize_per_tensor(
        q.quantize_per_tensor(x, 0.013, 7, -127, 127, torch.int8), 0.013, 7, *I8
    ),
    lambda x: q.quantize_per_tensor.tensor(
        x, *q.choose_qparams.tensor(x, *I8[:2], 1e-7, I8[2]), *I8
    ),
    lambda x: q.choose_qparams_symmetric.tensor(x, 0, 255, 1e-7, torch.uint8),
    lambda x, pos, j: q.quantize_per_channel(x, pos[0] / 20, j, 1, *I8),
    lambda i, pos, j: q.dequantize_per_channel(i.to(torch.int8), pos[0], j, 1, *I8),
    lambda x: q.quantize_per_token(x, *q.choose_qparams_per_token_asymmetric(x, torch.int8), *I8),
    lambda x: q.quantize_per_token(x, *q.choose_qparams_per_token(x, torch.int8), *I8),
    lambda i, pos: q.dequantize_per_token(
        i.to(torch.int8), pos[:, :1], i[:, 1:2], *I8, torch.float32
    ),
    lambda x, pos, i: q.quantize_per_channel_group(x, pos[:, :2], i[:, :2], -8, 7, torch.int8, 2),
    lambda i, pos: q.dequantize_per_channel_group(
        i.to(torch.int8), pos[:, :2], i[:, 2:], *I8, 2, torch.float32
    ),
    lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 10, 0, 15),
    lambda x, pos, i: torch.fake_quantize_per_tensor_affine(x, pos[0, 0] / 9, i[0, 1], 0, 255),
    lambda x, pos, i: torch.fake_quantize_per_channel_affine(x, pos[0] / 9, i[0], 1, -128, 127),
    lambda i: torch._int_mm(i.to(torch.int8), i.to(torch.int8).T.contiguous()),
    lambda x, i, v: torch._weight_int8pack_mm(x.repeat(1, 4), i.to(torch.int8).repeat(1, 4), v[:3]),
]

GROUPS = {
    "arithmetic": ARITHMETIC,
    "activations": ACTIVATIONS,
    "shapes": SHAPES,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "windows": WINDOWS,
    "quantization": QUANTIZATION,
}


def group_case(
    operators: Operators,
    decompositions: str,
    samples: Callable[[], dict[str, torch.Tensor]] = sample_inputs,
    record: Callable[..., None] = archive_case,
) -> Maker:
    def make(folder: Path) -> None:
        def call_all(_: nn.Module, inputs: dict[str, torch.Tensor]) -> list[Any]:
            arguments = [[inputs[n] for n in inspect.signature(f).parameters] for f in operators]
            results = tree_leaves([f(*args) for f, args in zip(operators, arguments, strict=True)])
            return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]

        used = {name for f in operators for name in inspect.signature(f).parameters}
        inputs = {name: value for name, value in samples().items() if name in used}
        record(folder, Function(call_all), [(inputs,)], decompositions=decompositions)

    return make


def makers() -> Iterator[tuple[str, Maker]]:
    for name, operators in GROUPS.items():
        yield name, group_case(operators, "none")
        yield f"{name}_core", group_case(operators, "core")
