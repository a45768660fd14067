"""Losses on how the latents of a batch lie to one another. Latents are [B, ...], and each loss returns [B].

The samples of a batch are independent, so a sample's neighbour serves as its random partner.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from deepmdp.objectives.losses import Gaussian

_TINY = 1e-9


def dbc(latents: Tensor, rewards: Tensor, predicted: Tensor | Gaussian, discount: float) -> Tensor:
    """The mean over entries of (H(Δz) − H(Δr) − γ √(Δμ² + Δσ²))², H being Huber's function (Zhang et al., 2020)."""
    with torch.no_grad():
        parts = predicted if isinstance(predicted, Gaussian) else [predicted]
        apart = torch.stack([(flat - flat.roll(1, 0)).square() for flat in map(_flat, parts)]).sum(0).sqrt()
        target = _huber(rewards, rewards.roll(1))[:, None] + discount * apart
    flat = _flat(latents)
    return (_huber(flat, flat.roll(1, 0)) - target).square().mean(1)


def mico(latents: Tensor, slow_latents: Tensor, rewards: Tensor, next_latents: Tensor, discount: float) -> Tensor:
    """The mean over partners j of H(U(zᵢ, z̄ⱼ) − |rᵢ − rⱼ| − γ U(z′ᵢ, z′ⱼ)) (Castro et al., 2021)."""
    with torch.no_grad():
        target = (rewards[:, None] - rewards).abs() + discount * _mico_distances(next_latents, next_latents)
    return _huber(_mico_distances(latents, slow_latents), target).mean(1)


def _mico_distances(first: Tensor, second: Tensor) -> Tensor:
    """U(u, v) = ½ (‖u‖² + ‖v‖²) + 0.1 × their angle, for every pair: [B, B]."""
    first, second = _flat(first), _flat(second)
    with torch.autocast(first.device.type, enabled=False):  # In bfloat16, angles below 5° would vanish.
        products = first @ second.T
    rows, columns = (torch.linalg.vector_norm(flat, dim=1) for flat in (first, second))
    lengths = rows[:, None] * columns
    cosines = (lengths > 0) * products / lengths.clamp(min=_TINY)  # A zero latent has no angle, and takes no gradient.
    angles = torch.atan2((1 - cosines.square()).clamp(min=_TINY).sqrt(), cosines)
    return (rows[:, None].square() + columns.square()) / 2 + 0.1 * angles


def crar(latents: Tensor, next_latents: Tensor, continues: Tensor) -> Tensor:
    """Repels a random partner, and the successor less, inside the unit box (François-Lavet et al., 2019)."""

    def closeness(first: Tensor, second: Tensor) -> Tensor:
        return (-5 * (first - second).square().sum(1).clamp(1e-6, 10).sqrt()).exp()

    flat = _flat(latents)
    outside = (flat.square().amax(1) - 1).clamp(0, 100)
    return closeness(flat, flat.roll(1, 0)) + 0.2 * continues * closeness(flat, _flat(next_latents)) + outside


def contrastive(queries: Tensor, keys: Tensor) -> Tensor:
    """−log softmaxⱼ(qᵢ · kⱼ) at j = i (Laskin, Srinivas and Abbeel, 2020)."""
    return -(queries @ keys.T).float().log_softmax(1).diagonal()


def _flat(latents: Tensor) -> Tensor:
    return latents.flatten(1).float()


def _huber(first: Tensor, second: Tensor) -> Tensor:
    return F.huber_loss(first, second, reduction="none")
