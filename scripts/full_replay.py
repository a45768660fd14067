"""Fill the default replay with random play, then measure memory, checkpoints, resume and speed.

Usage: python scripts/full_replay.py [GAME]
"""

import resource
import statistics
import sys
import tempfile
import time

import psutil

from atari.config import AtariConfig
from atari.training import Trainer
from deepmdp.runs import checkpoints
from deepmdp.runs.folder import RunFolder
from deepmdp.runs.hardware import Hardware

FILL_STEPS = 1_020_000
TIMED_STEPS, ROUNDS = 200, 9


def speed(trainer: Trainer) -> float:
    began, last = time.perf_counter(), trainer.step + TIMED_STEPS
    while trainer.step < last:
        trainer.advance()
    return TIMED_STEPS / (time.perf_counter() - began)


def trainer_for(game: str, warmup: int, hardware: Hardware, folder: RunFolder) -> Trainer:
    config = AtariConfig.resolve({"game": game, "warmup_steps": warmup, "epsilon_decay_steps": 1})
    return Trainer(config, hardware, folder.checkpoint_dir)


def warmed_up(trainer: Trainer) -> Trainer:
    while trainer.step < trainer.config.warmup_steps + 200:
        trainer.advance()
    return trainer


def checkpoint(trainer: Trainer, folder: RunFolder) -> float:
    began = time.perf_counter()
    state = {"trainer": trainer.state_dict(), "learner": trainer.learner.state_dict()}
    trainer.prune(checkpoints.commit(folder, trainer.step, state))
    return time.perf_counter() - began


def measure(game: str, hardware: Hardware, folder: RunFolder) -> None:
    libraries = psutil.Process().memory_info().rss
    trainer = warmed_up(trainer_for(game, FILL_STEPS, hardware, folder))
    print(f"first checkpoint: {checkpoint(trainer, folder):.2f} s", flush=True)
    fresh = warmed_up(trainer_for(game, 400, hardware, RunFolder(folder.path / "fresh")))
    ratios = [speed(trainer) / speed(fresh) for _ in range(ROUNDS)]  # In turns, since a machine's speed drifts.
    del fresh
    print(f"speed with a full replay, over that with an empty one: {statistics.median(ratios):.2f}")
    print(f"second checkpoint: {checkpoint(trainer, folder):.2f} s")
    print(f"on disk: {sum(path.stat().st_size for path in folder.path.rglob('*')) / 1e9:.2f} GB")
    step = trainer.step
    trainer.close()
    del trainer
    began = time.perf_counter()
    trainer = trainer_for(game, FILL_STEPS, hardware, folder)
    trainer.load_state_dict(checkpoints.load(folder.checkpoint_path(step))["trainer"])
    print(f"resume: {time.perf_counter() - began:.0f} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory beyond the libraries' {libraries / 1e9:.2f} GB: {(peak - libraries) / 1e9:.2f} GB")


if __name__ == "__main__":
    game = sys.argv[1] if len(sys.argv) > 1 else "pong"
    hardware = Hardware.choose(AtariConfig.resolve({"game": game}))
    with tempfile.TemporaryDirectory() as directory, hardware.activated():
        measure(game, hardware, RunFolder(directory))
