"""What GroupQueryAttention has gained since the installed ONNX Runtime, checked against NumPy."""

import numpy as np
import pytest

from support.onnx_text import ints, normal

INPUTS = "q k v pk pv last total cos sin at bias sink ks vs qn kn counts"
DYNAMIC = {"q": ["b", "s", 32], "k": ["b", "n", 16], "v": ["b", "n", 16]}
DYNAMIC |= {"pk": ["b", 1, "p", 16], "pv": ["b", 1, "p", 16], "last": ["b"], "counts": ["b"]}
DYNAMIC |= {"bias": [1, 2, "s", "t"]}


def node(attributes, inputs):
    """Lists every input, with an empty name for those that are not given."""
    names = ", ".join(name if name in inputs else '""' for name in INPUTS.split())
    return (
        "y, nk, nv = com.microsoft.GroupQueryAttention"
        f" <num_heads = 2, kv_num_heads = 1{attributes}> ({names})"
    )


def step(queries, keys, capacity, lengths, **more):
    batch = len(lengths)
    inputs = {"q": normal(batch, queries, 32)} | {name: normal(batch, keys, 16) for name in "kv"}
    inputs |= {name: normal(batch, 1, capacity, 16) for name in ("pk", "pv")}
    inputs["last"] = ints(*lengths, dtype=np.int32) - 1
    return inputs | {"total": np.array(max(lengths), np.int32)} | more


def expected(inputs, causal=True, window=None, slides=False):
    """Rebuilds each row's whole history, with zeros for what a sliding cache has dropped."""
    (batch, queries, _), total = inputs["q"].shape, int(inputs["total"])
    capacity = inputs["pk"].shape[2]

    def first_kept(tokens):
        group = capacity - window + 1 if slides else 1
        return slides * group * -(-max(tokens - capacity, 0) // group)

    def normalized(x, weight):
        if weight not in inputs:
            return x
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * inputs[weight]

    y = np.zeros((batch, queries, 2, 16), np.float32)
    present = np.zeros((2, batch, 1, capacity if slides else max(capacity, total), 16), np.float32)
    for row, length in enumerate(inputs["last"] + 1):
        added = inputs["counts"][row] if "counts" in inputs else inputs["k"].shape[1]
        is_prompt = total == queries and "counts" not in inputs
        cached = 0 if is_prompt and added else length - added
        first = 0 if is_prompt else cached if added or "counts" in inputs else length - queries
        fresh = normalized(inputs["k"], "kn"), inputs["v"]
        history = np.zeros((2, cached + added, 16), np.float32)
        for which, past in enumerate(("pk", "pv")):
            dropped = first_kept(cached)
            history[which, dropped:cached] = inputs[past][row, 0, : cached - dropped]
            history[which, cached:] = fresh[which][row, :added]
        kept = history[:, first_kept(length) :]
        present[:, row, 0, : kept.shape[1]] = kept
        for query, position in enumerate(range(first, first + queries)):
            start = max(position - window + 1, 0) if window else 0
            seen = slice(start, min(position + 1, length) if causal else length)
            keys, values = history[:, seen]
            scores = normalized(inputs["q"][row, query].reshape(2, 16), "qn") @ keys.T / 4
            weights = np.exp(
                scores + (inputs["bias"][0, :, query, seen] if "bias" in inputs else 0)
            )
            y[row, query] = weights / weights.sum(-1, keepdims=True) @ values
    return [y.reshape(batch, queries, 32), *present]


@pytest.fixture
def matches_numpy(gives_for_each):
    def check(attributes, steps, dynamic=DYNAMIC, **meaning):
        calls = [(inputs, expected(inputs, **meaning)) for inputs in steps]
        gives_for_each(node(attributes, steps[0]), calls, "y, nk, nv", dynamic=dynamic)

    return check


def test_without_the_causal_mask(matches_numpy):
    matches_numpy(", causal = 0", [step(4, 4, 0, [4, 2]), step(2, 2, 3, [5])], causal=False)


@pytest.mark.parametrize("causal", [0, 1])
def test_layer_that_shares_a_cache(matches_numpy, causal):
    steps = [step(1, 0, 7, [7, 3]), step(4, 0, 4, [4, 2]), step(2, 0, 6, [5]), step(2, 2, 3, [5])]
    matches_numpy(f", causal = {causal}", steps, causal=causal)
    matches_numpy(f", causal = {causal}", steps[:1], dynamic=None, causal=causal)


def test_padded_chunks(matches_numpy):
    steps = [
        step(3, 3, 8, [5, 2, 4], counts=ints(2, 2, 0, dtype=np.int32)),
        step(3, 3, 8, [3], counts=ints(1, dtype=np.int32)),
    ]
    matches_numpy("", steps)


def test_sliding_cache(matches_numpy):
    shapes = [(7, 4, [7]), (1, 4, [9, 2, 5]), (5, 3, [11]), (2, 6, [12])]
    steps = [
        step(tokens, tokens, capacity, lengths, bias=normal(1, 2, tokens, max(lengths)))
        for tokens, capacity, lengths in shapes
    ]
    attributes = ", sliding_window_cache = 1, local_window_size = 3"
    matches_numpy(attributes, steps, window=3, slides=True)


@pytest.mark.parametrize(
    "epsilons", ["qk_norm_epsilon = 0.5", "q_norm_epsilon = 0.5, k_norm_epsilon = 0.5"]
)
def test_normalized_queries_and_keys(matches_numpy, epsilons):
    matches_numpy(f", {epsilons}", [step(2, 2, 3, [5], qn=normal(16), kn=normal(16))])
