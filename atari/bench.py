"""Training speed at steady state: past the warm-up, and acting with the network at every step."""

import contextlib
import dataclasses
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from atari.config import AtariConfig, BenchConfig
from atari.training import Trainer
from deepmdp.runs import machine
from deepmdp.runs.hardware import Hardware

WARMUP_STEPS = 400
SETTLING_STEPS = 200  # Graph capture and kernel selection happen in these.
REPLAY_CAPACITY = 100_000


def bench(options: BenchConfig) -> tuple[list[float], Hardware]:
    """Steps per second of each of `options.runs` simultaneous runs."""
    if options.runs == 1:
        return [_measure(options, threading.Barrier(1))], Hardware.choose(options)
    options = dataclasses.replace(options, threads=options.threads or max(1, machine.cores() // options.runs))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(options.runs, context) as pool:
        start = manager.Barrier(options.runs)
        speeds = list(pool.map(_measure, [options] * options.runs, [start] * options.runs))
    return speeds, Hardware.choose(options)


def _measure(options: BenchConfig, start: threading.Barrier) -> float:
    settings = {"game": options.game, "agent": options.agent, "envs": options.envs, "epsilon_decay_steps": 1}
    warmup = max(WARMUP_STEPS, 25 * options.envs)
    with contextlib.ExitStack() as stack:
        stack.callback(start.abort)  # A run that fails must not leave the others waiting.
        config = AtariConfig.resolve({**settings, "warmup_steps": warmup, "replay_capacity": REPLAY_CAPACITY})
        hardware = Hardware.choose(options)
        stack.enter_context(hardware.activated())
        trainer = Trainer(config, hardware, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(trainer.close)
        while trainer.step < warmup + SETTLING_STEPS:
            trainer.advance()
        with contextlib.suppress(threading.BrokenBarrierError):
            start.wait()
        first_step, began = trainer.step, time.perf_counter()
        while time.perf_counter() - began < options.seconds:
            trainer.advance()
        trainer.learner.meter.drain()  # Waits for a GPU to finish.
        return (trainer.step - first_step) / (time.perf_counter() - began)
