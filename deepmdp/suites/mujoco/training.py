"""The inner loop of MuJoCo training, and the Python entry points to it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp.agents import td3
from deepmdp.objectives.diagnostics import DIAGNOSTIC_STATES, latent_diagnostics
from deepmdp.objectives.losses import mean_of
from deepmdp.replay.transitions import TransitionReplay
from deepmdp.runs import checkpoints, evaluation, loop, playing, seeding
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware, require_memory, upload
from deepmdp.runs.logs import Episode
from deepmdp.suites.mujoco.config import MujocoConfig
from deepmdp.suites.mujoco.env import DistractedTask


def train(task: str, out: str | os.PathLike[str], *, quiet: bool = False, **settings: Any) -> Path:
    """`deepmdp mujoco`, with its flags as keyword arguments. Returns the run folder."""
    return loop.train(MujocoConfig.resolve({"task": task, **settings}), out, Trainer, quiet)


def resume(run: str | os.PathLike[str], *, quiet: bool = False, **changes: Any) -> Path:
    return loop.resume(run, MujocoConfig, changes, Trainer, quiet)


def evaluate(run: str | os.PathLike[str], **settings: Any) -> list[Episode]:
    return evaluation.evaluate(run, MujocoConfig, play, settings)


def play(
    config: MujocoConfig, weights: dict[str, Tensor], hardware: Hardware, episodes: int, seed: int
) -> list[Episode]:
    networks = checkpoints.filled(td3.Networks(*config.shapes, config, config), weights).to(hardware.device)
    torch.manual_seed(seed)  # A Gaussian encoder is sampled.

    def policy(observations: NDArray[np.float32]) -> NDArray[np.float32]:
        return networks.act(upload(observations, hardware.device)).cpu().numpy()

    return playing.play(lambda: DistractedTask(config), lambda: policy, episodes, seed)


class Trainer:
    """See `deepmdp.runs.trainer.Trainer`."""

    def __init__(self, config: MujocoConfig, hardware: Hardware, checkpoint_dir: Path) -> None:
        require_memory(config.needs().replay)
        self.config, self.hardware, self.step = config, hardware, 0
        self.rng = seeding.generator(config.seed, "training")
        self.player = playing.Player(DistractedTask(config), config.seed)
        self.replay = TransitionReplay(
            config.replay_capacity, *config.shapes, hardware.device, checkpoint_dir / "steps"
        )
        networks = td3.Networks(*config.shapes, config, config)
        self.learner = td3.TD3(networks, td3.make_objective(*config.shapes, config, config), config, hardware)
        self._act = Graphed(networks.act, networks)
        self._update = Graphed(self.learner.update, self.learner)

    def advance(self) -> list[Episode]:
        config, device, observation = self.config, self.hardware.device, self.player.observation
        learning, noise, size = self.step >= config.warmup_steps, config.noise(self.step), config.shapes[1]
        if learning:
            action = self._act(upload(observation[None], device))[0].cpu().numpy() + self.rng.normal(0, noise, size)
        else:
            action = self.rng.uniform(-1, 1, size)
        action = action.clip(-1, 1).astype(np.float32)
        played, terminal, episode = self.player.step(action)
        self.replay.add(observation, action, played.rewards[-1], played.observations[-1], terminal)
        if learning:
            self._update(torch.full((), noise, device=device), *self.replay.sample(self.rng, 2 * config.batch_size))
        self.step += 1
        return [episode] if episode else []

    @torch.no_grad()
    def measure(self) -> dict[str, float]:
        batch = self.replay.sample(seeding.generator(self.config.seed, "diagnostics", self.step), DIAGNOSTIC_STATES)
        # The noise of sampled latents would hide a collapse.
        found = latent_diagnostics(mean_of(self.learner.online.encoder(batch.observations)))
        return {"noise": self.config.noise(self.step), **self.learner.meter.drain(), **found}

    def play(self, weights: dict[str, Tensor], episodes: int, seed: int) -> list[Episode]:
        return play(self.config, weights, self.hardware, episodes, seed)

    def state_dict(self) -> dict[str, Any]:
        return {"replay": self.replay.state_dict(), "player": self.player.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.player.load_state_dict(state["player"])

    def prune(self, oldest_step: int) -> None:
        self.replay.prune(oldest_step)

    def close(self) -> None:
        self.replay.close()
