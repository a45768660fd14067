"""Measure uniform random play, at the training protocol, on the games that have no published scores."""

import statistics
import sys

import numpy as np

from atari.config import AtariConfig
from atari.emulator import Emulators
from deepmdp.games import MEASURED_RANDOM_SCORES

EPISODES = 100


def random_scores(game: str) -> list[float]:
    emulator = Emulators(AtariConfig.resolve({"game": game}), count=1, threads=1, seed=0, evaluation=True)
    rng, scores = np.random.default_rng(0), []
    while len(scores) < EPISODES:
        emulator.send(rng.integers(emulator.action_count, size=1))
        scores += [episode.score for episode in emulator.receive().episodes.values()]
    return scores


if __name__ == "__main__":
    for game in sys.argv[1:] or MEASURED_RANDOM_SCORES:
        scores = random_scores(game)
        print(
            f"{game:<16}{statistics.fmean(scores):10.1f} ± {statistics.stdev(scores) / EPISODES**0.5:.1f}", flush=True
        )
