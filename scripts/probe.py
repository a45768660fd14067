"""A quick test of agents' representations: how well does each learn to evaluate random play?

Trains on random play to predict the random policy's return, then correlates Q with the real return on held-out play.
Usage: python scripts/probe.py [--updates 4000] "AGENT [FLAGS]"… [flags of `deepmdp train`, for every agent]
"""

import shlex
import sys
import time

import numpy as np
import torch

from atari import heads, networks
from atari.config import AtariConfig
from atari.emulator import Emulators
from deepmdp.agents import categorical
from deepmdp.agents.c51 import C51
from deepmdp.flags import Parser
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware

TRAINING_STEPS, HELD_OUT_STEPS, TARGET_UPDATES = 34_000, 6_000, 100
UNFINISHED_RETURNS = 50  # Each emulator's last steps, whose returns are cut short.


class RandomPolicyC51(C51):
    def _target_distribution(self, next_latents, rewards, continues):
        average = self.target.logits(next_latents).softmax(2).mean(1)
        return categorical.project(average, rewards, self.discount * continues, self.target.support)


class RandomPlay:
    """A replay to train on, and the states, actions and real returns of the play that followed."""

    def __init__(self, config, hardware):
        self.rng = np.random.default_rng(config.seed)
        self.emulators = Emulators(config, config.envs, hardware.threads, config.seed)
        self.replay = FrameReplay(self.emulators.frames, TRAINING_STEPS, hardware.device)
        for _ in range(TRAINING_STEPS // config.envs):
            self.step(self.replay)
        stacks = FrameReplay(self.emulators.frames, config.envs, hardware.device)
        played = [(stacks.current_states(), *self.step(stacks)) for _ in range(HELD_OUT_STEPS // config.envs)]
        returns = [np.zeros(config.envs)]
        for *_, outcome in reversed(played):
            returns.append(outcome.rewards + config.discount * ~outcome.ended * returns[-1])
        kept = slice(4, -UNFINISHED_RETURNS)  # The first stacks lack their older frames.
        self.returns = np.concatenate(returns[:0:-1][kept])
        self.states = torch.cat([states for states, *_ in played[kept]])
        self.actions = np.concatenate([actions for _, actions, _ in played[kept]])

    def step(self, replay):
        actions = self.rng.integers(self.emulators.action_count, size=self.emulators.count)
        self.emulators.send(actions)
        outcome = self.emulators.receive()
        replay.add(actions, outcome.rewards, outcome.terminals, outcome.ended, outcome.frames)
        return actions, outcome


def probe(config, play, updates, hardware):
    torch.manual_seed(config.seed)
    rng, actions = np.random.default_rng(config.seed), play.emulators.action_count
    parts = networks.make_network(config, actions), heads.make_objective(config, actions)
    learner = RandomPolicyC51(*parts, config, hardware)
    update, began = Graphed(learner.update, learner), time.perf_counter()
    for count in range(1, updates + 1):
        update(*play.replay.sample(rng, config.batch_size, config.horizon))
        if count % TARGET_UPDATES == 0:
            learner.copy_to_target()
            losses = learner.meter.drain()
    speed = updates / (time.perf_counter() - began)
    with torch.no_grad(), hardware.autocast():
        values = torch.cat([learner.online.q_values(states) for states in play.states.split(64)]).cpu().numpy()
    found = learner.diagnose([play.replay.sample(rng, 512)])
    correlation = np.corrcoef(values[np.arange(len(values)), play.actions], play.returns)[0, 1]
    return {"correlation": correlation, "updates/s": speed, **found, **losses}


if __name__ == "__main__":
    parser = Parser("probe", "[options]", __doc__)
    parser.add_argument("agents", nargs="*")
    parser.add_argument("--updates", type=int)
    parser.add_settings(AtariConfig)
    shared = {"game": "ms_pacman", "discount": 0.9, **parser.given(sys.argv[1:])}
    updates = max(shared.pop("updates", 4_000), TARGET_UPDATES)
    configs = {
        agent: AtariConfig.resolve(parser.given(["--agent", *shlex.split(agent)]), shared)
        for agent in shared.pop("agents", AtariConfig.presets)
    }
    first = next(iter(configs.values()))
    hardware = Hardware.choose(first)
    with hardware.activated():
        play = RandomPlay(first, hardware)
        for agent, config in configs.items():
            found = probe(config, play, updates, hardware)
            print(agent, *(f"{name} {value:.3g}" for name, value in found.items()), sep="  ", flush=True)
