"""Which nodes of a functional ATen graph graphc takes."""

import functools
import json
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from graphc._compiler import run_command

# As a text dump spells them.
DTYPES = {
    torch.bool: "b8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
SIZE_FUNCTIONS: dict[object, str] = {
    **{
        getattr(operator, name): f"operator.{name}"
        for name in ("add", "sub", "mul", "floordiv", "mod", "neg")
    },
    torch.sym_max: "torch.sym_max",
    torch.sym_min: "torch.sym_min",
    torch.ops.aten.sym_size.int: "torch.ops.aten.sym_size.int",
    torch.ops.aten.sym_numel.default: "torch.ops.aten.sym_numel.default",
}
_LITERALS = (bool, int, float, str, torch.dtype, torch.device, torch.layout, torch.memory_format)


@functools.cache
def _known_operators() -> frozenset[str]:
    return frozenset(json.loads(run_command("operators", "--json"))["pytorch"])


def _is_known(target: object) -> bool:
    """The list leaves out the copying form that each view has."""
    if not isinstance(target, OpOverload):
        return False
    name = str(target)
    view = name.replace("_copy.", ".") if torch.Tag.view_copy in target.tags else name
    return not _known_operators().isdisjoint((name, view))


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's, for only the operators that graphc lacks."""
    return {
        target: decompose
        for target, decompose in core_aten_decompositions().items()
        if not _is_known(target) and torch.Tag.nondeterministic_seeded not in target.tags
    }


def value_of(node: Node) -> Any:
    """What tracing saw: a fake tensor, a symbolic number, or a tuple of those."""
    if node.op == "get_attr" and "val" not in node.meta:
        return operator.attrgetter(str(node.target))(node.graph.owning_module)
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_free(node: Node) -> bool:
    """Views and arithmetic on sizes cost nothing, so every side that needs one repeats it."""
    if is_item(node):
        return is_free(node.all_input_nodes[0])
    if isinstance(node.target, OpOverload) and node.target.is_view:
        return True
    return node.target in SIZE_FUNCTIONS and isinstance(value_of(node), int | torch.SymInt)


def choose_device(graph: Graph) -> torch.device:
    devices = (tensor.device for node in graph.nodes for tensor in tensors_of(node))
    return next((device for device in devices if device.type == "cuda"), torch.device("cpu"))


def _draws_random_numbers(node: Node, target: OpOverload) -> bool:
    if torch.Tag.nondeterministic_seeded not in target.tags:
        return False
    # Attention has the tag too, for the sake of its dropout.
    names = [argument.name for argument in target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    return "dropout_p" not in names or bool(given.get("dropout_p"))


def _objection(node: Node, device: torch.device) -> str | None:
    """None if graphc takes the node. Else the reason, which is empty for an unknown operator."""
    target = node.target
    if not _is_known(target):
        return ""
    if _draws_random_numbers(node, target):
        return "random, so that PyTorch's seed holds"
    if target._schema.is_mutable or target.__name__.startswith("as_strided"):
        return "it depends on the layout of memory"
    operands = [tensor for source in node.all_input_nodes for tensor in tensors_of(source)]
    for tensor in [*tensors_of(node), *operands]:
        if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
            return f"for {tensor.layout if tensor.dtype in DTYPES else tensor.dtype}"
        is_host_scalar = tensor.device.type == "cpu" and tensor.dim() == 0
        if tensor.device != device and not (is_host_scalar and tensor is not value_of(node)):
            return f"on {tensor.device}"
    for leaf in tree_leaves((node.args, dict(node.kwargs))):
        value = value_of(leaf) if isinstance(leaf, Node) else leaf
        is_variable = isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat)
        if not (value is None or is_variable or isinstance(value, _LITERALS)):
            return f"for an argument of type {type(value).__name__}"
    return None


def find_eager_nodes(graph: Graph, device: torch.device) -> dict[Node, str | None]:
    """Each with the reason to tell the user. It is None for work on numbers, and for checks."""
    # Tracing has checked these, and each would force its tensor out of a compiled region.
    metadata_check = torch.ops.aten._assert_tensor_metadata.default
    for node in graph.find_nodes(op="call_function", target=metadata_check):
        graph.erase_node(node)
    eager: dict[Node, str | None] = {}
    for node in graph.nodes:
        if node.op != "call_function" or is_item(node):
            continue
        if not tensors_of(node):
            if not is_free(node):
                eager[node] = None
        elif (objection := _objection(node, device)) is not None:
            eager[node] = objection
    return eager
