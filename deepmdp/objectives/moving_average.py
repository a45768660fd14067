"""A slow copy of a network, for use as a target."""

import copy
from typing import Any

import torch
from torch import nn

from deepmdp.objectives.config import ObjectiveConfig


class MovingAverage(nn.Module):
    """Starts equal to `network`, takes no gradient, and moves toward it by `rate` at each `follow`."""

    def __init__(self, network: nn.Module, rate: float = ObjectiveConfig.ema_rate) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.rate = rate

    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)

    @torch.no_grad()
    def follow(self, network: nn.Module) -> None:
        slow = list(self.network.parameters())
        fast = [weight.to(average.dtype) for weight, average in zip(network.parameters(), slow, strict=True)]
        torch._foreach_lerp_(slow, fast, self.rate)  # type: ignore[arg-type]
        for slow_buffer, buffer in zip(self.network.buffers(), network.buffers(), strict=True):
            slow_buffer.copy_(buffer)
