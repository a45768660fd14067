"""The objective's models on the latent map, [B, 11, 11, 64]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from atari.config import FRAME_SIDE, AtariConfig
from atari.networks import HIDDEN, MAP_CHANNELS, MAP_SIDE, initial_weights, initialise
from deepmdp.objectives.heads import ActionHead, Heads, build_objective, dense_heads, transition_width
from deepmdp.objectives.objective import Objective

PATCH_SIDE = 8  # Pixels from one cell of the map to the next.


class ConvolutionalTransition(nn.Module):
    """One 2×2 convolution for each action, padded right and bottom. Only the taken action's is computed."""

    def __init__(self, actions: int, channels: int, identity: bool = False) -> None:
        super().__init__()
        inputs = 4 * MAP_CHANNELS
        weight = initial_weights(torch.empty(actions, inputs, channels), inputs)
        if identity:
            weight.zero_()[:, :MAP_CHANNELS, :MAP_CHANNELS] = torch.eye(MAP_CHANNELS)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(actions, 1, channels))

    def forward(self, latents: Tensor, actions: Tensor | None) -> Tensor:
        """Without `actions`, the mean over them."""
        pairs = torch.cat([latents, F.pad(latents, (0, 0, -1, 1))], 3)  # Each cell, and the one to its right.
        patches = torch.cat([pairs, F.pad(pairs, (0, 0, 0, 0, -1, 1))], 3).flatten(1, 2)
        if actions is None:
            outputs = F.linear(patches, self.weight.mean(0).T, self.bias.mean((0, 1)))
        else:
            outputs = torch.baddbmm(self.bias.index_select(0, actions), patches, self.weight.index_select(0, actions))
        return outputs.unflatten(1, (MAP_SIDE, MAP_SIDE))


class Rectified(nn.Module):
    """Ends a transition model with the ReLU that ends the encoder."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.model(latents, actions).relu()


class Painter(nn.Module):
    """Lays the 8×8 patch that `model` returns for each cell into one frame, [B, 84 × 84]."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        canvas = F.pixel_shuffle(self.model(*inputs).permute(0, 3, 1, 2), PATCH_SIDE)
        margin = (MAP_SIDE * PATCH_SIDE - FRAME_SIDE) // 2
        return canvas[:, 0, margin:-margin, margin:-margin].flatten(1)


def make_objective(config: AtariConfig, actions: int) -> Objective:
    heads = _vector_heads(config, actions) if config.dense_latent else _map_heads(config, actions)
    if not config.stochastic_model:
        unrectified = heads["transition"]
        heads["transition"] = lambda: Rectified(unrectified())
    return build_objective(config, heads, config.discount, initialise)


def _map_heads(config: AtariConfig, actions: int) -> Heads:
    identity = config.transition_model == "conv-identity"
    return dense_heads(config, (MAP_SIDE, MAP_SIDE, MAP_CHANNELS), actions, []) | {
        "transition": lambda: ConvolutionalTransition(actions, transition_width(config, MAP_CHANNELS), identity),
        "observation": lambda: Painter(ConvolutionalTransition(actions, PATCH_SIDE**2)),
        "reconstruction": lambda: Painter(nn.Linear(MAP_CHANNELS, PATCH_SIDE**2)),
        "successor": lambda: ConvolutionalTransition(actions, MAP_CHANNELS),
    }


def _vector_heads(config: AtariConfig, actions: int) -> Heads:
    hidden = [HIDDEN] if config.transition_model == "dense2" else []
    return dense_heads(config, (HIDDEN,), actions, [], FRAME_SIDE**2) | {
        "transition": lambda: ActionHead(HIDDEN, hidden, actions, transition_width(config, HIDDEN))
    }
