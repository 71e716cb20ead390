"""Small models for the tests of serving, each with its answers in NumPy."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from support.onnx_text import ints, model_from
from support.tool import Array, Graphc

# The table has 8 MiB, so that a copy too many shows in the server's memory.
VOCABULARY, WIDTH = 65536, 32
TABLE_BYTES = 4 * VOCABULARY * WIDTH
MOST_ROWS = 16


@functools.cache
def weights(seed: int) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    table = random.standard_normal((VOCABULARY, WIDTH), np.float32)
    return {"table": table, "mix": random.standard_normal((WIDTH, WIDTH), np.float32) / 8}


def tokens(seed: int, rows: int, length: int) -> Array:
    return np.random.default_rng(seed).integers(0, VOCABULARY, (rows, length))


def encode(ids: Array, seed: int = 0) -> dict[str, Array]:
    hidden = np.tanh(weights(seed)["table"][ids] @ weights(seed)["mix"])
    return {"hidden": hidden, "score": hidden.sum(axis=(1, 2))}


def encoder(seed: int) -> onnx.ModelProto:
    nodes = """rows = Gather (table, ids)  mixed = MatMul (rows, mix)  hidden = Tanh (mixed)
               score = ReduceSum <keepdims = 0> (hidden, axes)"""
    stored = weights(seed) | {"axes": ints(1, 2)}
    shapes = {"ids": ["batch", "length"]}
    return model_from(nodes, {"ids": ints(0)}, stored, "hidden, score", dynamic=shapes)


def pool(hidden: Array) -> Array:
    return np.asarray(hidden.max(axis=1))


def pooler() -> onnx.ModelProto:
    nodes = "pooled = ReduceMax <keepdims = 0> (hidden, axis)"
    shapes: dict[str, list[int | str]] = {"hidden": ["batch", "length", WIDTH]}
    inputs = {"hidden": np.zeros(1, np.float32)}
    return model_from(nodes, inputs, {"axis": ints(1)}, "pooled", dynamic=shapes)


class Conversation:
    """The answers of `recaller`, which has a cache and a recurrent state."""

    def __init__(self) -> None:
        self._past = np.zeros((1, 0, WIDTH), np.float32)
        self._mood = np.zeros((1, WIDTH), np.float32)

    def step(self, ids: Array) -> Array:
        self._past = np.concatenate([self._past, weights(0)["table"][ids]], axis=1)
        recalled = self._past.mean(axis=1)
        self._mood = np.tanh(self._mood + recalled)
        return np.asarray(self._mood + recalled)


def recaller() -> onnx.ModelProto:
    nodes = """rows = Gather (table, ids)  present = Concat <axis = 1> (past, rows)
               recalled = ReduceMean <keepdims = 0> (present, axis)
               sum = Add (mood, recalled)  next_mood = Tanh (sum)  y = Add (next_mood, recalled)"""
    inputs = {"ids": ints(0), "past": np.zeros(1, np.float32), "mood": np.zeros(1, np.float32)}
    shapes: dict[str, list[int | str]] = {
        "ids": ["batch", "length"],
        "past": ["batch", "before", WIDTH],
        "mood": ["batch", WIDTH],
    }
    stored = {"table": weights(0)["table"], "axis": ints(1)}
    return model_from(nodes, inputs, stored, "y, present, next_mood", dynamic=shapes)


def oddity() -> onnx.ModelProto:
    """Scalars, a default, unusual types, and an output whose size only the run tells."""
    nodes = """scaled = Mul (x, gain)  y = Add (scaled, shift)
               places = NonZero (flags)  count = Size (places)"""
    half = np.zeros((), np.float16)
    inputs = {"x": half, "gain": half, "shift": np.zeros(1, np.float16), "flags": np.zeros(1, bool)}
    default = {"shift": np.array([100], np.float16)}
    shapes = {"x": ["n"], "flags": ["m"]}
    return model_from(nodes, inputs, default, "y, places, count", dynamic=shapes)


TYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
]


def reverser() -> onnx.ModelProto:
    nodes = " ".join(f"y_{name} = Gather (x_{name}, order)" for name in TYPES)
    inputs = {f"x_{name}": np.zeros(3, name) for name in TYPES}
    outputs = ", ".join(f"y_{name}" for name in TYPES)
    return model_from(nodes, inputs, {"order": ints(2, 1, 0)}, outputs)


MODELS: dict[str, tuple[Callable[[], onnx.ModelProto], list[str]]] = {
    "encoder": (lambda: encoder(0), ["--dim", f"batch=1..{MOST_ROWS}"]),
    "retrained": (lambda: encoder(1), ["--dim", f"batch=1..{MOST_ROWS}"]),
    "pooler": (pooler, []),
    "recaller": (recaller, ["--carry", "present=past", "--carry", "next_mood=mood"]),
    "oddity": (oddity, []),
    "reverser": (reverser, []),
}


def compiled(name: str, target: str, folder: Path) -> Path:
    artifact = folder / f"{name}-{target}"
    if not artifact.exists():
        make, options = MODELS[name]
        onnx.save(make(), folder / "model.onnx")
        architecture = ["--arch", "sm_80"] if target == "cuda" else []
        Graphc().compile(
            folder / "model.onnx", artifact, "--target", target, *options, *architecture
        )
    return artifact
