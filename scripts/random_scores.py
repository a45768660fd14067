"""Measure uniform random play, at the training protocol, on the games that have no published scores."""

import statistics
import sys

import numpy as np

from atari.config import AtariConfig
from atari.emulator import Emulators
from deepmdp.games import MEASURED_RANDOM_SCORES
from deepmdp.runs import playing
from deepmdp.suites.mujoco.config import TASKS, MujocoConfig
from deepmdp.suites.mujoco.env import DistractedTask

EPISODES = 100
MOST_STEPS = 500_000  # Random play in ElevatorAction lasts over 10,000 steps a game.


def random_scores(game: str) -> list[float]:
    emulator = Emulators(AtariConfig.resolve({"game": game}), count=1, threads=1, seed=0, evaluation=True)
    rng, episodes = np.random.default_rng(0), []
    while len(episodes) < EPISODES and sum(episode.length for episode in episodes) < MOST_STEPS:
        emulator.send(rng.integers(emulator.action_count, size=1))
        episodes += emulator.receive().episodes.values()
    return [episode.score for episode in episodes]


def random_mujoco_scores(task: str) -> list[float]:
    config, rng = MujocoConfig.resolve({"task": task}), np.random.default_rng(0)

    def policy(observations):
        return rng.uniform(-1, 1, (len(observations), config.shapes[1]))

    return [episode.score for episode in playing.play(lambda: DistractedTask(config), lambda: policy, 30, seed=0)]


if __name__ == "__main__":
    for game in sys.argv[1:] or [*MEASURED_RANDOM_SCORES, *TASKS]:
        scores = random_mujoco_scores(game) if game in TASKS else random_scores(game)
        error = statistics.stdev(scores) / len(scores) ** 0.5
        print(f"{game:<26}{statistics.fmean(scores):10.1f} ± {error:.1f} over {len(scores)} games", flush=True)
