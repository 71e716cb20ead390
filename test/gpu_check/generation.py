"""PyTorch's side of a greedy generation loop. Its own cache is static, and graphc's grows."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import transformers

from gpu_check.pytorch import Contender, Run
from gpu_check.workers import Job


class Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache(config=self.network.config)
        for index, layer in enumerate(cache.layers):
            layer.update(past[2 * index], past[2 * index + 1])
        logits = self.network(tokens, past_key_values=cache, use_cache=True).logits.float()
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


class Generator(Contender):
    """Its times are for one token."""

    def __init__(self, job: Job) -> None:
        super().__init__(dataclasses.replace(job, model="llama"))
        self._network = self._module.model
        self._prompt = self._inputs[0]
        self._steps = 4 if job.rehearsal else 256

    def write_case(self) -> None:
        folder, config = self._job.folder, self._network.config
        folder.mkdir(parents=True)
        batch, length = self._prompt.shape
        shape = (batch, config.num_key_value_heads, 3, config.head_dim)
        past = [torch.zeros(shape).half() for _ in range(2 * config.num_hidden_layers)]
        any_size = torch.export.Dim.DYNAMIC
        program = torch.export.export(
            Step(self._on_host.model),
            (self._prompt[:, :2].cpu().clone(), past),
            dynamic_shapes=({1: any_size}, [{2: any_size}] * len(past)),
        )
        torch.export.save(program, folder / "model.pt2")
        # The case takes the prompt's last two tokens one at a time.
        for run, end in enumerate(range(length - 2, length + 1)):
            tokens = self._prompt[:, end - 1 if run else 0 : end]
            np.savez(folder / f"in{run}.npz", tokens=tokens.cpu().numpy())
            logits = self._expected[0][:, end - 1 : end].cpu().numpy()
            np.savez(folder / f"out{run}.npz", **{"0": logits})
        weights = sum(weight.nbytes for weight in self._network.parameters())
        entry = sum(part.nbytes for part in past) // 3
        description = {
            "model": "model.pt2",
            "flags": ["--precision", "fp16", "--carry", "auto", "--last", "0"],
            "stateful": True,
            "steps": self._steps,
            "step_bytes": weights + entry * (length + self._steps // 2),
        }
        (folder / "case.json").write_text(json.dumps(description))

    def _eager(self) -> Run:
        return self._warmed_up(self._loop(self._next_logits))

    def _compiled(self) -> Run:
        step = torch.compile(self._next_logits, mode="reduce-overhead", dynamic=False)
        return self._warmed_up(self._loop(step))

    def _next_logits(self, tokens: torch.Tensor, positions: torch.Tensor, cache: Any) -> Any:
        given = {"position_ids": positions[None], "cache_position": positions}
        return self._network(tokens, past_key_values=cache, use_cache=True, **given).logits[:, -1]

    def _loop(self, step: Callable[..., Any]) -> Run:
        """Each call gives one more token. After the last, it starts again from the prompt."""
        length = self._prompt.shape[1]
        cache = transformers.StaticCache(self._network.config, max_cache_len=length + self._steps)

        def tokens() -> Iterator[object]:
            while True:
                cache.reset()
                positions = torch.arange(length, device=self._device)
                logits = self._next_logits(self._prompt, positions, cache)
                for _ in range(self._steps):
                    new, positions = logits.argmax(-1, keepdim=True), positions[-1:] + 1
                    yield new.tolist()
                    torch.compiler.cudagraph_mark_step_begin()
                    logits = step(new, positions, cache)

        return tokens().__next__

    def _time(self, run: Run, runs: int) -> float:
        for _ in range(2):  # past the prompt, where only one call is timed
            run()
        return super()._time(run, max(runs, self._steps))
