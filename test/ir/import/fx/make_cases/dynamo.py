"""The graphs of Python calls that Dynamo hands to a backend, as print_readable() shows them."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from . import algorithms
from .dumps import log_of
from .operators import GROUPS, Operators, sample_inputs
from .recording import Arguments, Call, Function, Maker, begin_case, finish_case, save_arrays

SETTINGS = {
    "capture_scalar_outputs": True,
    "capture_dynamic_output_shape_ops": True,
    "allow_rnn": True,
}


def without_comments(text: str) -> str:
    return re.sub(r"\n *(#.*)?(?=\n)", "", text)


def dynamo_case(
    folder: Path,
    module: nn.Module,
    calls: Sequence[Arguments],
    *,
    dynamic: bool = False,
    form: Callable[[Any], str] = lambda graph: graph.print_readable(print_output=False),
    **description: Any,
) -> None:
    """The weights are the state dict. The graph's other tensors are inputs."""
    weights = copy.deepcopy(module.state_dict())
    saved = {id(tensor) for tensor in module.state_dict(keep_vars=True).values()}
    texts: list[str] = []
    recorded: list[Call] = []

    def backend(graph: Any, _: Any) -> Callable[..., Any]:
        texts.append(without_comments(form(graph)))
        names = [node.target for node in graph.graph.find_nodes(op="placeholder")]

        def run(*args: Any) -> Any:
            pairs = zip(names, args, strict=True)
            inputs = {n: x.clone() for n, x in pairs if torch.is_tensor(x) and id(x) not in saved}
            outputs = graph(*args)
            recorded.append((inputs, copy.deepcopy([x for x in outputs if x is not None])))
            return outputs

        return run

    torch._dynamo.reset()
    with torch.no_grad(), torch._dynamo.config.patch(SETTINGS):
        compiled = torch.compile(module, backend=backend, fullgraph=True, dynamic=dynamic)
        for args in calls:
            compiled(*copy.deepcopy(args))
    assert len(texts) == 1, "Dynamo compiled the model again"
    begin_case(folder)
    (folder / "graph.txt").write_text(texts[0])
    if weights:
        save_arrays(folder / "weights.npz", weights)
        description["weights"] = "weights.npz"
    finish_case(folder, recorded, model="graph.txt", **description)


def assigned(x: Tensor, index: Any, value: Any) -> Tensor:
    x = x.clone()
    x[index] = value
    return x


def augmented(x: Tensor, y: Tensor, i: Tensor) -> list[Tensor]:
    x, i = x.clone(), i.clone()
    row, columns = x[1], x[:, 1:].T
    x += y
    row *= 2
    x[0, ::2] -= y[0, :2]
    x /= 3
    x **= 2
    F.relu(columns.sub_(0.1), inplace=True)
    x.data.mul_(2)
    torch.add(y[2], 1, out=x[2])
    i //= 2
    i %= 5
    i <<= 2
    i |= 1
    i ^= 6
    i &= 29
    return [x, row, columns, i]


