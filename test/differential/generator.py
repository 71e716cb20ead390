"""Turns a seed into a valid ONNX model, its inputs and the options to compile it with."""

import platform
import random
from collections.abc import Callable
from contextlib import suppress

from differential import extremes, layers, operators, quantized, structure
from differential.case import Case
from differential.graph import Graph, Value
from differential.oracle import FULL, REDUCED, Rejected

Steps = dict[Callable[[Graph], Value], float]  # with their weights in the draw

OPERATORS: Steps = {
    operators.unary: 4,
    operators.binary: 6,
    operators.repair: 0.5,
    operators.integer_arithmetic: 1,
    operators.reduce: 4,
    operators.along_axis: 2,
    operators.transpose: 3,
    operators.reshape: 3,
    operators.take_part: 3,
    operators.concat: 2,
    operators.pad: 1,
    operators.pad_and_crop: 1.5,
    operators.shifted_windows: 0.7,
    operators.enlarge: 1,
    operators.triangle: 0.5,
    operators.gather: 1,
    operators.scatter: 1,
    operators.compress: 0.5,
}
# A lower precision rounds too much for these to have one right answer.
DISCONTINUOUS: Steps = {operators.select: 2, operators.round_off: 0.5, operators.rank_elements: 1}
MATRICES: Steps = {
    layers.projection: 4,
    layers.joined_projection: 2,
    layers.product: 3,
    layers.embedding: 0.5,
    quantized.weights_in_blocks: 1,
    quantized.four_bit_weights: 1,
    layers.norm: 1,
    layers.mlp: 3,
    layers.attention: 4,
    layers.attention_chain: 1,
}
IMAGES: Steps = {
    layers.convolution: 7,
    layers.wide_convolution: 2,
    layers.joined_projection: 1,
    layers.bottleneck: 2,
    layers.pooling: 2,
    layers.upsampling: 1,
    layers.image_norm: 1,
}
STRUCTURES: Steps = {
    structure.repeat: 2,
    structure.call_function: 1,
    structure.branch: 1,
    structure.loop: 1,
    structure.scan: 0.5,
}
EXTREMES: Steps = {
    extremes.masked_softmax: 3,
    extremes.distance_from_extreme: 2,
    extremes.several_readers: 2,
    extremes.saturation: 2,
    extremes.long_row: 2,
}
# Their products read values that float16 cannot hold.
WIDE_RANGE: Steps = {extremes.missing_pixels: 2, extremes.change_of_units: 2}
# They round to levels, which is as discontinuous.
QUANTIZED: Steps = {
    quantized.paired_matmuls: 3,
    quantized.paired_convolutions: 4,
    quantized.integer_product: 3,
}
# Their results have no more than float16's accuracy.
HALVES: Steps = {extremes.half_statistics: 2}
EVERYWHERE = (OPERATORS, MATRICES, IMAGES, STRUCTURES, EXTREMES)
FULL_ONLY = (DISCONTINUOUS, WIDE_RANGE, QUANTIZED)
REDUCED_ONLY = (HALVES,)

MOST_STEPS = 9
OPTIONAL_PASSES = ["sizes", "simplify", "cse", "layout", "fold", "norms", "scales", "gates"]
OPTIONAL_PASSES += ["siblings", "winograd", "pack", "fuse", "attention", "reuse"]
OPTIONAL_PASSES += ["levels", "ranges", "encode", "depthwise", "experts", "pairs", "prologues"]
OPTIONAL_PASSES += ["lines", "chains"]
# Each has its own vector width.
CPUS = ("portable", "avx2" if platform.machine() == "x86_64" else "native")


def draw_steps(draw: random.Random, precision: str) -> Steps:
    """Each graph favours some families, since an even mix seldom builds one kind deep."""
    steps: Steps = {}
    for family in EVERYWHERE + (FULL_ONLY if precision == "fp32" else REDUCED_ONLY):
        emphasis = draw.choice((0.05, 0.3, 1, 2))
        steps |= {step: weight * emphasis for step, weight in family.items()}
    return steps


def generate(seed: int, most_steps: int = MOST_STEPS) -> Case:
    draw = random.Random(f"options {seed}")
    precision = draw.choices(("fp32", "fp16", "tf32"), (8, 1.5, 0.5))[0]
    accuracy = FULL if precision == "fp32" else REDUCED
    g = Graph(seed, draw.choice((1, 3, 3)), accuracy, non_finite=draw.random() < 0.2)
    steps = draw_steps(draw, precision)
    results: list[Value] = []
    wanted = draw.randint(2, most_steps)
    while len(results) < wanted and len(g.nodes) < 60:
        (step,) = draw.choices(list(steps), list(steps.values()))
        with suppress(Rejected), g.attempt():
            result = step(g)
            g.offer(result)
            results.append(result)

    options = [] if precision == "fp32" else [("--precision", precision)]
    if draw.random() < 0.15:
        kinds = [node.op_type for node in g.nodes if not node.domain]
        options += [("--host-ops", kind) for kind in draw.sample(kinds, min(2, len(kinds)))]
    if draw.random() < 0.2:
        options.append(("--disable", draw.choice(OPTIONAL_PASSES)))
    if draw.random() < 0.3:
        options.append(("--cpu", draw.choice(CPUS)))
    exposed = [result.name for result in results if draw.random() < 0.25]
    exposed += [node.output[0] for node in g.nodes if draw.random() < 0.02]
    return Case(
        g.nodes, g.functions, g.values, exposed, range(g.calls), options, accuracy.tolerance
    )
