"""A model with its inputs and options. Any subset of its nodes is a case too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from differential.graph import Value, names_read
from differential.oracle import make_model
from support.cases import write_case


@dataclass(frozen=True)
class Case:
    nodes: Sequence[onnx.NodeProto]
    functions: Sequence[onnx.FunctionProto]
    values: Mapping[str, Value]  # a result whose node is gone becomes an input
    exposed: Sequence[str]  # outputs beside the results that nothing reads
    calls: Sequence[int]
    options: Sequence[tuple[str, str]]
    tolerance: float
    dynamic: bool = True  # if not, there is one call, and the inputs have its shapes

    def outputs(self) -> list[Value]:
        read = {name for node in self.nodes for name in names_read([node])}
        names = [name for node in self.nodes for name in node.output]
        return [self.values[name] for name in names if name not in read or name in self.exposed]

    def flags(self) -> list[str]:
        """An option that names an operator lapses with the operator's last node."""
        kinds = {node.op_type for node in self.nodes}
        options = [pair for pair in self.options if pair[0] != "--host-ops" or pair[1] in kinds]
        return [word for pair in options for word in pair]

    def inputs(self) -> list[Value]:
        return [x for x in map(self.values.__getitem__, names_read(self.nodes)) if not x.is_weight]

    def model(self) -> onnx.ModelProto:
        read = [self.values[name] for name in names_read(self.nodes)]
        weights = [numpy_helper.from_array(x.samples.exact[0], x.name) for x in read if x.is_weight]
        inputs = [self._declare_input(x) for x in self.inputs()]
        outputs = [x.declaration() for x in self.outputs()]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, weights)
        called = {node.op_type for node in self.nodes}
        return make_model(graph, [f for f in self.functions if f.name in called])

    def write(self, folder: Path) -> Path:
        calls = [
            (
                {x.name: x.samples.exact[call] for x in self.inputs()},
                [y.samples.exact[call] for y in self.outputs()],
            )
            for call in self.calls
        ]
        return write_case(folder, self.model(), calls, self.tolerance, self.flags())

    def _declare_input(self, x: Value) -> onnx.ValueInfoProto:
        array = x.samples.exact[self.calls[0]]
        shape = [n if isinstance(n, int) else "n" + "_".join(map(str, n)) for n in x.shape]
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(x.name, dtype, shape if self.dynamic else array.shape)
