"""Where a training step's time goes on a CPU, and how much faster it is than in float32.

Usage: python scripts/profile_training.py atari|mujoco|minigrid [flags of that suite's training command]
"""

import collections
import dataclasses
import pkgutil
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

from deepmdp.cli import SUITES
from deepmdp.flags import Parser
from deepmdp.runs.hardware import Hardware

ROUNDS, SECONDS = 7, 1.0
SETTLED = {"warmup_steps": 1_000, "epsilon_decay_steps": 1, "replay_capacity": 20_000}
PARTS = {
    "Convolutions": "conv",
    "LSTM": "rnn_layer",
    "Matrix products": r"aten::(add|badd)?b?mm",
    "Adam": "adam",
    "Casts and copies": "copy|aten::to$",
    "Other operations": "",
}


def steps_per_second(trainer) -> float:
    began, first = time.perf_counter(), trainer.step
    # Ends on an update, so that no round is flattered by the cheap steps between two.
    while time.perf_counter() - began < SECONDS or trainer.step % getattr(trainer.config, "update_period", 1):
        trainer.advance()
    return (trainer.step - first) / (time.perf_counter() - began)


def shares(trainer) -> dict[str, float]:
    with torch.profiler.profile() as profile:
        began = time.perf_counter()
        steps_per_second(trainer)
        microseconds = 1e6 * (time.perf_counter() - began)
    found = collections.Counter()
    for event in profile.key_averages():
        part = next(part for part, pattern in PARTS.items() if re.search(pattern, event.key))
        found[part] += event.self_cpu_time_total / microseconds
    return {**{part: found[part] for part in PARTS}, "Python, sampling and the environment": 1 - found.total()}


def product_rate(dtype: torch.dtype) -> float:
    """GFLOP/s on large matrices, which is the most that these cores can do."""
    matrix, times = torch.randn(1024, 1024).to(dtype), []
    for _ in range(20):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return 2 * 1024**3 / statistics.median(times) / 1e9


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in SUITES:
        sys.exit(__doc__)
    suite, parser = SUITES[sys.argv[1]], Parser("profile", "[options]", __doc__)
    parser.add_settings(suite.config)
    settled = {name: value for name, value in SETTLED.items() if name in suite.config.types()}
    config = suite.config.resolve(parser.given(sys.argv[2:]), {**settled, "device": "cpu"})
    hardware = Hardware.choose(config)
    with tempfile.TemporaryDirectory() as folder, hardware.activated():
        make = pkgutil.resolve_name(f"{suite.package}.training:Trainer")
        fast = make(config, hardware, Path(folder, "fast"))
        plain = make(config, dataclasses.replace(hardware, dtype=torch.float32), Path(folder, "plain"))
        for trainer in (fast, plain):
            while trainer.step < config.warmup_steps:
                trainer.advance()
            steps_per_second(trainer)
        rounds = [(steps_per_second(fast), steps_per_second(plain)) for _ in range(ROUNDS)]  # In turns: speeds drift.
        speed, ratio = map(statistics.median, zip(*((ours, ours / other) for ours, other in rounds), strict=True))
        print(f"{speed:.1f} steps/s, {ratio:.2f}× float32 ({hardware})")
        print(f"Large matrix products reach {product_rate(hardware.dtype):.0f} GFLOP/s")
        for part, share in shares(fast).items():
            print(f"{share:5.0%}  {part}")
        fast.close()
        plain.close()
