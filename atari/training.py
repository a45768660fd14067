"""The inner loop of Atari training, and the Python entry points to it."""

import copy
import functools
import os
from pathlib import Path
from typing import Any

from torch import Tensor

from atari import evaluation, heads, networks
from atari.acting import choose_actions
from atari.config import AtariConfig
from atari.emulator import Emulators
from deepmdp.agents.c51 import C51, greedy_actions
from deepmdp.objectives.diagnostics import DIAGNOSTIC_STATES
from deepmdp.replay.archive import RingArchive
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs import loop, seeding
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Episode


def train(game: str, out: str | os.PathLike[str], *, quiet: bool = False, **settings: Any) -> Path:
    """`deepmdp train`, with its flags as keyword arguments. Returns the run folder."""
    return loop.train(AtariConfig.resolve({"game": game, **settings}), out, Trainer, quiet)


def resume(run: str | os.PathLike[str], *, quiet: bool = False, **changes: Any) -> Path:
    """`deepmdp resume`. `changes` are settings that do not affect learning, such as `steps` or `device`."""
    return loop.resume(run, AtariConfig, changes, Trainer, quiet)


class Trainer:
    """See `deepmdp.runs.trainer.Trainer`."""

    def __init__(self, config: AtariConfig, hardware: Hardware, checkpoint_dir: Path) -> None:
        self.config, self.hardware = config, hardware
        storage = hardware.storage_for(config.replay_bytes)
        self.step = 0
        self.rng = seeding.generator(config.seed, "training")
        self.emulators = Emulators(config, config.envs, hardware.threads, config.seed)
        self.replay = FrameReplay(self.emulators.frames, config.replay_capacity, hardware.device, storage, config.steps)
        self.archive = RingArchive(self.replay.frames, self.replay.rows, checkpoint_dir / "frames")
        # The network draws its weights first, so that a seed gives every agent the same ones.
        network = networks.make_network(config, self.emulators.action_count)
        self.learner = C51(network, heads.make_objective(config, self.emulators.action_count), config, hardware)
        # Updates keep changing the greedy action. Emulators side by side see many of them a step, and would dither.
        self.held = copy.deepcopy(network).for_inference(hardware) if config.hold_steps > 1 else None
        actor = self.held or network
        self._greedy = Graphed(functools.partial(greedy_actions, actor, hardware), actor)
        self._update = Graphed(self.learner.update, self.learner)

    def advance(self) -> list[Episode]:
        config = self.config
        if self.held and self.step // config.envs % config.hold_steps == 0:
            self.held.load_state_dict(self.learner.online.state_dict())
        actions = choose_actions(self._greedy, self.replay, self.emulators, config.epsilon(self.step), self.rng)
        self.emulators.send(actions)
        # The emulators play while we learn. Going through the steps one by one keeps every period exact.
        for step in range(self.step + 1, self.step + config.envs + 1):
            if config.updates_at(step):
                self._update(*self.replay.sample(self.rng, config.batch_size, config.horizon))
            if config.copies_target_at(step):
                self.learner.copy_to_target()
        outcome = self.emulators.receive()
        self.replay.add(actions, outcome.rewards, outcome.terminals, outcome.ended, outcome.frames)
        self.archive.keep_up(self.replay.newest + 1)
        self.step += config.envs
        return list(outcome.episodes.values())

    def measure(self) -> dict[str, float]:
        rng, size = seeding.generator(self.config.seed, "diagnostics", self.step), self.config.batch_size
        found = self.learner.diagnose([self.replay.sample(rng, size) for _ in range(0, DIAGNOSTIC_STATES, size)])
        return {"epsilon": self.config.epsilon(self.step), **self.learner.meter.drain(), **found}

    def play(self, weights: dict[str, Tensor], episodes: int, seed: int) -> list[Episode]:
        return evaluation.play(self.config, weights, self.hardware, episodes, seed)[0]

    def state_dict(self) -> dict[str, Any]:
        return {
            "actor": self.held and self.held.state_dict(),
            "replay": self.replay.state_dict(),
            "frames": self.archive.state_dict(self.replay.newest + 1),
            "emulators": self.emulators.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.held:
            self.held.load_state_dict(state["actor"])
        self.archive.load_state_dict(state["frames"])
        self.replay.load_state_dict(state["replay"])
        self.emulators.load_state_dict(state["emulators"])

    def prune(self, oldest_step: int) -> None:
        self.archive.prune(oldest_step // self.config.envs + 1)

    def close(self) -> None:
        self.archive.close()
