"""The inner loop of MiniGrid training, and the Python entry points to it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp.agents import recurrent_q
from deepmdp.objectives.diagnostics import DIAGNOSTIC_STATES, latent_diagnostics
from deepmdp.replay.sequences import SequenceReplay
from deepmdp.runs import checkpoints, evaluation, loop, playing, seeding
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware, require_memory, upload
from deepmdp.runs.logs import Episode
from deepmdp.suites.minigrid.config import ACTIONS, OBSERVATION_SIZE, VIEW_SIZE, MinigridConfig
from deepmdp.suites.minigrid.env import FlatTask


def train(task: str, out: str | os.PathLike[str], *, quiet: bool = False, **settings: Any) -> Path:
    """`deepmdp minigrid`, with its flags as keyword arguments. Returns the run folder."""
    return loop.train(MinigridConfig.resolve({"task": task, **settings}), out, Trainer, quiet)


def resume(run: str | os.PathLike[str], *, quiet: bool = False, **changes: Any) -> Path:
    return loop.resume(run, MinigridConfig, changes, Trainer, quiet)


def evaluate(run: str | os.PathLike[str], **settings: Any) -> list[Episode]:
    return evaluation.evaluate(run, MinigridConfig, play, settings)


def play(
    config: MinigridConfig, weights: dict[str, Tensor], hardware: Hardware, episodes: int, seed: int
) -> list[Episode]:
    networks = checkpoints.filled(recurrent_q.Networks(OBSERVATION_SIZE, ACTIONS, config), weights).to(hardware.device)

    def make_policy() -> playing.Policy:
        memories = torch.zeros(1, networks.memory_size, device=hardware.device)

        def policy(observations: NDArray[np.uint8]) -> NDArray[np.int64]:
            nonlocal memories
            actions, memories = networks.act(
                upload(observations, hardware.device), memories.expand(len(observations), -1)
            )
            return actions.cpu().numpy()

        return policy

    return playing.play(lambda: FlatTask(config), make_policy, episodes, seed)


class Trainer:
    """See `deepmdp.runs.trainer.Trainer`."""

    def __init__(self, config: MinigridConfig, hardware: Hardware, checkpoint_dir: Path) -> None:
        require_memory(config.needs().replay)
        self.config, self.hardware, self.step = config, hardware, 0
        self.rng = seeding.generator(config.seed, "training")
        self.player = playing.Player(FlatTask(config), config.seed)
        networks = recurrent_q.Networks(OBSERVATION_SIZE, ACTIONS, config)
        objective = recurrent_q.make_objective(VIEW_SIZE, ACTIONS, config, config)
        self.learner = recurrent_q.RecurrentQ(networks, objective, VIEW_SIZE, config, hardware)
        sizes = OBSERVATION_SIZE, networks.memory_size
        self.replay = SequenceReplay(config, config.replay_capacity, sizes, hardware.device, checkpoint_dir)
        self.memories = [np.zeros(networks.memory_size, np.float32)]  # Before each observation of this episode.
        self._act = Graphed(networks.act, networks)
        self._update = Graphed(self.learner.update, self.learner)

    def advance(self) -> list[Episode]:
        config, inputs = self.config, (self.player.observation, self.memories[-1])
        greedy, memory = self._act(*(upload(part[None], self.hardware.device) for part in inputs))
        self.memories.append(memory[0].cpu().numpy())
        explores = self.rng.random() < config.epsilon(self.step)
        played, terminal, episode = self.player.step(int(self.rng.integers(ACTIONS) if explores else greedy))
        if episode:
            self.replay.add(played, np.array(self.memories), terminal)
            del self.memories[1:]
        self.step += 1
        if self.step > config.warmup_steps and self.step % config.update_period == 0 and len(self.replay):
            self._update(*self.replay.sample(self.rng, config.batch_size))
        return [episode] if episode else []

    @torch.no_grad()
    def measure(self) -> dict[str, float]:
        found = {"epsilon": self.config.epsilon(self.step), **self.learner.meter.drain()}
        if len(self.replay):
            batch = self.replay.sample(seeding.generator(self.config.seed, "diagnostics", self.step), DIAGNOSTIC_STATES)
            latents = self.learner.unroll(self.learner.online.encoder, batch)
            found |= latent_diagnostics(latents[: self.config.window][batch.valid > 0])
        return found

    def play(self, weights: dict[str, Tensor], episodes: int, seed: int) -> list[Episode]:
        return play(self.config, weights, self.hardware, episodes, seed)

    def state_dict(self) -> dict[str, Any]:
        memories = torch.tensor(np.array(self.memories))
        return {"replay": self.replay.state_dict(), "player": self.player.state_dict(), "memories": memories}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.player.load_state_dict(state["player"])
        self.memories = list(state["memories"].numpy()[: len(self.player.trajectory.observations)])

    def prune(self, oldest_step: int) -> None:
        self.replay.prune(oldest_step)

    def close(self) -> None:
        self.replay.close()
