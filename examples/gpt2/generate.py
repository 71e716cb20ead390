"""Continue a text with the pretrained GPT-2, whose key-value cache stays on the device."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import numpy as np
import torch
import transformers
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import graphc

MODEL = "openai-community/gpt2"


def export(network: Any, capacity: int) -> torch.export.ExportedProgram:
    """The cache becomes buffers that the program writes to, which graphc keeps as states."""
    network.generation_config.update(use_cache=True, cache_implementation="static")
    decoder = TorchExportableModuleWithStaticCache(network, batch_size=1, max_cache_len=capacity)
    network.generation_config.cache_implementation = None
    # One artifact takes the whole prompt, and then one token at a time.
    length = torch.export.Dim("length", max=capacity - 1)
    return torch.export.export(
        decoder,
        (),
        {"input_ids": torch.zeros(1, 2, dtype=torch.int64), "cache_position": torch.arange(2)},
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
    )


def greedy_tokens(session: graphc.Session, prompt: list[int]) -> Iterator[int]:
    fresh, position = prompt, 0
    while True:
        positions = np.arange(position, position + len(fresh))
        (logits,) = session.run({"input_ids": [fresh], "cache_position": positions}).values()
        position += len(fresh)
        fresh = [int(logits[0, -1].argmax())]
        yield fresh[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="A compiler is a program that")
    parser.add_argument("--tokens", type=int, default=30, help="how many to add")
    parser.add_argument("--target", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "sim"])
    parser.add_argument("--check", action="store_true", help="compare with transformers' text")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompt = tokenizer.encode(options.prompt) or [tokenizer.bos_token_id]
    room = network.config.n_positions - len(prompt)
    if not 1 <= options.tokens <= room:
        parser.error(f"after this prompt, GPT-2 has room for 1 to {room} tokens")

    # Attention reads the whole cache, so it is no longer than needed, in steps of 64.
    program = export(network, capacity=-(-(len(prompt) + options.tokens) // 64) * 64)
    with tempfile.TemporaryDirectory() as folder:
        graphc.compile(program, folder, target=options.target, precision=options.precision)
        session = graphc.load(folder, options.device).session()
    print(f"Running on: {session.model.device}", file=sys.stderr)

    def until_the_end(tokens: Iterator[int]) -> list[int]:
        return list(takewhile(lambda token: token != tokenizer.eos_token_id, tokens))

    added = until_the_end(islice(greedy_tokens(session, prompt), options.tokens))
    print(tokenizer.decode(prompt + added))
    if session.model.device != "cpu":
        stats = session.stats
        print(
            f"\nThe last step copied {stats.host_to_device_bytes} B to the device, "
            f"{stats.device_to_host_bytes} B from it "
            f"and {stats.device_to_device_bytes} B within it."
        )
    if not options.check:
        return 0
    whole = network.generate(torch.tensor([prompt]), max_new_tokens=options.tokens, do_sample=False)
    expected = until_the_end(iter(whole[0, len(prompt) :].tolist()))
    if added != expected:
        print(f"\ntransformers writes instead:\n{tokenizer.decode(prompt + expected)}")
        return 1
    print(f"\nAll {len(added)} tokens equal transformers'.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
