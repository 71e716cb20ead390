"""Small decoders with caches, and ONNX Runtime running them with the caches passed by hand."""

from collections.abc import Callable, Mapping

import numpy as np
import onnx

from support.onnx_text import ints, model_from
from support.tool import Array, Inputs, reference_outputs

VOCABULARY, HEADS, KEY_HEADS, HEAD = 40, 4, 2, 16
WIDTH, LAYERS, LONGEST = HEADS * HEAD, 2, 512

# Each takes x{0} and gives attended{0}, present{0}_key and present{0}_value.
CONCAT = """
    q{0} = Transpose <perm = [0, 2, 1, 3]> (rq{0})
    k{0} = Transpose <perm = [0, 2, 1, 3]> (rk{0})
    v{0} = Transpose <perm = [0, 2, 1, 3]> (rv{0})
    present{0}_key = Concat <axis = 2> (past{0}_key, k{0})
    present{0}_value = Concat <axis = 2> (past{0}_value, v{0})
    turned{0} = Transpose <perm = [0, 1, 3, 2]> (present{0}_key)
    scores{0} = MatMul (q{0}, turned{0})
    masked{0} = Where (seen, scores{0}, hidden)
    shares{0} = Softmax (masked{0})
    mixed{0} = MatMul (shares{0}, present{0}_value)
    merged{0} = Transpose <perm = [0, 2, 1, 3]> (mixed{0})
    attended{0} = Reshape (merged{0}, flat)
"""
CONCAT_HEADS = """
    rq{0} = Reshape (pq{0}, split)  rk{0} = Reshape (pk{0}, split)  rv{0} = Reshape (pv{0}, split)
"""
CONCAT_MASK = """
    shape = Shape (mask)  total = Gather (shape, one)
    new_shape = Shape (tokens)  new = Gather (new_shape, one)  first = Sub (total, new)
    keys = Range (zero, total, one)  queries = Range (first, total, one)
    column = Unsqueeze (queries, second)  causal = LessOrEqual (keys, column)
    real = Cast <to = 9> (mask)  spread = Unsqueeze (real, middle)  seen = And (causal, spread)
"""
GROUPED = """
    attended{0}, present{0}_key, present{0}_value = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
        (pq{0}, pk{0}, pv{0}, past{0}_key, past{0}_value, last, total, cosines, sines)
"""
GROUPED_MASK = """
    count = ReduceSum <keepdims = 0> (mask, second)  index = Sub (count, one)
    last = Cast <to = 6> (index)
    shape = Shape (mask)  length = Gather (shape, one)  total = Cast <to = 6> (length)
"""


def decoder(grouped: bool, layers: int = LAYERS) -> onnx.ModelProto:
    """Its caches are made by GroupQueryAttention, or else by Concat."""
    random = np.random.default_rng(0)

    def weight(rows: int, columns: int) -> Array:
        return np.asarray(random.standard_normal((rows, columns)) / rows**0.5, np.float32)

    key_heads = KEY_HEADS if grouped else HEADS
    angles = np.outer(np.arange(LONGEST), 0.5 ** np.arange(HEAD // 2)).astype(np.float32)
    weights = {"table": 6 * weight(VOCABULARY, WIDTH), "head": weight(WIDTH, VOCABULARY)}
    weights |= {"one": np.array(1), "second": ints(1)}
    if grouped:
        weights |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
    else:
        weights |= {"zero": np.array(0), "middle": ints(1, 2), "hidden": np.array(-1e9, np.float32)}
        weights |= {"split": ints(0, 0, HEADS, HEAD), "flat": ints(0, 0, WIDTH)}
    nodes = "x0 = Gather (table, tokens)" + (GROUPED_MASK if grouped else CONCAT_MASK)
    inputs = {"tokens": ints(0), "mask": ints(0)}
    shapes: dict[str, list[int | str]] = {"tokens": ["batch", "new"], "mask": ["batch", "total"]}
    outputs = ["logits"]
    for layer in range(layers):
        for part, heads in (("q", HEADS), ("k", key_heads), ("v", key_heads)):
            weights[f"w{part}{layer}"] = weight(WIDTH, heads * HEAD) / (2 if part == "q" else 1)
            nodes += f" p{part}{layer} = MatMul (x{layer}, w{part}{layer})"
        nodes += (GROUPED if grouped else CONCAT_HEADS + CONCAT).format(layer)
        nodes += f"x{layer + 1} = Add (x{layer}, attended{layer})"
        for part in ("key", "value"):
            inputs[f"past{layer}_{part}"] = np.zeros(1, np.float32)
            shapes[f"past{layer}_{part}"] = ["batch", key_heads, "past", HEAD]
            outputs.append(f"present{layer}_{part}")
    nodes += f" logits = MatMul (x{layers}, head)"
    return model_from(nodes, inputs, weights, ", ".join(outputs), dynamic=shapes)


def empty_caches(model: onnx.ModelProto, batch: int) -> dict[str, Array]:
    caches = [each for each in model.graph.input if each.name.startswith("past")]
    heads = caches[0].type.tensor_type.shape.dim[1].dim_value
    return {each.name: np.zeros((batch, heads, 0, HEAD), np.float32) for each in caches}


Reference = Callable[[onnx.ModelProto, Inputs], list[Array]]


class ByHand:
    """Feeds each output `presentX` back as the input `pastX`."""

    def __init__(
        self,
        model: onnx.ModelProto,
        states: Mapping[str, Array],
        reference: Reference = reference_outputs,
    ) -> None:
        self.model, self.states, self._reference = model, dict(states), reference

    def run(self, inputs: Inputs) -> list[Array]:
        names = [output.name for output in self.model.graph.output]
        values = self._reference(self.model, {**inputs, **self.states})
        results = dict(zip(names, values, strict=True))
        self.states = {name: results.pop(name.replace("past", "present")) for name in self.states}
        return list(results.values())
