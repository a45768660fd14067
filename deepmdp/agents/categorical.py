"""Categorical return distributions (Bellemare, Dabney and Munos, 2017). `support` is [N], evenly spaced."""

import torch
from torch import Tensor


def expected_values(logits: Tensor, support: Tensor) -> Tensor:
    """[..., N] → [...]."""
    return (logits.softmax(-1) * support).sum(-1)


def select(logits: Tensor, actions: Tensor) -> Tensor:
    """The logits [B, A, N] of one action [B] each: [B, N]."""
    return logits.gather(1, actions.view(-1, 1, 1).expand(-1, 1, logits.shape[2]))[:, 0]


def project(probabilities: Tensor, rewards: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The distribution of reward + discount × Z on the support (their equation 7): [B, N], [B], [B] → [B, N].

    Every shifted atom gives each support atom a triangular share, so one that lands on an atom is no special case.
    """
    last = len(support) - 1
    shifted = rewards[:, None] + discounts[:, None] * support
    positions = ((shifted - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    atoms = torch.arange(last + 1, device=support.device)
    shares = (1 - (positions[:, :, None] - atoms).abs()).clamp(min=0)
    return (probabilities[:, :, None] * shares).sum(1)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """[B, N], [B, N] → [B]."""
    return -(target * logits.log_softmax(-1)).sum(-1)
