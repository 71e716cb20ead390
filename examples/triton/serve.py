"""Serve the pretrained all-MiniLM-L6-v2 on Triton Inference Server, and query it."""

import argparse
import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
SENTENCES = [
    "How do I make my neural network run faster?",
    "The bakery sells out of rye bread before noon.",
    "Fusing kernels cuts the latency of deep learning inference.",
    "She walked her dog along the river.",
]


def in_package(package: str, path: str) -> Path | None:
    spec = find_spec(package)
    found = Path(spec.origin).parent / path if spec and spec.origin else None
    return found if found and found.exists() else None


def find_server() -> Path | str:
    found = shutil.which("tritonserver") or in_package("pytriton", "tritonserver/bin/tritonserver")
    return found or sys.exit("there is no tritonserver: pip install --no-deps nvidia-pytriton")


def find_backends(graphc: str) -> Path:
    beside = Path(graphc).resolve().parents[1] / "lib/triton"
    found = beside if beside.exists() else in_package("graphc", "lib/triton")
    return found or sys.exit(f"there is no {beside}: build or install graphc's backend")


@contextlib.contextmanager
def serving(repository: Path, graphc: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    command = [
        str(find_server()),
        f"--model-repository={repository}",
        f"--backend-directory={find_backends(graphc)}",
        *("--http-address=127.0.0.1", f"--http-port={port}"),
        *("--allow-grpc=false", "--allow-metrics=false", "--log-info=false"),
    ]
    with subprocess.Popen(command, stdout=sys.stderr) as server:
        try:
            yield server
        finally:
            server.terminate()


def wait_until_ready(server: subprocess.Popen[bytes], client: Any) -> None:
    while server.poll() is None:
        with contextlib.suppress(OSError):
            if client.is_model_ready("minilm"):
                return
        time.sleep(0.1)
    sys.exit("the server did not start")


def embed(client: Any, sentences: list[str]) -> NDArray[Any]:
    """Each sentence is a request. They have one length, so the server can make one run of them."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(
        sentences, padding=Padding(), truncation=Truncation(MAX_TOKENS)
    )
    pending = []
    for each in encodings:
        rows = {
            "input_ids": each.ids,
            "attention_mask": each.attention_mask,
            "token_type_ids": each.type_ids,
        }
        inputs = [
            triton.InferInput(name, [1, len(row)], "INT64").set_data_from_numpy(np.array([row]))
            for name, row in rows.items()
        ]
        pending.append(client.async_infer("minilm", inputs))
    states = np.concatenate([one.get_result().as_numpy("last_hidden_state") for one in pending])
    mask = np.array([each.attention_mask for each in encodings])
    sums = (states * mask[..., np.newaxis]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="a query, then others")
    parser.add_argument("--target", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--port", type=int, default=8000, help="for HTTP, on 127.0.0.1")
    parser.add_argument("--stay", action="store_true", help="go on serving until interrupted")
    parser.add_argument("--graphc", default="graphc", help="the compiler, if it is not in PATH")
    options = parser.parse_args()
    graphc = shutil.which(options.graphc) or sys.exit(f"there is no {options.graphc}; see --graphc")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        model = Path(folder, "minilm")
        model.mkdir()
        shutil.copy(Path(__file__).with_name("config.pbtxt"), model)
        source = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        command = [graphc, "compile", source, "-o", str(model / "1"), "--target", options.target]
        if status := subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit(status)

        with serving(Path(folder), graphc, options.port) as server:
            client = triton.InferenceServerClient(f"127.0.0.1:{options.port}", concurrency=16)
            wait_until_ready(server, client)
            embeddings = embed(client, options.sentences)
            similarities = embeddings @ embeddings[0]
            for index in np.argsort(-similarities, kind="stable"):
                print(f"{similarities[index]:6.3f}  {options.sentences[index]}")
            counts = client.get_inference_statistics("minilm")["model_stats"][0]
            print(f"\nRequests: {counts['inference_count']}. Runs: {counts['execution_count']}.")
            client.close()
            if options.stay:
                print(f"Serving http://127.0.0.1:{options.port}/v2/models/minilm", flush=True)
                server.wait()


if __name__ == "__main__":
    main()
