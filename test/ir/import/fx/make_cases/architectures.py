"""Architectures from model libraries, shrunk, with random weights, exported or traced by Dynamo."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .dynamo import dynamo_case
from .recording import Function, Maker, archive_case

VOCABULARY = 96
SMALL = {
    ("hidden_size", "d_model", "n_embd", "dim", "embedding_size", "emb_dim"): 32,
    ("intermediate_size", "d_ff", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim"): 48,
    ("moe_intermediate_size", "shared_expert_intermediate_size", "hidden_dim"): 24,
    ("num_hidden_layers", "num_layers", "encoder_layers", "decoder_layers"): 2,
    ("num_attention_heads", "encoder_attention_heads", "decoder_attention_heads"): 4,
    ("num_key_value_heads", "num_experts_per_tok"): 2,
    ("num_experts", "num_local_experts", "n_routed_experts", "rotary_dim"): 4,
    ("head_dim", "d_kv", "d_head"): 8,
    ("vocab_size",): VOCABULARY,
    ("pad_token_id",): 1,
}


def randomize(model: nn.Module) -> nn.Module:
    """Zeros and ones among the initial weights would hide a dropped term."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.numel() < 2 or parameter.std() < 1e-3:
                parameter.add_(torch.randn_like(parameter) * 0.2)
        for name, buffer in model.named_buffers():
            if name.endswith("running_mean"):
                buffer.normal_(0, 0.1)
            elif name.endswith("running_var"):
                buffer.uniform_(0.7, 1.4)
    return model.eval()


def calibrate(model: nn.Module, inputs: dict[str, Tensor]) -> None:
    """With made-up statistics, a deep network's signal fades until only its biases show."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.train().momentum = 1.0
    with torch.no_grad():
        model(**{name: torch.randn(8, *value.shape[1:]) for name, value in inputs.items()})
    model.eval()


def transformers_model(model_type: str) -> tuple[nn.Module, dict[str, Tensor]]:
    import transformers

    defaults = transformers.AutoConfig.for_model(model_type)
    known = {*defaults.to_dict(), *defaults.attribute_map}
    sizes = {
        name: size
        for names, size in SMALL.items()
        for name in names
        if name in known and isinstance(getattr(defaults, name, None), int)
    }
    config = transformers.AutoConfig.for_model(model_type, use_cache=False, **sizes)
    model = transformers.AutoModel.from_config(config)
    if model.main_input_name == "pixel_values":
        side = getattr(config, "image_size", 64)
        return model, {"pixel_values": torch.randn(1, 3, side, side)}
    if model.main_input_name == "input_values":
        return model, {"input_values": torch.randn(1, 1600)}
    inputs = {
        "input_ids": torch.randint(3, VOCABULARY, (2, 12)),
        "attention_mask": (torch.arange(12) < torch.tensor([[12], [9]])).long(),
        "decoder_input_ids": torch.randint(3, VOCABULARY, (2, 5)),
    }
    accepted = inspect.signature(model.forward).parameters
    return model, {name: value for name, value in inputs.items() if name in accepted}


def timm_model(name: str) -> tuple[nn.Module, dict[str, Tensor]]:
    import timm

    config = timm.get_pretrained_cfg(name)
    side = config.input_size[-1] if config.fixed_input_size else 64
    return timm.create_model(name, num_classes=10), {"x": torch.randn(1, 3, side, side)}


def torchvision_model(name: str) -> tuple[nn.Module, dict[str, Tensor]]:
    import torchvision

    return torchvision.models.get_model(name, num_classes=10), {"x": torch.randn(1, 3, 64, 64)}


LIBRARIES = {"hf": transformers_model, "timm": timm_model, "torchvision": torchvision_model}


def maker(name: str) -> Maker:
    def forward(self: nn.Module, inputs: dict[str, Tensor]) -> list[Any]:
        return [x for x in pytree.tree_leaves(self.model(**inputs)) if isinstance(x, Tensor)]

    def make(folder: Path) -> None:
        library, _, architecture = name.removeprefix("dynamo.").partition(".")
        model, inputs = LIBRARIES[library](architecture)
        calibrate(randomize(model), inputs)
        # The second call shows that the result depends on the input.
        first = next(iter(inputs))
        calls = [(inputs,), (inputs | {first: inputs[first].flip(-1)},)]
        case = dynamo_case if name.startswith("dynamo.") else archive_case
        case(folder, Function(forward, model=model).eval(), calls)

    return make
