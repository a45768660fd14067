"""Pure loss functions. Each takes a batch of B samples and returns one float32 value per sample, [B]."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Gaussian(NamedTuple):
    """Independent normal entries, both [B, ...]."""

    mean: Tensor
    std: Tensor

    @classmethod
    def from_raw(cls, output: Tensor, min_std: float) -> Gaussian:
        """From the means and then the raw scales, along the last axis."""
        mean, scale = output.float().chunk(2, dim=-1)
        return cls(mean, F.softplus(scale) + min_std)

    def sample(self) -> Tensor:
        return self.mean + self.std * torch.randn_like(self.mean)

    def detach(self) -> Gaussian:
        return Gaussian(self.mean.detach(), self.std.detach())


def sample_of(latents: Tensor | Gaussian) -> Tensor:
    return latents.sample() if isinstance(latents, Gaussian) else latents


def mean_of(latents: Tensor | Gaussian) -> Tensor:
    return latents.mean if isinstance(latents, Gaussian) else latents


def l2(predicted: Tensor, target: Tensor) -> Tensor:
    """‖predicted − target‖₂ for [B, ...]. Its mean is the Wasserstein-1 loss of a deterministic model."""
    # Unlike sqrt(sum of squares), this norm has a finite gradient at zero.
    return torch.linalg.vector_norm((predicted.float() - target.float()).flatten(1), dim=1)


def squared_l2(predicted: Tensor, target: Tensor) -> Tensor:
    """The squared error for [B, ...], averaged over entries."""
    return F.mse_loss(predicted.flatten(1).float(), target.flatten(1).float(), reduction="none").mean(1)


def cosine(predicted: Tensor, target: Tensor) -> Tensor:
    """2 − 2 cos for [B, ...]: the squared distance once both have length 1."""
    predicted, target = predicted.flatten(1).float(), target.flatten(1).float()
    lengths = torch.linalg.vector_norm(predicted, dim=1) * torch.linalg.vector_norm(target, dim=1)
    return 2 - 2 * (lengths > 0) * (predicted * target).sum(1) / lengths.clamp(min=1e-8)


def standardised(latents: Tensor, like: Tensor, counted: Tensor) -> Tensor:
    """[B, ...] → [B, size], under the shift and scale that give the `counted` [B] of `like` mean 0 and spread 1.

    If those are all alike there is no such scale, and the result is 0.
    """
    reference, shares = like.flatten(1).float(), counted / counted.sum().clamp(min=1)
    mean = (shares[:, None] * reference).sum(0)
    centred = reference - mean
    spread = (shares * torch.linalg.vector_norm(centred, dim=1)).sum()
    varies = spread > 1e-5 * mean.norm()  # Anything less is rounding in the mean.
    return (centred if latents is like else latents.flatten(1).float() - mean) * (varies / spread.clamp(min=1e-12))


def kl(first: Gaussian, second: Gaussian) -> Tensor:
    """KL(first ‖ second), averaged over entries."""
    ratio, gap = first.std / second.std, (first.mean - second.mean) / second.std
    return ((ratio * ratio + gap * gap - 1) / 2 - ratio.log()).flatten(1).mean(1)


def energy_score(predicted: Gaussian, target: Tensor) -> Tensor:
    """An unbiased estimate of E‖X − target‖ − ½ E‖X − X′‖, with X and X′ drawn from the prediction.

    Averaged over targets Y, this is half the energy distance plus ½ E‖Y − Y′‖. It equals `l2` for a point prediction.
    """
    first, second = predicted.sample(), predicted.sample()
    return (l2(first, target) + l2(second, target) - l2(first, second)) / 2


def squared_slope(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """The squared norm of an output's gradient at `inputs` [B, ...], averaged over outputs.

    Exact for one output. For more it is Hutchinson's unbiased estimate, which needs one backward pass, not one each.
    """
    inputs = inputs.detach().requires_grad_()
    outputs = function(inputs)
    signs = torch.randint_like(outputs, 2) * 2 - 1
    (gradient,) = torch.autograd.grad(outputs, inputs, signs, create_graph=True)
    return gradient.float().square().flatten(1).sum(1) / outputs[0].numel()
