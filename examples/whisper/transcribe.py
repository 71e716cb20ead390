"""Transcribe speech with Whisper, whose encoded sound and cache stay on the device."""

import argparse
import sys
import tempfile
import wave
from typing import Any

import numpy as np
import torch
import transformers

import graphc

RATE = 16_000
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class Listen(torch.nn.Module):  # type: ignore[misc]
    """Gives the keys and values of the sound, for each of the decoder's layers."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        sound = self.network.model.encoder(features).last_hidden_state
        return [
            project(sound).unflatten(2, (attention.num_heads, -1)).transpose(1, 2).contiguous()
            for attention in (layer.encoder_attn for layer in self.network.model.decoder.layers)
            for project in (attention.k_proj, attention.v_proj)
        ]


class Step(Listen):
    """Takes new tokens, the sound and the cache, and gives the logits and the longer cache."""

    def forward(  # type: ignore[override]
        self, tokens: torch.Tensor, sound: list[torch.Tensor], past: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        own, cross = transformers.DynamicCache(), transformers.DynamicCache()
        for index in range(len(past) // 2):
            own.update(past[2 * index], past[2 * index + 1], index)
            cross.update(sound[2 * index], sound[2 * index + 1], index)
        unread = (sound[0].new_zeros(1, 1, self.network.config.d_model),)
        cache = transformers.EncoderDecoderCache(own, cross)
        step = self.network(decoder_input_ids=tokens, encoder_outputs=unread, past_key_values=cache)
        return [step.logits, *(part for layer in own.layers for part in (layer.keys, layer.values))]


def read_sound(path: str) -> Any:
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            sys.exit(f"{path} must hold 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(1) / 32768
        times = np.arange(0, len(samples), file.getframerate() / RATE)
    return np.interp(times, np.arange(len(samples)), samples)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", help="a WAV file; its first 30 seconds are heard")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--tokens", type=int, default=200, help="the most to write")
    parser.add_argument("--target", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "sim"])
    parser.add_argument("--check", action="store_true", help="compare with transformers' tokens")
    options = parser.parse_args()

    def load(program: torch.export.ExportedProgram, **more: Any) -> graphc.Session:
        with tempfile.TemporaryDirectory() as folder:
            graphc.compile(
                program, folder, target=options.target, precision=options.precision, **more
            )
            return graphc.load(folder, options.device).session()

    torch.set_grad_enabled(False)
    processor = transformers.AutoProcessor.from_pretrained(options.model)
    network = transformers.WhisperForConditionalGeneration.from_pretrained(options.model).eval()
    features = processor(read_sound(options.sound), sampling_rate=RATE, return_tensors="pt")
    features, tokenizer = features.input_features, processor.tokenizer

    encoder = load(torch.export.export(Listen(network), (features,)))
    sound = [torch.zeros(spec.shape) for spec in encoder.model.outputs.values()]
    example = (
        torch.zeros(1, 2, dtype=torch.int64),
        sound,
        [part[:, :, :3].clone() for part in sound],
    )
    any_size = torch.export.Dim.DYNAMIC
    shapes = ({1: any_size}, [None] * len(sound), [{2: any_size}] * len(sound))
    step = torch.export.export(Step(network), example, dynamic_shapes=shapes)
    decoder = load(step, carry="auto", last="0")

    heard = encoder.run_on_device({"features": features}).values()
    inputs: dict[str, object] = {f"sound_{index}": part for index, part in enumerate(heard)}
    prompt = new = tokenizer.convert_tokens_to_ids(PROMPT)
    written: list[int] = []
    while len(written) < min(options.tokens, network.config.max_target_positions - len(prompt)):
        (logits,) = decoder.run(inputs | {"tokens": [new]}).values()
        new = [int(logits.argmax())]
        if new[0] == tokenizer.eos_token_id:
            break
        written += new
    print(tokenizer.decode(written, clean_up_tokenization_spaces=False).strip())
    if decoder.model.device != "cpu":
        print(f"The last step copied {decoder.stats.host_to_device_bytes} B to the device.")

    if options.check:
        expected = network(features, decoder_input_ids=torch.tensor([prompt + written])).logits
        if expected[0, len(prompt) - 1 : -1].argmax(-1).tolist() != written:
            print("transformers chooses other tokens.")
            return 1
        print(f"All {len(written)} tokens equal transformers'.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
