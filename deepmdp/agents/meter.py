"""Running means of the losses, kept on the device so that an update reads nothing back."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn


class LossMeter(nn.Module):
    sums: Tensor
    count: Tensor

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.register_buffer("sums", torch.zeros(len(self.names), dtype=torch.float64))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @torch.no_grad()
    def add(self, terms: Mapping[str, Tensor]) -> None:
        self.sums += torch.stack([terms[name] for name in self.names]).mean(1)
        self.count += 1

    def drain(self) -> dict[str, float]:
        """The means since the last call, or nothing if there was no update."""
        count, sums = int(self.count), self.sums.tolist()
        self.sums.zero_()
        self.count.zero_()
        return {f"loss/{name}": total / count for name, total in zip(self.names, sums, strict=True) if count}
