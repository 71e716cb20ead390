"""Well-known architectures in PyTorch, with seeded random weights. Nothing is downloaded.

    python -m bench.zoo FOLDER bert.onnx bert.pt2 ...

exports each file, with NAME.inputs.npz and eager PyTorch's NAME.outputs.npz beside it.
"""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Subject:
    """`module` takes the values of `inputs(batch)` in order, and returns a tuple of tensors."""

    module: torch.nn.Module
    inputs: Callable[[int], Tensors]
    lengths: Mapping[str, int]  # the axis of each input, besides the batch, that may vary


class Positional(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.call(self.model, *inputs)
        if isinstance(result, torch.Tensor):
            return (result,)
        return tuple(result.values() if isinstance(result, Mapping) else result)


def on_text(model: torch.nn.Module, tokens: int) -> Subject:
    def inputs(batch: int) -> Tensors:
        ids = torch.randint(model.config.vocab_size, (batch, tokens))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    module = Positional(model, lambda net, ids, mask: net(input_ids=ids, attention_mask=mask))
    return Subject(module, inputs, {"input_ids": 1, "attention_mask": 1})


def on_images(model: torch.nn.Module, side: int) -> Subject:
    module = Positional(model, lambda net, image: net(image))
    return Subject(module, lambda batch: {"image": torch.randn(batch, 3, side, side)}, {})


def encoder(layers: int, width: int, heads: int, inner: int) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": inner,
    }


SMALL_ENCODER = encoder(2, 32, 2, 64)


def bert(small: bool) -> Subject:
    sizes = {**SMALL_ENCODER, "vocab_size": 96} if small else {}
    config = transformers.BertConfig(use_cache=False, **sizes)
    return on_text(transformers.BertModel(config), 16 if small else 128)


def gpt2(small: bool) -> Subject:
    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "vocab_size": 97} if small else {}
    config = transformers.GPT2Config(use_cache=False, bos_token_id=0, eos_token_id=0, **sizes)
    return on_text(transformers.GPT2LMHeadModel(config), 16 if small else 128)


def vit(small: bool) -> Subject:
    sizes = {**SMALL_ENCODER, "image_size": 32} if small else {}
    config = transformers.ViTConfig(num_labels=1000, **sizes)
    return on_images(transformers.ViTForImageClassification(config), config.image_size)


def resnet(small: bool) -> Subject:
    sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, 16)} if small else {}
    return on_images(timm.create_model("resnet50", **sizes), 32 if small else 224)


def hrnet(small: bool) -> Subject:
    name, side = ("hrnet_w18_small", 64) if small else ("hrnet_w18", 224)
    return on_images(timm.create_model(name), side)


def mobilenet(small: bool) -> Subject:
    import torchvision  # Few models need it.

    model = torchvision.models.mobilenet_v2(width_mult=0.25 if small else 1.0)
    return on_images(model, 32 if small else 224)


def efficientnet(small: bool) -> Subject:
    name = "test_efficientnet" if small else "efficientnet_b0"
    return on_images(timm.create_model(name), 32 if small else 224)


def convnext(small: bool) -> Subject:
    sizes = {"depths": (1, 1, 1, 1), "dims": (8, 8, 16, 16)} if small else {}
    # The usual pooling is exported as a loop over a sequence, which OpenVINO cannot read.
    model = timm.create_model("convnext_tiny", global_pool="fastavg", **sizes)
    return on_images(model, 32 if small else 224)


def resnext(small: bool) -> Subject:
    sizes = {"layers": (1, 1, 1, 1)} if small else {}
    return on_images(timm.create_model("resnext50_32x4d", **sizes), 32 if small else 224)


def densenet(small: bool) -> Subject:
    sizes = {"block_config": (2, 2, 2, 2), "growth_rate": 8} if small else {}
    return on_images(timm.create_model("densenet121", **sizes), 32 if small else 224)


def lraspp(small: bool) -> Subject:
    """Segmentation: MobileNet-v3 with dilated depthwise layers, and resizing to the whole image."""
    import torchvision

    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return on_images(model, 64 if small else 512)


