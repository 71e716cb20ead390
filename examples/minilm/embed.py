"""Embed sentences with the pretrained all-MiniLM-L6-v2, compiled by graphc."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

Array = NDArray[Any]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
SENTENCES = [
    "How do I make my neural network run faster?",
    "The bakery sells out of rye bread before noon.",
    "Fusing kernels cuts the latency of deep learning inference.",
    "She walked her dog along the river.",
]


def tokenize(sentences: list[str]) -> dict[str, Array]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(
        sentences, padding=Padding(), truncation=Truncation(MAX_TOKENS)
    )
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def run_with_graphc(model: str, inputs: dict[str, Array], options: argparse.Namespace) -> Array:
    """Return the state of each token. One artifact serves every batch size and length."""

    def graphc(*arguments: str | Path) -> None:
        status = subprocess.run([options.graphc, *arguments], stdout=sys.stderr).returncode
        if status != 0:
            sys.exit(status)

    with tempfile.TemporaryDirectory() as folder:
        artifact, given, written = (Path(folder, name) for name in ("model", "in.npz", "out.npz"))
        np.savez(given, allow_pickle=False, **inputs)
        graphc("compile", model, "-o", artifact, "--precision", options.precision)
        graphc("run", artifact, "-i", given, "-o", written, "--device", options.device)
        with np.load(written) as outputs:
            return np.array(outputs["last_hidden_state"])


def pool(states: Array, mask: Array) -> Array:
    """A sentence's embedding is the mean of its tokens' states, scaled to unit length."""
    sums = (states * mask[..., np.newaxis]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def agrees_with_onnx_runtime(
    model: str, inputs: dict[str, Array], states: Array, precision: str
) -> bool:
    import onnxruntime

    expected = onnxruntime.InferenceSession(model).run(None, inputs)[0]
    mask = inputs["attention_mask"]
    error = np.abs(states - expected).max()
    cosine = (pool(states, mask) * pool(expected, mask)).sum(axis=1).min()
    print(f"\nAgainst ONNX Runtime: largest error {error:.1e}, lowest cosine {cosine:.6f}")
    return bool(error <= 1e-4 if precision == "fp32" else cosine >= 0.999)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="a query, then others")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "sim"])
    parser.add_argument("--graphc", default="graphc", help="the compiler, if it is not in PATH")
    parser.add_argument("--check", action="store_true", help="compare with ONNX Runtime")
    options = parser.parse_args()

    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    inputs = tokenize(options.sentences)
    states = run_with_graphc(model, inputs, options)
    embeddings = pool(states, inputs["attention_mask"])

    similarities = embeddings @ embeddings[0]
    for index in np.argsort(-similarities, kind="stable"):
        print(f"{similarities[index]:6.3f}  {options.sentences[index]}")
    if options.check and not agrees_with_onnx_runtime(model, inputs, states, options.precision):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
