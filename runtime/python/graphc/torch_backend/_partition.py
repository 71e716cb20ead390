"""Splits a graph into the fewest regions for graphc, with eager nodes between them."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch.fx import Graph, GraphModule, Node

from graphc.torch_backend._support import is_free, is_item


@dataclass
class Region:
    inputs: list[Node]
    nodes: list[Node]  # in the graph's order, with the free nodes that they need
    outputs: list[Node]


class Partition:
    """Phases alternate: eager PyTorch runs the even ones, and each odd one is a region.

    A region never returns a view. PyTorch makes those afterwards, so that results alias each other
    and the inputs just as they do in eager mode.
    """

    def __init__(self, module: GraphModule, eager: Collection[Node]) -> None:
        self._module = module
        self._eager = eager
        self._position = {node: position for position, node in enumerate(module.graph.nodes)}
        self._output = module.graph.output_node()
        self._phases = self._schedule()
        self._regions = self._make_regions()
        self.regions = list(self._regions.values())

    def join(self, compiled: Sequence[torch.nn.Module]) -> GraphModule:
        """The same graph, with a call of each of `compiled` in the place of its region."""
        graph = Graph()
        values: dict[Node, Node] = {}

        def value(node: Node) -> Node:
            if node not in values:
                values[node] = graph.node_copy(node, value)
            return values[node]

        modules = dict(zip(self._regions, compiled, strict=True))
        for phase, nodes in sorted(self._phases.items()):
            if phase % 2 == 0:
                for node in nodes:
                    value(node)
            elif region := self._regions.get(phase):
                self._module.add_module(f"graphc_{phase}", modules[phase])
                call = graph.call_module(f"graphc_{phase}", tuple(map(value, region.inputs)))
                for position, node in enumerate(region.outputs):
                    values[node] = graph.call_function(operator.getitem, (call, position))
        value(self._output)
        return GraphModule(self._module, graph)

    def _is_eager(self, node: Node) -> bool:
        producer = node.all_input_nodes[0] if is_item(node) else node
        return producer.op != "call_function" or producer in self._eager

    def _floats(self, node: Node) -> bool:
        return is_free(node) and not self._is_eager(node)

    def _schedule(self) -> dict[int, list[Node]]:
        """Each node goes as early as it can. Eager ones keep their order, as random ones must."""
        phases: dict[int, list[Node]] = defaultdict(list)
        phase_of: dict[Node, int] = {}
        latest_eager = 0
        for node in self._position:
            phase = max((phase_of[source] for source in node.all_input_nodes), default=0)
            if node in self._eager:
                phase = latest_eager = max(latest_eager, phase + phase % 2)
            elif not self._is_eager(node) and not is_free(node):
                phase |= 1
            phase_of[node] = phase
            if node is not self._output and not self._floats(node):
                phases[phase].append(node)
        return phases

    def _trace_back(self, readers: Iterable[Node]) -> tuple[set[Node], set[Node]]:
        """The free nodes that `readers` need, and the other nodes that all of those read."""
        floating: set[Node] = set()
        sources: set[Node] = set()
        pending = list(readers)
        while pending:
            for source in pending.pop().all_input_nodes:
                if not self._floats(source):
                    sources.add(source)
                elif source not in floating:
                    floating.add(source)
                    pending.append(source)
        return floating, sources

    def _make_regions(self) -> dict[int, Region]:
        def ordered(nodes: Iterable[Node]) -> list[Node]:
            return sorted(nodes, key=self._position.__getitem__)

        _, wanted = self._trace_back([self._output, *self._eager])
        regions = {}
        for phase in sorted(self._phases, reverse=True):
            own = set(self._phases[phase])
            if phase % 2 == 1 and own & wanted:
                floating, sources = self._trace_back(own)
                regions[phase] = Region(
                    ordered(sources - own), ordered(own | floating), ordered(own & wanted)
                )
                wanted |= sources - own
        return dict(sorted(regions.items()))
