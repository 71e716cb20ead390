"""Chat with a model from Hugging Face, whose key-value cache grows on the device."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import torch
import transformers

import graphc


class Step(torch.nn.Module):  # type: ignore[misc]
    """Takes new tokens and the cache, and gives the logits and the longer cache."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache(config=self.network.config)
        for index, layer in enumerate(cache.layers):
            layer.update(past[2 * index], past[2 * index + 1])
        logits = self.network(tokens, past_key_values=cache, use_cache=True).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def export(network: Any) -> torch.export.ExportedProgram:
    tokens = torch.zeros(1, 3, dtype=torch.int64)
    layers = network(tokens, use_cache=True).past_key_values.layers
    past = [part.contiguous() for layer in layers for part in (layer.keys, layer.values)]
    any_size = torch.export.Dim.DYNAMIC
    shapes = ({1: any_size}, [{2: any_size}] * len(past))
    return torch.export.export(Step(network), (tokens[:, :2].clone(), past), dynamic_shapes=shapes)


class Conversation:
    """The cache holds `seen`. A prompt costs only what it does not share with that."""

    def __init__(self, session: graphc.Session) -> None:
        self.session = session
        self.seen: list[int] = []

    def greedy_tokens(self, prompt: list[int]) -> Iterator[int]:
        pairs = zip(self.seen, prompt[:-1], strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self.session.truncate_states(shared)
        self.seen, new = prompt[:shared], prompt[shared:]
        while True:
            (logits,) = self.session.run({"tokens": [new]}).values()
            self.seen += new
            new = [int(logits.argmax())]
            yield new[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", nargs="*", help="what you say; without any, it reads your lines")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=200, help="the most in one answer")
    parser.add_argument("--target", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "sim"])
    parser.add_argument("--check", action="store_true", help="compare with transformers' tokens")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    network = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"target": options.target, "precision": options.precision}
        graphc.compile(export(network.eval()), folder, carry="auto", last="0", **settings)
        conversation = Conversation(graphc.load(folder, options.device).session())
    print(f"Running on: {conversation.session.model.device}. Say something.", file=sys.stderr)

    messages = []
    for line in options.turns or sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        prompt, answer = tokenizer.encode(text, add_special_tokens=False), []
        streamer = transformers.TextStreamer(tokenizer)
        for token in islice(conversation.greedy_tokens(prompt), options.tokens):
            if token == tokenizer.eos_token_id:
                break
            answer.append(token)
            streamer.put(torch.tensor([token]))
        streamer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})
        if options.check:
            expected = network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
            if expected.argmax(-1).tolist() != answer:
                print("transformers chooses other tokens.")
                return 1
            print(f"All {len(answer)} tokens equal transformers'.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