SPELLINGS: Operators = [
    lambda cube: (cube[1], cube[-1, 1:], cube[..., None, ::3], cube[:, -2:, 0], cube[None][0][1]),
    lambda cube, rows: (cube[[1, 0]], cube[(1, 0)], cube[:, [2, 0], [1, 3]], cube[0, :, rows]),
    lambda cube, rows: (cube[rows // 2, None, :, rows], cube[True], cube[...]),
    lambda cube, mask: (cube[:, mask], cube[1, mask[:, 0], 1:], cube[:, [True, False, True]]),
    lambda x, v: (assigned(x, 1, v), assigned(x, (..., slice(1, 3)), 7), assigned(x, None, v)),
    lambda x, mask, rows: (assigned(x, mask, 0.5), assigned(x, (rows, slice(2)), x[:2, 2:])),
    lambda x, v: assigned(x, ([0, 1], [3, 2]), v[:2]),
    augmented,
    lambda x, i: (
        1 - x,
        2 / x,
        7 // (i * i + 1),
        2**x,
        -x,
        +x,
        abs(x),
        x @ x.T,
        ~(x > 0) | (i < 0),
    ),
    lambda cube: (cube.view(4, 6), cube.view((2, -1)), cube.permute(2, 0, 1), cube.repeat(1, 2, 1)),
    lambda cube, v: (cube.view(torch.int32), v.expand(2, 1, 4), v.new_ones(2, 3), torch.ones(1, 2)),
    lambda x, y: (x.max(), x.max(1), x.max(y), torch.min(input=x, dim=0).indices, x.sum(axis=1)),
    lambda x: (x.var(False), x.var(1, False), x.std(1, keepdim=True), x.sum(1, dtype=torch.double)),
    lambda x, i: (x.to(i), x.to("cpu", torch.half), i.to(x.device), i.float(), x.type(torch.long)),
    lambda x, i: (x.type("torch.DoubleTensor"), i.to(dtype=x.dtype), i.type_as(x), x.cpu().byte()),
    lambda x: (torch.tensor([[1, 2], [3, 4]]), torch.tensor(2.5), x.new_tensor([1, True])),
    lambda x: (
        torch.arange(2, 9, dtype=x.dtype),
        torch.as_tensor([0.5]),
        torch.eye(2, dtype=x.dtype),
    ),
    lambda x, mask: (x.where(mask, -x), mask.nonzero(as_tuple=True), torch.split(x, [1, 3], dim=1)),
    lambda x, y: (torch.einsum("ij,kj->ik", [x, y]), torch.tensordot(x, y.T, ([1], [0]))),
    lambda x: (torch.norm(x, dim=1), x.norm(p=1, dim=-1, keepdim=True), x.tensor_split([1, 2])),
    lambda x: (torch.special.erf(x), torch.fft.rfft(x).abs(), torch.ops.aten.sum(x, [0])),
    lambda x: (
        F.softmax(x),
        F.softmin(x, 0),
        F.softsign(x),
        F.tanhshrink(x),
        F.dropout1d(x, 0, False),
    ),
    lambda image: (F.adaptive_avg_pool2d(image, (None, 2)), F.lp_pool2d(image, 2, 2)),
    lambda image: F.interpolate(image, scale_factor=(0.5, 0.7), mode="area"),
    lambda cube: F.interpolate(cube, scale_factor=1.3, mode="linear", recompute_scale_factor=True),
]


def masked_flex(q: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    blocks = create_block_mask(lambda b, _, i, j: (j <= i) | mask[b, j % 4], 2, None, 5, 5, "cpu")
    return flex_attention(q, -q, q.cos(), lambda s, _, h, i, j: s + v[h] * (j - i), blocks)


def group_case(operators: Operators, inputs: Callable[[], Any] = sample_inputs) -> Maker:
    names = [list(inspect.signature(function).parameters) for function in operators]

    def call_all(_: nn.Module, inputs: dict[str, Tensor]) -> list[Any]:
        pairs = zip(operators, names, strict=True)
        results = tree_leaves(
            [function(*[inputs[name] for name in own]) for function, own in pairs]
        )
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]

    return lambda folder: dynamo_case(folder, Function(call_all), [(inputs(),)])


class Names(nn.Module):
    """Each kind of member, under names that Dynamo's spelling blurs."""

    def __init__(self) -> None:
        super().__init__()
        self.a_b = nn.Linear(4, 4)
        self.a = nn.ModuleDict({"b": nn.Linear(4, 4), "sub_modules_0": nn.LayerNorm(4)})
        self._hidden_ = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True))
        self.scales = nn.ParameterList([randn(4), randn(4)])
        self.table, self.head = nn.Embedding(5, 4), nn.Linear(4, 5, bias=False)
        self.head.weight = self.table.weight
        self.register_buffer("ids", torch.tensor([4, 0, 1]))
        self.register_buffer("total", randn(5))
        self.register_buffer("unsaved", randn(4), persistent=False)
        self.plain = randn(4)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.a["b"](self.a_b(self.table(ids) + self.table(self.ids)))
        x = self._hidden_(self.a["sub_modules_0"](x)) * self.scales[0] + self.scales[1]
        self.total[1:] += self.head(x * self.unsaved + self.plain)[0, 1:]
        return self.total * 2


