"""A quick test of an agent's representation: how well does it learn to evaluate random play?

Trains on random play to predict the random policy's return, then correlates Q with the real return on held-out play.
Usage: python scripts/probe.py [--updates 4000] [flags of `deepmdp train`]
"""

import sys
import time

import numpy as np
import torch

from atari import networks
from atari.config import AtariConfig
from atari.emulator import Emulators
from deepmdp.agents import categorical
from deepmdp.agents.c51 import C51
from deepmdp.flags import Parser
from deepmdp.objectives.diagnostics import latent_diagnostics
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware

TRAINING_STEPS, HELD_OUT_STEPS, TARGET_UPDATES = 34_000, 6_000, 100
UNFINISHED_RETURNS = 50  # Each emulator's last steps, whose returns are cut short.


class RandomPolicyC51(C51):
    def _target_distribution(self, next_latents, rewards, continues):
        average = self.target.logits(next_latents).softmax(2).mean(1)
        return categorical.project(average, rewards, self.discount * continues, self.target.support)


def play(emulators, replay, rng, steps):
    """Yield the states, actions and outcome of each random step."""
    for _ in range(steps // emulators.count):
        states, actions = replay.current_states(), rng.integers(emulators.action_count, size=emulators.count)
        emulators.send(actions)
        outcome = emulators.receive()
        replay.add(actions, outcome.rewards, outcome.terminals, outcome.ended, outcome.frames)
        yield states, actions, outcome


def probe(config, updates, hardware):
    rng, emulators = np.random.default_rng(config.seed), Emulators(config, config.envs, hardware.threads, config.seed)
    replay = FrameReplay(emulators.frames, TRAINING_STEPS, hardware.device)
    for _ in play(emulators, replay, rng, TRAINING_STEPS):
        pass
    torch.manual_seed(config.seed)
    parts = (
        networks.make_network(config, emulators.action_count),
        networks.make_objective(config, emulators.action_count),
    )
    learner = RandomPolicyC51(*parts, config, hardware)
    update, began = Graphed(learner.update, learner), time.perf_counter()
    for count in range(1, updates + 1):
        update(*replay.sample(rng, config.batch_size, config.horizon))
        if count % TARGET_UPDATES == 0:
            learner.copy_to_target()
    found = {**learner.meter.drain(), "updates/s": updates / (time.perf_counter() - began)}
    with torch.no_grad(), hardware.autocast():
        held_out = [
            (learner.online.q_values(states).cpu().numpy()[np.arange(len(actions)), actions], outcome)
            for states, actions, outcome in play(emulators, replay, rng, HELD_OUT_STEPS)
        ]
        found |= latent_diagnostics(learner.online.encoder(replay.sample(rng, 512).states[0]))
    returns = [np.zeros(config.envs)]
    for _, outcome in reversed(held_out):
        returns.append(outcome.rewards + config.discount * ~outcome.ended * returns[-1])
    pairs = np.array([[q for q, _ in held_out], returns[:0:-1]])[:, :-UNFINISHED_RETURNS]
    return {"correlation": np.corrcoef(pairs.reshape(2, -1))[0, 1], **found}


if __name__ == "__main__":
    parser = Parser("probe", "[options]", __doc__)
    parser.add_argument("--updates", type=int, default=4_000)
    parser.add_settings(AtariConfig)
    given = parser.given(sys.argv[1:])
    updates = given.pop("updates")
    config = AtariConfig.resolve({"game": "ms_pacman", "discount": 0.9, **given})
    hardware = Hardware.choose(config)
    with hardware.activated():
        print(
            config.title, *(f"{name} {value:.3g}" for name, value in probe(config, updates, hardware).items()), sep="  "
        )
