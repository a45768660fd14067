"""Dopamine's network. Feature maps are [B, height, width, channels]."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from atari.config import AtariConfig
from deepmdp.agents.c51 import QNetwork
from deepmdp.objectives.heads import WideLinear
from deepmdp.replay.frames import STACK
from deepmdp.runs import checkpoints

MAP_SIDE, MAP_CHANNELS = 11, 64
MAP_SIZE = MAP_SIDE**2 * MAP_CHANNELS
HIDDEN = 512


class Convolutions(nn.Module):
    """Frame stacks [B, 4, 84, 84] of uint8 → the latent map [B, 11, 11, 64]."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(STACK, 32, 8, stride=4, padding=2)
        self.second = nn.Conv2d(32, 64, 4, stride=2)
        self.third = nn.Conv2d(64, MAP_CHANNELS, 3, padding=1)
        self.to(memory_format=torch.channels_last)

    def forward(self, stacks: Tensor) -> Tensor:
        device = stacks.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.first.weight.dtype
        # Each run of four pixels becomes four channels. They move as one int32, and 16 channels suit the kernels.
        runs = F.pad(stacks, (2, 2, 2, 2)).contiguous().view(torch.int32).permute(0, 2, 3, 1)
        pixels = runs.contiguous().view(torch.uint8).permute(0, 3, 1, 2).to(dtype)
        # Scaling the weights, not the pixels, is a hundredth of the work and keeps the pixels exact in bfloat16.
        kernel = (self.first.weight / 255).unflatten(3, (2, 4)).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        maps = F.conv2d(pixels, kernel, self.first.bias, stride=(4, 1)).relu_()
        maps = F.pad(maps, (1, 2, 1, 2))  # TensorFlow's uneven "same" padding.
        # Pairs of columns likewise: without a stride along the rows, the backward pass is a sixth faster.
        maps = F.conv2d(_paired(maps), _paired(self.second.weight), self.second.bias, stride=(2, 1)).relu_()
        return self.third(maps).relu_().permute(0, 2, 3, 1)


def _paired(maps: Tensor) -> Tensor:
    """[N, C, H, W] → [N, 2C, H, W / 2]. With channels last, this moves nothing."""
    return maps.permute(0, 2, 3, 1).unflatten(2, (-1, 2)).flatten(3).permute(0, 3, 1, 2)


def make_network(config: AtariConfig, actions: int) -> QNetwork:
    convolutions = Convolutions()
    dense = nn.Sequential(nn.Flatten(), WideLinear(MAP_SIZE, HIDDEN), nn.ReLU(inplace=True))
    output = nn.Linear(HIDDEN, actions * config.atoms)
    if config.dense_latent:
        network = QNetwork(nn.Sequential(convolutions, dense), nn.Identity(), output, config)
    else:
        network = QNetwork(convolutions, dense, output, config)
    return network.apply(initialise)


def load_network(config: AtariConfig, weights: Mapping[str, Tensor]) -> QNetwork:
    return checkpoints.filled(make_network(config, len(weights["output.bias"]) // config.atoms), weights)


def initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        initial_weights(layer.weight, layer.weight[0].numel())
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def initial_weights(weights: Tensor, fan_in: int) -> Tensor:
    """Dopamine's variance scaling, with scale 1/√3: uniform in ±1.316/√fan_in."""
    limit = math.sqrt(math.sqrt(3) / fan_in)
    return nn.init.uniform_(weights, -limit, limit)