def names(folder: Path) -> None:
    calls = [(torch.randint(5, (3,)),) for _ in range(2)]
    dynamo_case(folder, Names().eval(), calls, stateful=True)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.own = nn.MultiheadAttention(8, 2)
        self.cross = nn.MultiheadAttention(8, 2, add_bias_kv=True, add_zero_attn=True, kdim=4)
        self.curves = nn.Sequential(nn.LeakyReLU(0.3), nn.ELU(0.7), nn.Softplus(1.5, 1.25))
        self.alpha, self.beta = 0.4, -1.5
        nn.init.normal_(self.own.in_proj_bias)

    def forward(self, x: Tensor, padding: Tensor) -> list[Tensor]:
        length, batch, _ = x.shape
        x = self.curves(self.norm(x))
        x = x.baddbmm(x, x.mT @ x, beta=self.beta, alpha=self.alpha) / 9
        causal = torch.ones(length, length, dtype=torch.bool).triu(1)
        own, _ = self.own(x, x, x, attn_mask=causal, need_weights=False)
        cross, weights = self.cross(own, x[..., :4], x, key_padding_mask=padding)
        halves = cross.reshape(length * batch, 2, -1)[: length // 2 + 1] * batch**-0.5
        return [halves, weights, torch.tensor([length, 2]) + x.numel(), x[-1].chunk(2, -1)[1]]


def dynamic(folder: Path) -> None:
    sizes = [(5, 3), (7, 2)]
    calls = [(randn(n, b, 8), torch.arange(n) > torch.arange(2, 2 + b)[:, None]) for n, b in sizes]
    dynamo_case(folder, Attention().eval(), calls, dynamic=True)


class Recurrent(nn.LSTM):
    def forward(self, x: Tensor) -> Any:
        return super().forward(x * 2)


def recurrent(folder: Path) -> None:
    dynamo_case(folder, Recurrent(3, 4, bidirectional=True).eval(), [(randn(5, 2, 3),)])


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * context.saved_tensors[0].lgamma()


def subgraphs(folder: Path) -> None:
    @torch.compiler.nested_compile_region
    def block(x: Tensor, scale: Tensor) -> Tensor:
        return (x * scale).sin()[:, :3]

    def forward(self: nn.Module, x: Tensor) -> list[Tensor]:
        with torch.enable_grad():
            trained = checkpoint(self.layer, x, use_reentrant=False)
            trained = Doubled.apply(trained).detach()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            cancelled = F.linear(self.near, self.signs)
            with torch.autocast("cpu", enabled=False):
                exact = F.linear(self.near, self.signs)
        with torch.inference_mode(), nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            chosen = torch.cond(x.sum() > 0, lambda x: x[0].cos(), lambda x: x[1] * 2, (x,))
        start = (torch.tensor(0), x.clone())
        _, looped = torch.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x.tanh()), start)
        regions = block(block(x, x), x[:1])
        return [trained, (cancelled.float() - exact) * 1000, chosen, looped, regions]

    members = {"near": torch.tensor([1.001, 1.0]), "signs": torch.tensor([[1.0, -1.0]])}
    module = Function(forward, layer=nn.Linear(3, 3), **members)
    dynamo_case(folder, module, [(randn(2, 3) + shift,) for shift in (2, -2)])


def untyped(folder: Path, form: Callable[[Any], str]) -> None:
    class Model(nn.Linear):
        def forward(self, x: Tensor) -> Tensor:
            y = F.pad(F.linear(x, self.weight, self.bias)[..., 1:], (1, 0), mode="reflect")
            y[0, ::2] = x.sum() * x[1, 2]
            y += torch.einsum("ab, ac -> ac", x, y).to(torch.float64).T.max(1).values
            return y[[1, 0]].softmax(dim=-1)

    flags = ["--shape", "L_x_=f32[2,3]"]
    dynamo_case(folder, Model(3, 4), [(randn(2, 3),)], form=form, flags=flags)


def log_with_breaks(folder: Path) -> None:
    """Both frames compile twice, the second time with a symbolic size."""
    source = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(3, 2)

    def forward(self, x):
        hidden = self.first(x).relu()
        print("between the graphs")
        return self.second(hidden[:, 1:]) * hidden.shape[0]

f = Model()
"""
    begin_case(folder)
    calls = [f"f(torch.ones({rows}, 4))" for rows in (3, 5)]
    (folder / "log.txt").write_text(log_of(source, *calls, TORCH_LOGS="graph_code,recompiles"))
    layers = nn.ModuleDict({"first": nn.Linear(4, 4), "second": nn.Linear(3, 2)})
    save_arrays(folder / "weights.npz", layers.state_dict())
    inputs = [randn(rows, 4) for rows in (2, 7)]
    recorded = [
        ({"0.L_x_": x}, [layers.second(layers.first(x).relu()[:, 1:]) * len(x)]) for x in inputs
    ]
    finish_case(folder, recorded, model="log.txt", weights="weights.npz", links=["1.L_hidden_=0.0"])


def makers() -> Iterator[tuple[str, Maker]]:
    yield "dynamo_spellings", group_case(SPELLINGS)
    for maker in (names, dynamic, recurrent, subgraphs):
        yield f"dynamo_{maker.__name__}", maker
    yield "text_dynamo_code", lambda folder: untyped(folder, lambda graph: graph.code)
    yield "text_dynamo_node_list", lambda folder: untyped(folder, lambda graph: str(graph.graph))
    yield "text_dynamo_log", log_with_breaks


def operator_makers() -> Iterator[tuple[str, Maker]]:
    """The calls that test the lowerings, in Python's spelling. The slow tier makes these afresh."""
    for name, operators in GROUPS.items():
        yield f"dynamo.{name}", group_case(operators)
    for name in ("spectra", "complex_tensors", "matrices", "vision", "vmaps"):
        operators = getattr(algorithms, name.upper())
        yield f"dynamo.{name}", group_case(operators, algorithms.sample_inputs)
    yield "dynamo.flex", group_case([masked_flex], algorithms.sample_inputs)