def lstm(small: bool) -> Subject:
    """Two layers in both directions, over 200 steps."""
    width, steps = (8, 5) if small else (256, 200)
    model = torch.nn.LSTM(width, 2 * width, 2, batch_first=True, bidirectional=True)
    module = Positional(model, lambda net, frames: net(frames)[0])
    return Subject(module, lambda batch: {"frames": torch.randn(batch, steps, width)}, {})


def unet(small: bool) -> Subject:
    from bench.unet import UNet  # gpu-check brings only this file along.

    def inputs(batch: int) -> Tensors:
        side = 8 if small else 32
        return {"latents": torch.randn(batch, 4, side, side), "step": torch.full((batch,), 500.0)}

    model = UNet((32, 64) if small else (320, 640))
    return Subject(Positional(model, lambda net, *given: net(*given)), inputs, {})


def whisper(small: bool) -> Subject:
    """The sizes of Whisper tiny: 30 seconds of sound, and the first tokens of their text."""
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 50}
    config = transformers.WhisperConfig(use_cache=False, **(sizes if small else {}))

    def inputs(batch: int) -> Tensors:
        return {
            "features": torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions),
            "input_ids": torch.randint(config.vocab_size, (batch, 16)),
        }

    model = transformers.WhisperForConditionalGeneration(config)
    module = Positional(model, lambda net, sound, ids: net(sound, decoder_input_ids=ids).logits)
    return Subject(module, inputs, {"input_ids": 1})


def whisper_encoder(small: bool) -> Subject:
    """Attention over 1,500 frames."""
    whole = whisper(small)
    module = Positional(whole.module.model.get_encoder(), lambda net, sound: net(sound))
    return Subject(module, lambda batch: {"features": whole.inputs(batch)["features"]}, {})


def vocoder(small: bool) -> Subject:
    """HiFi-GAN, which makes 256 samples of each frame."""
    config = transformers.SpeechT5HifiGanConfig(upsample_initial_channel=32 if small else 512)
    model = transformers.SpeechT5HifiGan(config)
    for layer in model.modules():  # with its own small weights, the biases alone would be heard
        if isinstance(layer, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            torch.nn.init.kaiming_normal_(layer.weight, a=2)

    def inputs(batch: int) -> Tensors:
        return {"frames": torch.randn(batch, 8 if small else 64, config.model_in_dim)}

    return Subject(Positional(model, lambda net, frames: net(frames)), inputs, {"frames": 1})


def detector(small: bool) -> Subject:
    """Faster R-CNN on a batch's first image, with its 1,000 proposals. It exports only to ONNX."""
    import torchvision

    side = 64 if small else 320
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None, min_size=side, max_size=side
    )
    # Otherwise no class would stand out, and nothing would be detected.
    model.roi_heads.box_predictor.cls_score.weight.data *= 4

    def detect(net: torch.nn.Module, image: torch.Tensor) -> Any:
        # Only the backbone has statistics to take, and the rest trains only with labels.
        return net.backbone(net.transform.normalize(image)) if net.training else net([image[0]])[0]

    return Subject(
        Positional(model, detect), lambda batch: {"image": torch.rand(batch, 3, side, side)}, {}
    )


def smol_llama(small: bool) -> torch.nn.Module:
    """The sizes of SmolLM2-135M."""
    sizes = SMALL_ENCODER if small else encoder(30, 576, 9, 1536)
    config = transformers.LlamaConfig(
        num_key_value_heads=1 if small else 3,
        vocab_size=96 if small else 49152,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
        use_cache=False,
        **sizes,
    )
    return transformers.LlamaForCausalLM(config)


def llama(small: bool) -> Subject:
    return on_text(smol_llama(small), 16 if small else 128)


