"""Dopamine's network, and DeepMDP's models on its latent. Feature maps are [B, height, width, channels]."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from atari.config import AtariConfig
from deepmdp.agents.c51 import QNetwork
from deepmdp.objectives.heads import ActionHead, transition_width
from deepmdp.objectives.objective import Objective
from deepmdp.replay.frames import STACK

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
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, stacks: Tensor) -> Tensor:
        device = stacks.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.first.weight.dtype
        # Each run of four pixels becomes four channels. They move as one int32, and 16 channels suit the kernels.
        runs = F.pad(stacks, (2, 2, 2, 2)).contiguous().view(torch.int32).permute(0, 2, 3, 1)
        pixels = runs.contiguous().view(torch.uint8).permute(0, 3, 1, 2).to(dtype)
        # Scaling the weights, not the pixels, is a hundredth of the work and keeps the pixels exact in bfloat16.
        kernel = (self.first.weight / 255).unflatten(3, (2, 4)).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        maps = F.conv2d(pixels, kernel, self.first.bias, stride=(4, 1)).relu_()
        maps = self.second(F.pad(maps, (1, 2, 1, 2))).relu_()  # TensorFlow's uneven "same" padding.
        return self.third(maps).relu_().permute(0, 2, 3, 1)


class WideLinear(nn.Linear):
    """A dense layer with far more weights than a batch has entries."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cuda or not len(inputs):
            return super().forward(inputs)
        # With the weights as the picture and the batch as the filters, only the batch is repacked. It also puts
        # float32 on oneDNN, which on AMD processors is twice as fast as MKL.
        picture = self.weight.view(16, -1, 1, self.in_features).permute(0, 3, 1, 2)
        return F.conv2d(picture, inputs[:, :, None, None]).transpose(0, 1).flatten(1) + self.bias


class ConvolutionalTransition(nn.Module):
    """One 2×2 convolution for each action, padded right and bottom. Only the taken action's is computed."""

    def __init__(self, actions: int, channels: int) -> None:
        super().__init__()
        inputs = 4 * MAP_CHANNELS
        self.weight = nn.Parameter(_initial_weights(torch.empty(actions, inputs, channels), inputs))
        self.bias = nn.Parameter(torch.zeros(actions, 1, channels))

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        padded = F.pad(latents, (0, 0, 0, 1, 0, 1))
        corners = [padded[:, row : row + MAP_SIDE, col : col + MAP_SIDE] for row in (0, 1) for col in (0, 1)]
        patches = torch.cat(corners, dim=3).flatten(1, 2)
        outputs = torch.baddbmm(self.bias.index_select(0, actions), patches, self.weight.index_select(0, actions))
        return outputs.unflatten(1, (MAP_SIDE, MAP_SIDE))


class Rectified(nn.Module):
    """Ends a transition model with the ReLU that ends the encoder."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.model(latents, actions).relu()


def make_network(config: AtariConfig, actions: int) -> QNetwork:
    convolutions = Convolutions()
    dense = nn.Sequential(nn.Flatten(), WideLinear(MAP_SIZE, HIDDEN), nn.ReLU(inplace=True))
    output = nn.Linear(HIDDEN, actions * config.atoms)
    if config.transition_model == "conv":
        network = QNetwork(convolutions, dense, output, config)
    else:
        network = QNetwork(nn.Sequential(convolutions, dense), nn.Identity(), output, config)
    return network.apply(_initialise)


def make_objective(config: AtariConfig, actions: int) -> Objective:
    transition: nn.Module
    if config.transition_model == "conv":
        size, transition = MAP_SIZE, ConvolutionalTransition(actions, transition_width(config, MAP_CHANNELS))
    else:
        hidden = [HIDDEN] if config.transition_model == "dense2" else []
        size, transition = HIDDEN, ActionHead(HIDDEN, hidden, actions, transition_width(config, HIDDEN))
    if not config.stochastic_model:
        transition = Rectified(transition)
    return Objective(config, ActionHead(size, [], actions), transition).apply(_initialise)


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        _initial_weights(layer.weight, layer.weight[0].numel())
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)


def _initial_weights(weights: Tensor, fan_in: int) -> Tensor:
    """Dopamine's variance scaling, with scale 1/√3: uniform in ±1.316/√fan_in."""
    limit = math.sqrt(math.sqrt(3) / fan_in)
    return nn.init.uniform_(weights, -limit, limit)
