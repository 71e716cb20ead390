"""A graph that is run as it is built, so every shape and value is known and none is inferred."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from differential.oracle import (
    LARGEST_TENSOR,
    Accuracy,
    Oracle,
    Samples,
    declare,
    magnitude,
    require,
)
from support.tool import Array

Size = int | tuple[int, ...]  # a dynamic size has its value in each call
Shape = Sequence[Size]
T = TypeVar("T")

LARGEST_WEIGHT = 300_000


def in_call(size: Size, call: int) -> int:
    return size if isinstance(size, int) else size[call]


def largest(size: Size) -> int:
    return size if isinstance(size, int) else max(size)


def smallest(size: Size) -> int:
    return size if isinstance(size, int) else min(size)


def fixed(size: Size) -> int:
    """Rejects a size that a weight's axis could not have."""
    require(isinstance(size, int) and size > 0)
    return largest(size)


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    samples: Samples
    is_weight: bool = False

    @property
    def shape(self) -> list[Size]:
        sizes = zip(*(array.shape for array in self.samples.exact), strict=True)
        return [size[0] if len(set(size)) == 1 else size for size in sizes]

    @property
    def rank(self) -> int:
        return int(self.samples.exact[0].ndim)

    @property
    def elements(self) -> int:
        return max(array.size for array in self.samples.exact)

    def declaration(self) -> onnx.ValueInfoProto:
        return declare(self.name, self.samples.exact[0])


def names_read(nodes: Sequence[onnx.NodeProto], defined: Sequence[str] = ()) -> list[str]:
    """What the nodes and their subgraphs take from outside, in order."""
    inner = {"", *defined, *(name for node in nodes for name in node.output)}
    names: list[str] = []
    for node in nodes:
        names += node.input
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            names += names_read(list(body.node), [info.name for info in body.input])
    return [name for name in dict.fromkeys(names) if name not in inner]


class Graph:
    def __init__(self, seed: int, calls: int, accuracy: Accuracy, non_finite: bool) -> None:
        self.calls = calls
        self.accuracy = accuracy
        self.random = random.Random(seed)  # decides structure, so rewinding it repeats a block
        self.data = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.values: dict[str, Value] = {}
        self._pool: list[Value] = []
        self._non_finite = non_finite
        self._oracle = Oracle(accuracy, self.data)
        self._numbers = itertools.count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.random.choice(choices)

    def size(self, *choices: int, dynamic: float = 0.5) -> Size:
        if self.calls > 1 and self.chance(dynamic):
            sizes = tuple(self.random.choices(choices, k=self.calls))
            return sizes if len(set(sizes)) > 1 else sizes[0]
        return self.one_of(*choices)

    def axis(self, x: Value) -> int:
        """Any axis, counted from either end."""
        require(x.rank > 0)
        axis = self.random.randrange(-x.rank, x.rank)
        # ONNX Runtime's reductions ignore a negative axis of an empty tensor.
        return axis if min(map(smallest, x.shape)) > 0 else axis % x.rank

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def define(self, stem: str, samples: Samples, is_weight: bool = False) -> Value:
        value = Value(self.name(stem), samples, is_weight)
        self.values[value.name] = value
        return value

    def input_of(self, shape: Shape, fill: Callable[[list[int], int], Any]) -> Value:
        """`fill` makes the array from its shape and the call's number."""
        shapes = [[in_call(size, call) for size in shape] for call in range(self.calls)]
        require(all(math.prod(sizes) <= LARGEST_TENSOR for sizes in shapes))
        arrays = [np.asarray(fill(sizes, call)) for call, sizes in enumerate(shapes)]
        return self.define("input", Samples(arrays, arrays, arrays))

    def input(self, shape: Shape) -> Value:
        def fill(sizes: list[int], _: int) -> Array:
            array = np.asarray(self.data.standard_normal(sizes, np.float32))
            if self._non_finite and array.size > 3 and self.data.random() < 0.6:
                special = self.data.choice([np.nan, np.inf, -np.inf, -0.0])
                places = [0, -1, int(self.data.integers(array.size))]
                array.flat[self.data.choice(places)] = special
            return array

        return self.input_of(shape, fill)

    def finite_input(self, shape: Shape, deviation: float = 1) -> Value:
        return self.input_of(
            shape, lambda sizes, _: deviation * self.data.standard_normal(sizes, np.float32)
        )

    def constant(self, value: Any, dtype: Any = np.float32) -> Value:
        arrays = [np.asarray(value, dtype)] * self.calls
        return self.define("weight", Samples(arrays, arrays, arrays), is_weight=True)

    def integers(self, *values: int) -> Value:
        return self.constant(values, np.int64)

    def weight(self, *shape: int, mean: float = 0, deviation: float = 1) -> Value:
        require(math.prod(shape) <= LARGEST_WEIGHT)
        return self.constant(mean + deviation * self.data.standard_normal(shape, np.float32))

    def results(self, kind: str, count: int, *operands: Value | None, **attrs: Any) -> list[Value]:
        names = [self.name(kind.lower()) for _ in range(count)]
        given = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(kind, given, names, names[0], **attrs)
        read = {name: self.values[name].samples for name in names_read([node])}
        evaluated = self._oracle.evaluate(node, read, self.functions)
        self.nodes.append(node)
        results = [Value(name, samples) for name, samples in zip(names, evaluated, strict=True)]
        self.values.update((result.name, result) for result in results)
        return results

    def op(self, kind: str, *operands: Value | None, **attributes: Any) -> Value:
        return self.results(kind, 1, *operands, **attributes)[0]

    def extent(self, x: Value, axis: int) -> Value:
        """The size of an axis as a vector of one integer, the way exporters write it."""
        size = x.shape[axis]
        if isinstance(size, int):
            return self.integers(size)
        return self.op("Gather", self.op("Shape", x), self.integers(axis))

    def shape_of(self, *extents: Value | int) -> Value:
        parts = [self.integers(e) if isinstance(e, int) else e for e in extents]
        if all(part.is_weight for part in parts):
            return self.integers(*(size for part in parts for size in part.samples.exact[0]))
        return self.op("Concat", *parts, axis=0)

    def reshape(self, x: Value, *extents: Value | int) -> Value:
        return self.op("Reshape", x, self.shape_of(*extents), allowzero=1)

    def offer(self, x: Value) -> None:
        """Lets later steps read `x`, if it is tame and still says something."""
        for array in x.samples.exact:
            require(magnitude(array) == 0 or 1e-2 < magnitude(array) < 1e3)
            require(2 * np.isfinite(array).sum() >= array.size)
        self._pool.append(x)

    def pick(self, fits: Callable[[Value], object], otherwise: Callable[[], Shape]) -> Value:
        """An earlier result, the newest most often, or a new input of the other shape."""
        fitting = [x for x in self._pool if fits(x)]
        if fitting and self.chance(0.85):
            return fitting[-1] if self.chance(0.6) else self.one_of(*fitting)
        self._pool.append(self.input(otherwise()))
        return self._pool[-1]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Leaves the graph as it was if the block raises."""
        nodes, pool = len(self.nodes), len(self._pool)
        try:
            yield
        except Exception:
            del self.nodes[nodes:], self._pool[pool:]
            raise

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """The block's nodes get no noise, and are rejected if they may have rounded."""
        self._oracle.is_exact = True
        try:
            yield
        finally:
            self._oracle.is_exact = False

    @contextmanager
    def body(self) -> Iterator[list[onnx.NodeProto]]:
        """Collects the block's nodes, which leave the graph with their results."""
        outer, pool = self.nodes, len(self._pool)
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes = outer
            del self._pool[pool:]
