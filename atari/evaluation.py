"""Whole games played apart from training."""

import functools
import os
from pathlib import Path

from torch import Tensor

from atari import video as videos
from atari.acting import choose_actions
from atari.config import AtariConfig
from atari.emulator import Emulators
from atari.networks import load_network
from deepmdp.agents.c51 import greedy_actions
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs import evaluation, seeding
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Episode
from deepmdp.runs.progress import Progress

MOST_EMULATORS = 16
REDRAW_STEPS = 100


def evaluate(
    run: str | os.PathLike[str], video: str | os.PathLike[str] | None = None, *, quiet: bool = False, **settings: object
) -> list[Episode]:
    """`deepmdp evaluate`, with its flags as keyword arguments. Adds the episodes to the run's evaluations.csv."""
    if video is not None:
        videos.check_path(Path(video))
    to_film = []

    def play_and_record(
        config: AtariConfig, weights: dict[str, Tensor], hardware: Hardware, count: int, seed: int
    ) -> list[Episode]:
        episodes, first = play(config, weights, hardware, count, seed, quiet)
        to_film.append((config, first))
        return episodes

    episodes = evaluation.evaluate(run, AtariConfig, play_and_record, settings)
    if video is not None:
        videos.write(Path(video), *to_film[0])
    return episodes


def play(
    config: AtariConfig, weights: dict[str, Tensor], hardware: Hardware, episodes: int, seed: int, quiet: bool = True
) -> tuple[list[Episode], videos.Recording]:
    """The episodes, and what is needed to film the first.

    Each emulator owes a fixed number. Taking the first to finish would favour short games.
    """
    rounds = -(-episodes // MOST_EMULATORS)
    emulators = Emulators(config, -(-episodes // rounds), hardware.threads, seed, evaluation=True)
    owed = [len(range(index, episodes, emulators.count)) for index in range(emulators.count)]
    played: list[list[Episode]] = [[] for _ in owed]
    stacks = FrameReplay(emulators.frames, emulators.count, hardware.device)
    network = load_network(config, weights).for_inference(hardware)
    greedy = Graphed(functools.partial(greedy_actions, network, hardware), network)
    rng = seeding.generator(seed, "exploration")
    scores: list[float] = []
    with Progress(episodes, quiet) as progress:
        while len(scores) < episodes:
            actions = choose_actions(greedy, stacks, emulators, config.eval_epsilon, rng)
            emulators.send(actions)
            outcome = emulators.receive()
            stacks.add(actions, outcome.rewards, outcome.terminals, outcome.ended, outcome.frames)
            counted = {index: end for index, end in outcome.episodes.items() if len(played[index]) < owed[index]}
            for index, episode in counted.items():
                played[index].append(episode)
                scores.append(episode.score)
            if counted or stacks.newest % REDRAW_STEPS == 0:
                headline = f"{len(scores)}/{episodes} games | {stacks.newest:,} steps on each emulator"
                progress.show(len(scores), headline, {"last score": scores[-1]} if scores else {}, log=bool(counted))
    first = videos.Recording(emulators.seed_of(0), bytes(emulators.histories[0][: played[0][0].length]))
    return [episode for done in played for episode in done], first
