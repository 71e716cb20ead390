"""Small models that take the schedules of sm_90a whose operands are not weights.

The tests run them on the simulator as an H100. gpu-check compiles them for sm_90a on a Hopper GPU.
"""

from collections.abc import Callable

import numpy as np

from support.cases import Call
from support.onnx_text import ints, model_from, normal, reseed
from support.schedule_cases import Case, against_runtime, spoiled, with_ties
from support.tool import Array

FP16 = ("--precision", "fp16")
LOWEST = np.finfo(np.float32).min


def attended(q: Array, k: Array, v: Array, mask: Array) -> Array:
    """Heads come before positions. The mask is added in float32, where the lowest float absorbs."""
    k, v = (np.repeat(x.astype(np.float32), q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.astype(np.float32) @ k.swapaxes(2, 3) / np.float32(8) + mask.astype(np.float32)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return np.asarray(weights / weights.sum(3, keepdims=True) @ v)


def packed_heads() -> Case:
    """Keys and values side by side, as one projection leaves them, under a causal mask."""
    nodes = """k3, v3 = Split<axis = 2, num_outputs = 2>(kv)
        k4 = Reshape(k3, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k4)
        v4 = Reshape(v3, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v4)
        products = MatMul(q, k)  scores = Mul(products, eighth)
        few = Shape<start = 2, end = 3>(q)  new = Squeeze(few)  many = Shape<start = 1, end = 2>(kv)
        all = Squeeze(many)  key = Range(zero, all, one)  old = Sub(all, new)
        query = Range(old, all, one)  at = Unsqueeze(query, second)  seen = LessOrEqual(key, at)
        logits = Where(seen, scores, never)  weights = Softmax(logits)  y = MatMul(weights, v)"""
    constants = {"heads": ints(0, 0, 2, 64), "second": ints(1), "zero": np.array(0)}
    constants |= {"one": np.array(1), "eighth": np.array(1 / 8, np.float16)}
    constants |= {"never": np.array(-np.inf, np.float16)}

    def call(batch: int, queries: int, keys: int) -> Call:
        q = with_ties(batch, 2, queries, 64).astype(np.float16)
        kv = with_ties(batch, keys, 256).astype(np.float16)
        kv[1:2, :1] = np.nan  # just past the first row's last key
        k, v = kv.reshape(batch, keys, 2, 2, 64).transpose(2, 0, 3, 1, 4)
        seen = np.arange(keys) <= np.arange(keys - queries, keys)[:, None]
        y = attended(q, k, v, np.where(seen, 0, -np.inf))
        return {"q": q, "kv": kv}, [y.astype(np.float16)]

    calls = [call(*sizes) for sizes in [(3, 45, 401), (49, 67, 131), (0, 40, 70), (1, 40, 0)]]
    shapes: dict[str, list[int | str]] = {"q": ["b", 2, "s", 64], "kv": ["b", "n", 256]}
    model = model_from(nodes, calls[0][0], constants, dynamic=shapes)
    return Case(model, calls, ["128x64, warpgroups", "64x64, warpgroups, split"], 5e-3, FP16)


def padded_prompts() -> Case:
    """Heads of 128 that share keys. A row that sees only the mask takes its tile through twice."""
    nodes = """k5 = Neg(k)  v5 = Neg(v)  turned = Transpose<perm = [0, 1, 3, 2]>(k5)
        products = MatMul(q, turned)  scores = Mul(products, eighth)  logits = Add(scores, mask)
        weights = Softmax(logits)  y = MatMul(weights, v5)"""

    def call(pads: tuple[int, int]) -> Call:
        q, k, v = (with_ties(2, heads, n, 128) for heads, n in [(3, 50), (1, 330), (1, 330)])
        key = np.arange(330)
        seen = (key >= ints(*pads).reshape(2, 1, 1, 1)) & (key <= np.arange(200, 250)[:, None])
        mask = np.where(seen, np.float32(0), LOWEST)
        inputs = {"q": spoiled(q / 2, 0, 1, 5, 7), "k": k, "v": v, "mask": mask}
        return inputs, [attended(inputs["q"], -k, -v, mask)]

    calls = [call((0, 130)), call((210, 64))]
    model = model_from(nodes, calls[0][0], {"eighth": np.array(1 / 8, np.float32)})
    return Case(model, calls, ["64x64, warpgroups"], 2e-2, ["--precision", "bf16"])


def keys_across_lines() -> Case:
    """The second row's keys start inside a line of the copy engine's, so threads must copy them."""
    nodes = """rows = Slice(flat, start, end, along)  k = Reshape(rows, lines)
        turned = Transpose<perm = [0, 1, 3, 2]>(k)  products = MatMul(q, turned)
        scores = Mul(products, eighth)  weights = Softmax(scores)  y = MatMul(weights, k)"""
    constants = {"start": ints(0), "end": ints(128 * 64), "along": ints(1)}
    constants |= {"lines": ints(2, 1, 128, 64), "eighth": np.array(1 / 8, np.float16)}
    q, flat = (with_ties(*shape).astype(np.float16) for shape in [(2, 1, 40, 64), (2, 8200)])
    k = flat[:, :8192].reshape(2, 1, 128, 64)
    inputs = {"q": q, "flat": flat}
    calls = [(inputs, [attended(q, k, k, np.zeros(())).astype(np.float16)])]
    return Case(model_from(nodes, inputs, constants), calls, ["warpgroups"], 5e-3, FP16)


def two_activations() -> Case:
    """The left one is rounded on its way, and the right one lies along its columns."""
    runs = [
        {"a": normal(rows, 264), "b": normal(264, 1032, dtype=np.float16)} for rows in (1100, 0)
    ]
    spoiled(runs[0]["a"], 1099, 263)
    spoiled(runs[0]["b"], 0, 1031)
    shapes: dict[str, list[int | str]] = {"a": ["rows", 264]}
    parts = against_runtime("wide = Cast<to = 1>(b)  y = MatMul(a, wide)", runs, dynamic=shapes)
    return Case(*parts, ["warpgroup"], 3e-3, FP16)


CASES: dict[str, Callable[[], Case]] = {
    each.__name__: each
    for each in (packed_heads, padded_prompts, keys_across_lines, two_activations)
}


def make(name: str) -> Case:
    reseed()
    return CASES[name]()
