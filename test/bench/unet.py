"""A diffusion model's denoiser, with the layers and the first two widths of Stable Diffusion's."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

GROUPS = 32
HEADS = 8


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, given: int, width: int, time_width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(
            nn.GroupNorm(GROUPS, given), nn.SiLU(), nn.Conv2d(given, width, 3, padding=1)
        )
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(time_width, width))
        self.second = nn.Sequential(
            nn.GroupNorm(GROUPS, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)
        )
        self.skip = nn.Identity() if given == width else nn.Conv2d(given, width, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        return self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class SelfAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(GROUPS, width)
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pixels = self.norm(x.flatten(2)).transpose(1, 2)
        heads = (
            each(pixels).unflatten(2, (HEADS, -1)).transpose(1, 2) for each in self.projections
        )
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + self.out(mixed).transpose(1, 2).reshape(x.shape)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: Sequence[int], channels: int = 4) -> None:
        super().__init__()
        outer, inner = widths
        self.frequencies, time = outer // 2, 4 * outer
        self.time = nn.Sequential(nn.Linear(outer, time), nn.SiLU(), nn.Linear(time, time))
        self.enter = nn.Conv2d(channels, outer, 3, padding=1)
        self.down = nn.ModuleList([Residual(outer, outer, time), Residual(outer, inner, time)])
        self.shrink = nn.Conv2d(outer, outer, 3, stride=2, padding=1)
        self.middle = Residual(inner, inner, time)
        self.attention = nn.ModuleList([SelfAttention(outer), SelfAttention(inner)])
        self.up = nn.ModuleList(
            [Residual(2 * inner, inner, time), Residual(inner + outer, outer, time)]
        )
        self.grow = nn.Sequential(
            nn.Upsample(scale_factor=2), nn.Conv2d(inner, inner, 3, padding=1)
        )
        self.leave = nn.Sequential(
            nn.GroupNorm(GROUPS, outer), nn.SiLU(), nn.Conv2d(outer, channels, 3, padding=1)
        )

    def forward(self, latents: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
        rates = torch.exp(-math.log(1e4) / self.frequencies * torch.arange(self.frequencies))
        angles = step[:, None] * rates
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1))
        large = self.attention[0](self.down[0](self.enter(latents), time))
        small = self.attention[1](self.down[1](self.shrink(large), time))
        x = self.up[0](torch.cat([self.middle(small, time), small], 1), time)
        return self.leave(self.up[1](torch.cat([self.grow(x), large], 1), time))
