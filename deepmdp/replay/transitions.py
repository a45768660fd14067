"""Replay for vector observations and continuous actions."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp.replay.archive import RingArchive
from deepmdp.runs.hardware import upload


class Transitions(NamedTuple):
    observations: Tensor  # [B, size]
    actions: Tensor  # [B, size]
    rewards: Tensor  # [B]
    next_observations: Tensor
    continues: Tensor  # [B]; 0 only after a terminal step, so a time-out is bootstrapped from its own successor


class TransitionReplay:
    """A ring in main memory with one row for each transition, and its copy in `folder`."""

    def __init__(
        self, capacity: int, observation_size: int, action_size: int, device: torch.device, folder: Path
    ) -> None:
        self.device = device
        self._widths = [observation_size, action_size, 1, observation_size, 1]
        self._rows = np.empty((capacity, sum(self._widths)), np.float32)
        self._archive = RingArchive(torch.from_numpy(self._rows), capacity, folder)
        self.added = 0

    def add(
        self, observation: NDArray[Any], action: NDArray[Any], reward: float, following: NDArray[Any], terminal: bool
    ) -> None:
        self._rows[self.added % len(self._rows)] = np.concatenate(
            [observation, action, [reward], following, [not terminal]]
        )
        self.added += 1
        self._archive.keep_up(self.added)

    def sample(self, rng: np.random.Generator, size: int) -> Transitions:
        rows = upload(self._rows[rng.integers(min(self.added, len(self._rows)), size=size)], self.device)
        observations, actions, rewards, following, continues = rows.split(self._widths, dim=1)
        return Transitions(observations, actions, rewards[:, 0], following, continues[:, 0])

    def state_dict(self) -> dict[str, Any]:
        return self._archive.state_dict(self.added)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._archive.load_state_dict(state)
        self.added = state["rows"]

    def prune(self, oldest_step: int) -> None:
        self._archive.prune(oldest_step)

    def close(self) -> None:
        self._archive.close()
