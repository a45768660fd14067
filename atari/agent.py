"""A trained agent, for use from Python."""

import dataclasses
import os
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from atari import heads, networks
from atari.config import FRAME_SIDE, AtariConfig
from deepmdp.agents.c51 import QNetwork
from deepmdp.errors import UsageError
from deepmdp.objectives.objective import Objective
from deepmdp.replay.frames import STACK
from deepmdp.runs import checkpoints
from deepmdp.runs.config import HardwareConfig
from deepmdp.runs.folder import RunFolder
from deepmdp.runs.hardware import Hardware

_STATE_SHAPE = (STACK, FRAME_SIDE, FRAME_SIDE)
_CHUNK = 128  # Bounds the memory that a large batch takes.


@dataclasses.dataclass(frozen=True)
class Agent:
    """Observations are uint8 frame stacks [..., 4, 84, 84], oldest frame first. Results lie on the agent's device."""

    config: AtariConfig
    step: int
    network: QNetwork
    objective: Objective

    def encode(self, observations: ArrayLike | Tensor) -> Tensor:
        """The latents: [..., 11, 11, 64], or [..., 512] with a dense transition model."""
        return self._apply(self.network.encoder, observations)

    def q_values(self, observations: ArrayLike | Tensor) -> Tensor:
        """Expected discounted sums of clipped rewards: [..., actions]."""
        return self._apply(self.network.q_values, observations)

    def act(self, observations: ArrayLike | Tensor) -> Tensor:
        """The greedy actions, as indices into the game's minimal action set: [...]."""
        return self.q_values(observations).argmax(-1)

    @torch.no_grad()
    def _apply(self, function: Callable[[Tensor], Tensor], observations: ArrayLike | Tensor) -> Tensor:
        if not isinstance(observations, Tensor):
            observations = torch.from_numpy(np.require(observations, requirements=["C", "W"]))
        if observations.shape[-3:] != _STATE_SHAPE or observations.dtype != torch.uint8:
            found = f"{observations.dtype} of shape {list(observations.shape)}"
            raise UsageError(f"observations must be uint8 of shape [..., 4, 84, 84], not {found}")
        chunks = observations.reshape(-1, *_STATE_SHAPE).split(_CHUNK)
        results = torch.cat([function(chunk.to(self.network.support.device)) for chunk in chunks])
        return results.reshape(*observations.shape[:-3], *results.shape[1:])


def load_agent(run: str | os.PathLike[str], device: str = "cpu") -> Agent:
    """The final agent of a run or, while it is unfinished, that of its newest checkpoint."""
    folder = RunFolder(run)
    config = folder.read_config(AtariConfig)
    chosen = Hardware.choose(HardwareConfig(device=device)).device
    step, weights = checkpoints.load_weights(folder)
    actions = len(weights["output.bias"]) // config.atoms
    with torch.random.fork_rng([]):
        network = networks.load_network(config, weights)
        objective = checkpoints.filled(
            heads.make_objective(config.without_custom_loss(), actions), weights, "objective."
        )
    return Agent(config, step, network.to(chosen), objective.to(chosen))
