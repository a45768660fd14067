"""Small stand-ins that several test files use."""

import dataclasses
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from atari import heads, networks
from atari.config import AtariConfig
from deepmdp.agents.adam import Adam
from deepmdp.agents.c51 import C51
from deepmdp.agents.meter import LossMeter
from deepmdp.cli import SUITES
from deepmdp.replay.frames import Batch
from deepmdp.runs.config import RunConfig
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Episode
from deepmdp.settings import flag, setting

ROOT = Path(__file__).parents[1]

# Real Atari in seconds: the replay wraps, episodes end and are cut, and the target is copied.
TINY = {
    "game": "breakout",
    "steps": 480,
    "envs": 2,
    "warmup_steps": 200,
    "update_period": 16,
    "batch_size": 4,
    "target_period": 90,
    "epsilon_decay_steps": 400,
    "replay_capacity": 150,
    "max_episode_frames": 560,
    "log_steps": 10_000,
    "threads": 1,
    "device": "cpu",
}
_SMALL = {"hidden": 16, "batch_size": 8, "eval_steps": 0, "threads": 1, "device": "cpu"}
SMALL_RUNS = {
    "atari": TINY,
    "mujoco": {**_SMALL, "task": "Hopper", "steps": 200, "warmup_steps": 90, "model_hidden": 16, "replay_capacity": 64},
    "minigrid": {**_SMALL, "task": "LavaGapS5", "steps": 600, "warmup_steps": 100},
}


def make_trainer(suite, folder, hardware=None, **settings):
    """Of a task suite. On MuJoCo the task is HalfCheetah, unless `settings` say otherwise."""
    small = {**SMALL_RUNS[suite], **({"task": "HalfCheetah"} if suite == "mujoco" else {})}
    trainer_class = pkgutil.resolve_name(f"{SUITES[suite].package}.training:Trainer")
    return trainer_class(SUITES[suite].config.resolve({**small, **settings}), hardware or Hardware(), folder)


def as_flags(settings):
    return [str(word) for name, value in settings.items() for word in (flag(name), value)]


def start_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests"), *sys.path])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **{**pipes, **options})


def read_metrics(folder):
    return [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]


def assert_same(first, second):
    """Bit-for-bit equality of nested state."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second


def make_learner(hardware=None, actions=4, **settings):
    config = AtariConfig.resolve({"game": "pong", **settings})
    torch.manual_seed(0)
    network = networks.make_network(config, actions)
    return C51(network, heads.make_objective(config, actions), config, hardware or Hardware())


def random_batch(size=3, horizon=1, seed=0, device="cpu"):
    rng = np.random.default_rng(seed)
    parts = (
        rng.integers(256, size=(horizon + 1, size, 4, 84, 84), dtype=np.uint8),
        rng.integers(4, size=(horizon, size)),
        rng.integers(-1, 2, size=(horizon, size)).astype("f4"),
        np.tile(np.arange(size) > 0, (horizon, 1)).astype("f4"),
    )
    return Batch(*(torch.from_numpy(part).to(device) for part in parts))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyConfig(RunConfig):
    suite = "toy"
    environment_settings = ("task",)
    task: str = setting("square", "what is minimised")
    rate: float = setting(0.1, "step size")


class ToyTrainer:
    """A suite whose steps cost nothing, for testing the outer loop. `hook` is called after each step."""

    def __init__(self, config, hardware, checkpoint_dir, hook=None):
        self.step, self.hook, self.rng = 0, hook, np.random.default_rng(0)
        network = nn.Linear(2, 1)
        optimiser = Adam(network.parameters(), config.rate)
        self.learner = nn.ModuleDict(
            {"online": network, "objective": nn.Identity(), "optimiser": optimiser, "meter": LossMeter(["toy"])}
        )

    def advance(self):
        losses = self.learner.online(torch.randn(4, 2) + self.rng.random())[:, 0].square()
        self.learner.optimiser.minimise(losses.mean())
        self.learner.meter.add({"toy": losses})
        self.step += 1
        if self.hook:
            self.hook(self)
        return [Episode(losses[0].item(), 3, False)] if self.step % 3 == 0 else []

    def measure(self):
        return self.learner.meter.drain()

    def play(self, weights, episodes, seed):
        torch.randn(1)
        return [Episode(self.step, 1, False)] * episodes

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass

    def prune(self, oldest_step):
        pass

    def close(self):
        pass


def in_browser(page, script):
    """Open a page in headless Chromium, and return what the JavaScript function body `script` returns."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    probe = page.with_name("probe.html")
    report = f"document.body.textContent = encodeURIComponent(JSON.stringify((() => {{ {script} }})()))"
    probe.write_text(page.read_text() + f"<script>onload = () => {{ {report} }}</script>")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update" + (" --no-sandbox" if os.geteuid() == 0 else "")
    command = [chromium, *flags.split(), f"--user-data-dir={page.parent / 'profile'}", "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(urllib.parse.unquote(dom.rpartition("<body>")[2].partition("</body>")[0]))
