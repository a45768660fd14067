"""Measures that show a collapsing latent, which the losses do not."""

import torch
from torch import Tensor

DIAGNOSTIC_STATES = 512
RANK_THRESHOLD = 0.01


@torch.no_grad()
def latent_diagnostics(latents: Tensor) -> dict[str, float]:
    """Spread, norm, live fraction and rank of latents [N, ...]."""
    flat = latents.flatten(1).float()
    centred = (flat - flat.mean(0)).double()
    # The Gram matrix's eigenvalues are the squared singular values, at a fraction of the cost.
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    squares = torch.linalg.eigvalsh(gram.cpu())
    varies = bool((flat != flat[0]).any())  # Rounding in the mean would give a constant latent rank 1.
    return {
        "latent/spread": centred.norm(dim=1).mean().item(),
        "latent/norm": flat.norm(dim=1).mean().item(),
        "latent/live_fraction": (flat != 0).any(0).float().mean().item(),
        "latent/rank": int((squares > RANK_THRESHOLD**2 * squares[-1]).sum()) if varies else 0,
    }
