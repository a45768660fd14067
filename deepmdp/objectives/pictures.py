"""What the objective needs from frame stacks [B, frames, height, width] of uint8."""

import torch
from torch import Tensor
from torch.nn import functional as F

MOST_SHIFT = 4


def newest_frames(stacks: Tensor) -> Tensor:
    """[B, height × width] in 0 to 1. The older frames of a next observation are known already."""
    return stacks[:, -1].flatten(1) / 255


def shifted(stacks: Tensor) -> Tensor:
    """Each stack moved by its own few pixels, with black coming in: a random crop that keeps the size."""
    count, _, height, width = stacks.shape
    crops = F.pad(stacks, (MOST_SHIFT,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    rows, columns = torch.randint(2 * MOST_SHIFT + 1, (2, count), device=stacks.device)
    return crops[torch.arange(count, device=stacks.device), :, rows, columns]
