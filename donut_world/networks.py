"""The encoder, the DeepMDP and the autoencoder. Latents lie in the unit disc."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.heads import ActionHead, build_objective, dense_heads, mlp, transition_width
from donut_world.config import DISCOUNT
from donut_world.world import ACTIONS

LATENT = 2
HIDDEN = (64, 64)
PYRAMID = (1, 2, 4, 8)  # Pixels to a cell, at each level.


def squash(values: Tensor) -> Tensor:
    """Into the unit disc. Unlike a sigmoid on each axis, it favours no direction."""
    return values * (1 + values.square().sum(1, keepdim=True)).rsqrt()


class Encoder(nn.Module):
    """Picture − background → an image pyramid → a linear layer → `squash`.

    The coarse levels let nearby pixels share what they learn, as a convolution would. The pyramid has no weights and is
    nearly all zeros, so training computes it once for each distinct picture and multiplies only its non-zero entries.
    """

    background: Tensor

    def __init__(self, background: Tensor) -> None:
        super().__init__()
        self.register_buffer("background", background.clone())
        self.weight = nn.Parameter(0.01 * torch.randn(sum(background.numel() // size**2 for size in PYRAMID), LATENT))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.embed(*self.features(pictures))

    def features(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The values and the positions of the pyramid's non-zero entries, [N, most non-zero] each."""
        pyramid = torch.cat([self.level(pictures, size) for size in PYRAMID], 1)
        positions = pyramid.abs().topk(int(pyramid.count_nonzero(1).max())).indices
        return pyramid.gather(1, positions), positions

    def level(self, pictures: Tensor, size: int) -> Tensor:
        """What differs from the background, summed in overlapping cells of `size` pixels: [N, cells]."""
        change = ((pictures - self.background) / (1 - self.background))[:, None]
        return size**2 * F.interpolate(change, scale_factor=1 / size, mode="bilinear", antialias=True).flatten(1)

    def embed(self, values: Tensor, positions: Tensor) -> Tensor:
        return squash(F.embedding_bag(positions, self.weight, per_sample_weights=values, mode="sum"))


class Transition(ActionHead):
    def forward(self, latents: Tensor, actions: Tensor | None) -> Tensor:
        output = super().forward(latents, actions)
        # A Gaussian's raw scales follow its means, and start narrow beside the disc.
        return torch.cat([squash(output[:, :LATENT]), output[:, LATENT:] - 2], 1)


class DeepMDP(nn.Module):
    def __init__(self, background: Tensor, config: ObjectiveConfig) -> None:
        super().__init__()
        self.encoder = Encoder(background)
        observation_size = background.numel() // PYRAMID[-1] ** 2
        heads = dense_heads(config, (LATENT,), ACTIONS, HIDDEN, observation_size) | {
            "transition": lambda: Transition(LATENT, HIDDEN, ACTIONS, transition_width(config, LATENT)),
            # With ReLUs this dodges the penalty by going flat in the middle, which leaves a hole in the latent.
            "reward": lambda: ActionHead(LATENT, HIDDEN, ACTIONS, activation=nn.SiLU),
        }
        self.objective = build_objective(config, heads, DISCOUNT)


class Autoencoder(nn.Module):
    """The same encoder, trained to say which pixel differs from the background."""

    def __init__(self, background: Tensor) -> None:
        super().__init__()
        self.encoder = Encoder(background)
        self.decoder = mlp(LATENT, 32, background.numel())
