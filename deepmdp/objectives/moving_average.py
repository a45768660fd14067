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
        self._weights, self._has_buffers = list(self.network.parameters()), any(True for _ in network.buffers())

    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)

    @torch.no_grad()
    def follow(self, network: nn.Module) -> None:
        fast = [weight.to(slow.dtype) for weight, slow in zip(network.parameters(), self._weights, strict=True)]
        torch._foreach_lerp_(self._weights, fast, self.rate)  # type: ignore[arg-type]
        if self._has_buffers:  # Walking a small network takes as long as averaging it.
            for slow_buffer, buffer in zip(self.network.buffers(), network.buffers(), strict=True):
                slow_buffer.copy_(buffer)
