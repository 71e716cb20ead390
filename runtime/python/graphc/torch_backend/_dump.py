"""Writes a region as the text of an exported program, which is a model that graphc reads."""

import math
import re
from collections.abc import Iterable
from typing import Any

import sympy
import torch
from torch.fx import Node

from graphc.torch_backend._partition import Region
from graphc.torch_backend._support import DTYPES, SIZE_FUNCTIONS, is_item, value_of

Order = tuple[int, ...]


def _traced(size: int | torch.SymInt) -> int:
    """Unlike int(), this adds no guard, which would tie the graph to one shape."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return 2 if hint is None else int(hint)


def memory_order(value: object) -> Order | None:
    """A tensor's axes from the outermost in memory, or None if they are in order already."""
    if not isinstance(value, torch.Tensor):
        return None
    strides = [_traced(stride) for stride in value.stride()]
    moving = [axis for axis, size in enumerate(value.shape) if _traced(size) > 1 and strides[axis]]
    places = dict(zip(moving, sorted(moving, key=lambda axis: -strides[axis]), strict=True))
    order = tuple(places.get(axis, axis) for axis in range(value.dim()))
    return None if order == tuple(range(value.dim())) else order


def undo(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def is_dense_tensor(tensor: object) -> bool:
    if not isinstance(tensor, torch.Tensor):
        return False
    sizes, strides = (list(map(_traced, each)) for each in (tensor.shape, tensor.stride()))
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    return 0 in sizes or (span == math.prod(sizes) and _traced(tensor.storage_offset()) == 0)


class Dump:
    """Values and symbols are numbered afresh, so equal regions have equal text.

    graphc's tensors are row-major. One that is not crosses the border with its axes in
    `memory_order`, and is permuted on both sides, which copies nothing.
    """

    def __init__(self, region: Region) -> None:
        self._names = {node: f"v{i}" for i, node in enumerate([*region.inputs, *region.nodes])}
        self._symbols: dict[str, str] = {}
        self._ranges: list[str] = []
        self._lines: list[str] = []
        self.input_names = [f"in{position}" for position in range(len(region.inputs))]
        self.output_names = [f"out{position}" for position in range(len(region.outputs))]

        parameters = list(map(self._add_input, self.input_names, region.inputs))
        for node in region.nodes:
            self._assign(self._names[node], value_of(node), self._call(node))
        for name, node in zip(self.output_names, region.outputs, strict=True):
            order = memory_order(value_of(node))
            self._assign(name, None, self._permuted(self._names[node], order))
        self._head = f"def forward({', '.join(['self', *parameters])}):"
        self.text = self.text_with_weights(())

    def text_with_weights(self, names: Iterable[str]) -> str:
        """The inputs of these names take their values from `--weights`."""
        return "\n".join(
            [
                self._head,
                *self._lines,
                f"    return ({', '.join(self.output_names)},)",
                "Graph signature:",
                *(f"    {name}: PARAMETER target='{name}'" for name in names),
                f"Range constraints: {{{', '.join(self._ranges)}}}\n",
            ]
        )

    def node_named(self, name: str) -> Node | None:
        return next((node for node, own in self._names.items() if own == name), None)

    def _add_input(self, name: str, node: Node) -> str:
        order = memory_order(value_of(node))
        self._assign(self._names[node], None, self._permuted(name, order and undo(order)))
        return name + self._annotation(value_of(node), order)

    @staticmethod
    def _permuted(name: str, order: Order | None) -> str:
        return f"torch.ops.aten.permute.default({name}, {list(order)})" if order else name

    def _assign(self, name: str, value: object, expression: str) -> None:
        self._lines.append(f"    {name}{self._annotation(value)} = {expression}")

    def _annotation(self, value: object, order: Order | None = None) -> str:
        if isinstance(value, torch.Tensor):
            sizes = (self._number(value.shape[axis]) for axis in order or range(value.dim()))
            return f': "{DTYPES[value.dtype]}[{", ".join(sizes)}]"'
        if isinstance(value, float | torch.SymFloat):
            return f': "Sym(zf{len(self._lines)})"'
        return f': "Sym({self._number(value)})"' if isinstance(value, int | torch.SymInt) else ""

    def _number(self, number: int | torch.SymInt) -> str:
        if not isinstance(number, torch.SymInt):
            return str(number)
        expression: sympy.Expr = number.node.expr
        for symbol in sorted(expression.free_symbols, key=str):
            if symbol.name not in self._symbols:
                name = self._symbols[symbol.name] = f"{symbol.name[0]}{len(self._symbols)}"
                bounds = number.node.shape_env.bound_sympy(symbol)
                self._ranges.append(f"{name}: VR[{bounds.lower}, {bounds.upper}]")
        return re.sub(r"\w+", lambda word: self._symbols.get(word[0], word[0]), str(expression))

    def _call(self, node: Node) -> str:
        arguments = list(map(self._argument, node.args))
        if is_item(node):
            return "{}[{}]".format(*arguments)
        arguments += [f"{key} = {self._argument(each)}" for key, each in node.kwargs.items()]
        function = SIZE_FUNCTIONS.get(node.target, f"torch.ops.{node.target}")
        return f"{function}({', '.join(arguments)})"

    def _argument(self, argument: Any) -> str:
        if isinstance(argument, Node):
            return self._names[argument]
        if isinstance(argument, list | tuple):
            return f"[{', '.join(map(self._argument, argument))}]"
        return "None" if isinstance(argument, torch.device) else repr(argument)
