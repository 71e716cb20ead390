"""Compiles a region, and runs it on PyTorch's tensors."""

import contextlib
import dataclasses
import tempfile
import weakref
from collections.abc import Collection, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, get_args

import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

import graphc
from graphc._compiler import Precision
from graphc.torch_backend._dump import Dump, is_dense_tensor, memory_order, undo
from graphc.torch_backend._packing import PackingRegion
from graphc.torch_backend._partition import Region
from graphc.torch_backend._support import is_free, is_item, value_of


@dataclasses.dataclass(frozen=True)
class Settings:
    """What `torch.compile(..., options={...})` can set."""

    precision: Precision | None = None  # by default fp32, or tf32 where PyTorch is told to use it
    simulate: bool = False  # runs CPU tensors through the CUDA kernels, on the simulator
    pack: bool = True  # compiles a copy of the weights of CPU inference into the model

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(options.keys() - names):
            raise graphc.InputError(f"graphc's options are {', '.join(names)}, not {unknown[0]!r}")
        if options.get("precision") not in (None, *get_args(Precision)):
            raise graphc.InputError(f"the precision is one of {', '.join(get_args(Precision))}")
        return cls(**options)


class Refusal(Exception):
    """graphc cannot compile these nodes after all."""

    def __init__(self, nodes: Iterable[Node], reason: str) -> None:
        super().__init__(reason)
        self.nodes = [node.all_input_nodes[0] if is_item(node) else node for node in nodes]


# A model lasts as long as a compiled graph uses it.
_models: weakref.WeakValueDictionary[Hashable, graphc.Model] = weakref.WeakValueDictionary()
# Fewer weights gain too little by a model of their own.
_FEWEST_BYTES_PACKED = 1 << 18


def compiled_models() -> list[graphc.Model]:
    """What the backend has compiled and still uses. Equal regions without packed weights share."""
    return list(_models.values())


def _save(weights: Mapping[str, torch.Tensor], path: Path) -> Path:
    def alone(tensor: torch.Tensor) -> torch.Tensor:
        """The file would get all the storage of a view."""
        return tensor.clone() if tensor.nbytes < tensor.untyped_storage().nbytes() else tensor

    try:
        torch.save({name: alone(tensor.detach()) for name, tensor in weights.items()}, path)
    except RuntimeError as error:
        raise graphc.MachineError(f"cannot write {path}: {error}") from None
    return path


def _build(
    text: str,
    device: torch.device,
    settings: Settings,
    weights: Mapping[str, torch.Tensor] | None = None,
) -> graphc.Model:
    with tempfile.TemporaryDirectory(prefix="graphc-") as folder:
        files = [_save(weights, Path(folder, "weights.pt"))] if weights else []
        artifact = _compile(Path(folder), text, device, settings, weights=files)
        return graphc.load(artifact, "cuda" if device.type == "cuda" else "sim", device.index or 0)


def _compile(
    folder: Path, text: str, device: torch.device, settings: Settings, **keywords: Any
) -> Path:
    on_gpu = device.type == "cuda"
    (folder / "graph.txt").write_text(text, encoding="utf-8")
    return graphc.compile(
        folder / "graph.txt",
        folder / "artifact",
        target="cuda" if on_gpu or settings.simulate else "cpu",
        precision=settings.precision or "fp32",
        arch=["sm_{}{}".format(*torch.cuda.get_device_capability(device))] if on_gpu else [],
        **keywords,
    )


def _refusal(error: graphc.InputError, region: Region, dump: Dump) -> Refusal:
    """Blames the node that the compiler blames, or else the whole region."""
    diagnostic = error.diagnostic
    node = dump.node_named(diagnostic.node) if diagnostic and diagnostic.node else None
    working = [each for each in region.nodes if not is_free(each)]
    blamed = [node] if node is not None and node in region.nodes else working
    return Refusal(blamed, diagnostic.cause if diagnostic else str(error))


class CompiledRegion(torch.nn.Module):
    def __init__(
        self, region: Region, dump: Dump, model: graphc.Model, device: torch.device
    ) -> None:
        super().__init__()
        self._device = device
        self._session = model.session(threads=torch.get_num_threads())
        # A size that the tensors' shapes determine is no input of the model.
        self._inputs = [
            (position, name, memory_order(value_of(node)))
            for position, (name, node) in enumerate(
                zip(dump.input_names, region.inputs, strict=True)
            )
            if name in model.inputs
        ]
        orders = (memory_order(value_of(node)) for node in region.outputs)
        self._output_orders = [order and undo(order) for order in orders]

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        inputs = {}
        for position, name, order in self._inputs:
            value = arguments[position]
            if isinstance(value, torch.Tensor):
                value = to_dlpack((value.permute(order) if order else value).contiguous())
            inputs[name] = value
        on_gpu = self._device.type == "cuda"
        # PyTorch exports tensors of its current GPU only.
        with torch.cuda.device(self._device) if on_gpu else contextlib.nullcontext():
            stream = torch.cuda.current_stream().cuda_stream if on_gpu else None
            results = self._session.run_on_device(inputs, self._allocate, stream=stream).values()
        return [
            result.permute(order).detach() if order else result
            for result, order in zip(results, self._output_orders, strict=True)
        ]

    def _allocate(self, spec: graphc.TensorSpec, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.empty(shape, dtype=getattr(torch, spec.dtype), device=self._device)


def pytorchs_precision() -> Precision:
    """What PyTorch is told to use for float32 matmuls on a GPU."""
    matmul = torch.backends.cuda.matmul
    # From PyTorch 2.9 on, the older ways to ask raise once anyone has set it in the newer way.
    if hasattr(torch.backends, "fp32_precision"):
        return "tf32" if matmul.fp32_precision == "tf32" else "fp32"
    return "tf32" if matmul.allow_tf32 else "fp32"


def compile_region(
    region: Region, device: torch.device, settings: Settings, weights: Collection[Node] = ()
) -> torch.nn.Module:
    """`weights` are the inputs that it may pack."""
    if unfit := [node for node in region.outputs if not is_dense_tensor(value_of(node))]:
        raise Refusal(unfit, "a result is no dense tensor")
    if device.type == "cuda" and settings.precision is None:
        settings = dataclasses.replace(settings, precision=pytorchs_precision())
    dump = Dump(region)

    def with_constants(constants: Mapping[int, torch.Tensor]) -> CompiledRegion:
        named = {dump.input_names[position]: value for position, value in constants.items()}
        key = object() if named else (dump.text, device, settings)
        model = _models.get(key) or _build(dump.text_with_weights(named), device, settings, named)
        _models[key] = model
        return CompiledRegion(region, dump, model, device)

    own = {at: value_of(node) for at, node in enumerate(region.inputs) if node in weights}
    try:
        if sum(weight.nbytes for weight in own.values()) < _FEWEST_BYTES_PACKED:
            return with_constants({})
        # Nothing is built before the weights are there, and a refusal must come now.
        with tempfile.TemporaryDirectory(prefix="graphc-") as folder:
            _compile(Path(folder), dump.text, device, settings, options=["--emit-only"])
    except graphc.InputError as error:
        raise _refusal(error, region, dump) from None
    return PackingRegion(with_constants, own)
