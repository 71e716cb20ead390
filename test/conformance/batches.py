"""Compiles many backend tests as one model, since a compile costs more than their few kernels.

The graphs lie side by side and share no value. Their inputs stay inputs, so nothing is folded that
would not be folded alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import onnx
from onnx import helper

from conformance.backend_suite import BackendTest
from support.cases import target_options
from support.closeness import assert_each_close
from support.tool import Graphc

BATCH_SIZE = 64


def batches(tests: Iterable[BackendTest]) -> Iterator[list[BackendTest]]:
    """A model has one version of each domain, and its IR version says what an initializer means."""
    alike = defaultdict(list)
    for test in tests:
        opsets = frozenset((entry.domain, entry.version) for entry in test.model.opset_import)
        alike[opsets, test.model.ir_version >= 4, len(test.calls)].append(test)
    for group in alike.values():
        yield from (group[at : at + BATCH_SIZE] for at in range(0, len(group), BATCH_SIZE))


def add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """Unlike onnx.compose, this also keeps named dimensions apart."""
    for info in (*graph.input, *graph.output, *graph.value_info):
        info.name = prefix + info.name
        for dimension in info.type.tensor_type.shape.dim:
            if dimension.dim_param:
                dimension.dim_param = prefix + dimension.dim_param
    for tensor in graph.initializer:
        tensor.name = prefix + tensor.name
    for node in graph.node:
        node.name = node.name and prefix + node.name
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix)


def side_by_side(batch: Sequence[BackendTest]) -> onnx.ModelProto:
    whole = onnx.GraphProto()
    for index, test in enumerate(batch):
        part = onnx.GraphProto()
        part.CopyFrom(test.model.graph)
        add_prefix(part, f"t{index}_")
        whole.MergeFrom(part)
    version = max(test.model.ir_version for test in batch)
    return helper.make_model(whole, ir_version=version, opset_imports=batch[0].model.opset_import)


def mismatches(
    graphc: Graphc, batch: Sequence[BackendTest], folder: Path, target: str
) -> dict[str, str]:
    onnx.save(side_by_side(batch), folder / "batch.onnx")
    options = target_options(graphc, target, assembles=False)
    artifact = graphc.compile(folder / "batch.onnx", folder / "artifact", *options)
    found = {}
    for calls in zip(*(test.calls for test in batch), strict=True):
        inputs = {
            f"t{index}_{name}": array
            for index, (given, _) in enumerate(calls)
            for name, array in given.items()
        }
        results = iter(graphc.run(artifact, inputs).outputs)
        for test, (_, expected) in zip(batch, calls, strict=True):
            own = [next(results) for _ in expected]
            try:
                assert_each_close(own, expected, *test.each)
            except AssertionError as error:
                found[test.name] = f"WRONG: {error}"
    return found


def compiled_failures(
    graphc: Graphc, batch: Sequence[BackendTest], folder: Path, target: str
) -> dict[str, str]:
    """The message of each failing test, by name. A batch that fails whole is halved."""
    try:
        return mismatches(graphc, batch, folder, target)
    except AssertionError as error:
        if len(batch) == 1:
            return {batch[0].name: str(error)}
        middle = len(batch) // 2
        front, back = (
            compiled_failures(graphc, half, folder, target)
            for half in (batch[:middle], batch[middle:])
        )
        return front | back or {f"{batch[0].name} to {batch[-1].name}, together": str(error)}
