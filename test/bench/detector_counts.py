"""Faster R-CNN, whose sizes come from its data, so that its launches and waits could grow.

With random weights it magnifies fp16's rounding to several percent of a score, which changes the
boxes that are kept. So its choices are judged by ONNX Runtime's for the same numbers, and those
numbers by what the same rounding does to ONNX Runtime's.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.kernel_costs import kernel_figures
from bench.measure import Figure
from bench.subjects import exported
from differential.graph import names_read
from support.closeness import worst_error
from support.tool import Array, Graphc, Inputs, assert_close, reference_outputs

# Their results jump. torchvision puts its suppression inside a branch.
CHOICES = {"TopK", "NonMaxSuppression", "Greater", "GreaterOrEqual", "Floor", "If"}
# Of graphc's error over that of ONNX Runtime with rounded operands. Both are draws of one noise.
MOST_ERROR_RATIO = 2


def share_found(got: Sequence[Array], wanted: Sequence[Array]) -> float:
    """Of the wanted detections, each within a pixel, with its label and nearly its score."""
    (boxes, labels, scores), (wanted_boxes, wanted_labels, wanted_scores) = got, wanted
    near = np.abs(wanted_boxes[:, None] - boxes).max(-1) < 1
    alike = (wanted_labels[:, None] == labels) & np.isclose(wanted_scores[:, None], scores, 0.1)
    return float((near & alike).any(1).mean())


def with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return copy


def grounds_of_choices(model: onnx.ModelProto, inputs: Inputs) -> list[str]:
    """The names of the computed floats that choices read."""
    nodes = model.graph.node
    computed = {name for node in nodes if node.op_type != "Constant" for name in node.output}
    read = names_read([node for node in nodes if node.op_type in CHOICES])
    names = [name for name in read if name in computed]
    arrays = reference_outputs(with_outputs(model, names), inputs)[-len(names) :]
    return [name for name, array in zip(names, arrays, strict=True) if array.dtype.kind == "f"]


def replayed(model: onnx.ModelProto, inputs: Inputs, grounds: Mapping[str, Array]) -> list[Array]:
    """ONNX Runtime's outputs if it goes on from `grounds`, and then what it had in their place."""
    replay = with_outputs(model, [f"{name}/own" for name in grounds])
    for node in replay.graph.node:
        node.output[:] = [f"{name}/own" if name in grounds else name for name in node.output]
    for name, array in grounds.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        replay.graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
    return reference_outputs(replay, {**inputs, **grounds})


def with_rounded_operands(model: onnx.ModelProto) -> onnx.ModelProto:
    """Its products read what fp16 holds of their operands."""
    rounded = with_outputs(model, [])
    del rounded.graph.node[:]
    for node in model.graph.node:
        names = list(node.input)
        for at in (0, 1) if node.op_type in ("Conv", "Gemm") else ():
            for dtype in (TensorProto.FLOAT16, TensorProto.FLOAT):
                given, names[at] = names[at], f"{node.output[0]}/{at}/{dtype}"
                rounded.graph.node.append(helper.make_node("Cast", [given], [names[at]], to=dtype))
        rounded.graph.node.append(node)
        rounded.graph.node[-1].input[:] = names
    return rounded


@dataclass(frozen=True)
class Judged:
    outputs: Sequence[Array]
    errors: dict[str, float]  # of each ground, given the choices before it


def judge(
    model: onnx.ModelProto, inputs: Inputs, names: Sequence[str], results: Sequence[Array]
) -> Judged:
    """`results` are the outputs and then the grounds. Every choice must be right for those."""
    count = len(model.graph.output)
    expected = replayed(model, inputs, dict(zip(names, results[count:], strict=True)))
    assert_close(results[:count], expected[:count], 1e-6)
    errors = map(worst_error, results[count:], expected[count:])
    return Judged(results[:count], dict(zip(names, errors, strict=True)))


def assert_as_exact(own: Judged, peer: Judged) -> None:
    for name, error in own.errors.items():
        allowed = MOST_ERROR_RATIO * peer.errors[name] + 1e-6
        assert error <= allowed, f"{name} has error {error:.1e}; rounding explains {allowed:.1e}"


def detector_figures(folder: Path, options: Sequence[str]) -> Iterator[Figure]:
    graphc, subject, artifact = Graphc(), exported("detector.onnx"), folder / "artifact"
    trace_file = graphc.compile(subject.path, artifact, *options) / "trace.json"
    run = graphc.run(artifact, subject.inputs, "--profile", "--trace", trace_file)
    trace = json.loads(trace_file.read_text())
    kernels = graphc.inspect(artifact, "--kernels")["kernels"]
    shutil.rmtree(artifact)

    model, inputs = onnx.load(subject.path), subject.inputs
    names = grounds_of_choices(model, inputs)
    exposed = with_outputs(model, names)
    onnx.save(exposed, folder / "exposed.onnx")
    graphc.compile(folder / "exposed.onnx", artifact, *options)
    own = judge(model, inputs, names, graphc.run(artifact, inputs).outputs)
    peer = judge(model, inputs, names, reference_outputs(with_rounded_operands(exposed), inputs))
    assert_as_exact(own, peer)
    assert_close(run.outputs, own.outputs, 1e-6)  # the further outputs have changed nothing
    with np.load(subject.path.with_suffix(".outputs.npz")) as file:
        wanted = list(file.values())

    yield Figure("kernel launches", run.counts["kernel_launches"])
    yield Figure("synchronizations", run.counts["synchronizations"])
    yield Figure("spills", sum(kernel["spill_bytes"] for kernel in kernels), "B")
    yield Figure("sector efficiency", float(run.counts["simulated"]["sector_efficiency"]))
    for name, measure in (
        ("worst error before a choice", lambda each: max(each.errors.values())),
        ("PyTorch's detections found", lambda each: share_found(each.outputs, wanted)),
    ):
        remark = f"{measure(peer):.1%} for ONNX Runtime with operands rounded to fp16"
        yield Figure(name, 100 * measure(own), "%", remark)
    yield from kernel_figures(run.counts["profile"], trace)