def decode_step(net: torch.nn.Module, *inputs: torch.Tensor) -> list[torch.Tensor]:
    ids, mask, positions, *past = inputs
    cache = transformers.DynamicCache(config=net.config)
    for index, layer in enumerate(cache.layers):
        layer.keys, layer.values = past[2 * index : 2 * index + 2]
        layer.is_initialized = True
    logits = net(ids, mask, positions, cache, use_cache=True).logits
    return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def llama_decode(small: bool) -> Subject:
    model = smol_llama(small)
    config, seen = model.config, 15 if small else 255
    caches = [f"past_{index}" for index in range(2 * config.num_hidden_layers)]

    def inputs(batch: int) -> Tensors:
        shape = (batch, config.num_key_value_heads, seen, config.head_dim)
        return {
            "input_ids": torch.randint(config.vocab_size, (batch, 1)),
            "attention_mask": torch.ones(batch, seen + 1, dtype=torch.long),
            "position_ids": torch.full((batch, 1), seen),
            **{name: torch.randn(shape) for name in caches},
        }

    lengths = {"attention_mask": 1, **dict.fromkeys(caches, 2)}
    return Subject(Positional(model, decode_step), inputs, lengths)


BUILDERS = {
    builder.__name__: builder
    for family in (
        (bert, gpt2, llama, llama_decode),
        (vit, resnet, hrnet, mobilenet, efficientnet, convnext, resnext, densenet),
        (unet, lraspp, detector),
        (whisper, whisper_encoder, vocoder, lstm),
    )
    for builder in family
}


def build(name: str, small: bool = False) -> Subject:
    torch.manual_seed(0)
    subject = BUILDERS[name](small)
    norms = [part for part in subject.module.modules() if isinstance(part, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        # Fresh biases and gains are all 0 or 1, and a compiler would merge or drop them.
        for vector in (weight for weight in subject.module.parameters() if weight.ndim == 1):
            vector += 0.1 * torch.randn_like(vector)
        if norms:  # real statistics keep the activations in range
            for norm in norms:
                norm.momentum = 1.0
                norm.weight *= 0.5
            subject.module.train()(*subject.inputs(2).values())
    subject.module.eval().requires_grad_(False)
    return subject


def export(subject: Subject, path: Path) -> None:
    """Writes an .onnx or a .pt2 file in which the batch and the lengths may vary."""
    example = subject.inputs(2)  # an exporter takes a size of 1 as fixed
    varying = tuple(
        {0: torch.export.Dim("batch", min=1, max=256)}
        | ({subject.lengths[name]: torch.export.Dim.DYNAMIC} if name in subject.lengths else {})
        for name in example
    )
    arguments = tuple(example.values())
    older = torch.nn.BatchNorm2d | torch.nn.LSTM
    if path.suffix == ".onnx" and any(isinstance(part, older) for part in subject.module.modules()):
        # The older exporter folds batch norm, which ONNX Runtime needs for its fastest layout.
        # onnxscript 0.5 would mix up the biases of convolutions that share an input.
        # The newer one first traces each step of a recurrence.
        axes = {"inputs_0": {0: "batch"}}
        torch.onnx.export(
            subject.module, arguments, path, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
        return
    program = torch.export.export(
        subject.module,
        arguments,
        dynamic_shapes={"inputs": varying},
        prefer_deferred_runtime_asserts_over_guards=True,
    )
    if path.suffix == ".pt2":
        torch.export.save(program, path)
        return
    has_cache = any(name.startswith("past_") for name in example)  # on which that optimizer fails
    exported = torch.onnx.export(program, optimize=not has_cache, verbose=False)
    exported.save(path, external_data=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(file.stem for file in options.files):
        subject = build(name, options.small)
        inputs = list(subject.inputs(1).values())
        # Both exporters name the inputs of `forward(*inputs)` this way.
        named = {f"inputs_{index}": tensor.numpy() for index, tensor in enumerate(inputs)}
        np.savez(options.folder / f"{name}.inputs.npz", **named)
        outputs = (tensor.numpy() for tensor in subject.module(*inputs))
        np.savez(options.folder / f"{name}.outputs.npz", *outputs)
        for file in (file for file in options.files if file.stem == name):
            partial = options.folder / f"partial{file.suffix}"
            export(subject, partial)
            partial.rename(options.folder / file)


if __name__ == "__main__":
    main()
