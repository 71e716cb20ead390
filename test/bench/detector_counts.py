"""Faster R-CNN, whose sizes come from its data, so that its launches and waits could grow."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench.kernel_costs import kernel_figures
from bench.measure import Figure
from bench.subjects import exported
from support.tool import Array, Graphc

# With random weights many scores nearly tie, so rounding to fp16 changes about a quarter of the
# boxes that are kept. A wrong kernel leaves next to none.
LEAST_SHARE_FOUND = 0.6


def share_found(got: Sequence[Array], wanted: Sequence[Array]) -> float:
    """Of the wanted detections, each within a pixel, with its label and nearly its score."""
    (boxes, labels, scores), (wanted_boxes, wanted_labels, wanted_scores) = got, wanted
    near = np.abs(wanted_boxes[:, None] - boxes).max(-1) < 1
    alike = (wanted_labels[:, None] == labels) & np.isclose(wanted_scores[:, None], scores, 0.1)
    return float((near & alike).any(1).mean())


def detector_figures(artifact: Path, options: Sequence[str]) -> Iterator[Figure]:
    graphc, model = Graphc(), exported("detector.onnx")
    trace_file = graphc.compile(model.path, artifact, *options) / "trace.json"
    run = graphc.run(artifact, model.inputs, "--profile", "--trace", trace_file)
    trace = json.loads(trace_file.read_text())
    kernels = graphc.inspect(artifact, "--kernels")["kernels"]
    shutil.rmtree(artifact)
    with np.load(model.path.with_suffix(".outputs.npz")) as wanted:
        found = share_found(run.outputs, list(wanted.values()))
    assert found >= LEAST_SHARE_FOUND, f"only {found:.0%} of PyTorch's detections were found"
    yield Figure("kernel launches", run.counts["kernel_launches"])
    yield Figure("synchronizations", run.counts["synchronizations"])
    yield Figure("spills", sum(kernel["spill_bytes"] for kernel in kernels), "B")
    yield Figure("sector efficiency", float(run.counts["simulated"]["sector_efficiency"]))
    yield Figure("detections found", 100 * found, "%")
    yield from kernel_figures(run.counts["profile"], trace)
