"""Replay for a recurrent agent: whole episodes, stored once as bytes and sampled in windows."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp.agents.config import LONGEST_EPISODE, RecurrentQConfig
from deepmdp.replay.archive import RingArchive
from deepmdp.runs.hardware import upload
from deepmdp.runs.playing import Trajectory


class Windows(NamedTuple):
    """B windows of T training steps. Each has L steps of burn-in before it and N of look-ahead after it."""

    observations: Tensor  # [L + T + N, B, size], uint8
    present: Tensor  # [L + T + N, B]; 0 where the episode has no observation
    memories: Tensor  # [B, size]: the actor's own, before the first observation that is present
    actions: Tensor  # [T, B]
    rewards: Tensor  # [T, B]
    valid: Tensor  # [T, B]; 0 past the episode's last step
    returns: Tensor  # [T, B]: the discounted rewards of up to N steps
    reach: Tensor  # [T, B]: the step to bootstrap from, counted from the window's start
    discounts: Tensor  # [T, B]: of that bootstrap; 0 if the state there is terminal


class _Ring:
    """Records of one type, by the number of records ever added, with their copy on disk."""

    def __init__(self, capacity: int, fields: list[tuple[Any, ...]], folder: Path) -> None:
        self.records = np.zeros(capacity, fields)
        raw = torch.from_numpy(self.records.view(np.uint8).reshape(capacity, -1))
        self.archive, self.added = RingArchive(raw, capacity, folder), 0

    def __getitem__(self, numbers: Any) -> Any:
        return self.records[numbers % len(self.records)]

    def extend(self, count: int, **columns: Any) -> None:
        places = np.arange(self.added, self.added + count) % len(self.records)
        for name, values in columns.items():
            self.records[name][places] = values
        self.added += count
        self.archive.keep_up(self.added)


class SequenceReplay:
    def __init__(
        self, config: RecurrentQConfig, capacity: int, sizes: tuple[int, int], device: torch.device, folder: Path
    ) -> None:
        """`sizes` are those of an observation and of the actor's memory. `capacity` is in steps."""
        self.config, self.device = config, device
        step = [("observation", "u1", sizes[0]), ("action", "u1"), ("reward", "f4")]
        window = [("episode", "i8"), ("length", "i8"), ("offset", "i8"), ("terminal", "?"), ("memory", "f4", sizes[1])]
        self._steps = _Ring(capacity, step, folder / "steps")
        # Twice what the steps would fill, since an episode's last window may be short.
        self._windows = _Ring(2 * capacity // config.window, window, folder / "windows")
        self._oldest = 0

    def __len__(self) -> int:
        return self._windows.added - self._oldest

    def add(self, episode: Trajectory, memories: NDArray[np.float32], terminal: bool) -> None:
        """`memories[t]` is the actor's before it saw observation t."""
        length, first = len(episode.actions), self._steps.added
        actions, rewards = [*episode.actions, 0], [*episode.rewards, 0]
        self._steps.extend(length + 1, observation=episode.observations, action=actions, reward=rewards)
        offsets = np.arange(0, length, self.config.window)
        memory = memories[np.maximum(offsets - self.config.burn_in, 0)]
        self._windows.extend(
            len(offsets), episode=first, length=length, offset=offsets, terminal=terminal, memory=memory
        )
        self._oldest = max(self._oldest, self._windows.added - len(self._windows.records))
        while self._windows[self._oldest]["episode"] < self._steps.added - len(self._steps.records):
            self._oldest += 1

    def sample(self, rng: np.random.Generator, size: int) -> Windows:
        config, windows = self.config, self._windows[self._oldest + rng.integers(len(self), size=size)]
        times = windows["offset"] + np.arange(-config.burn_in, config.window + config.n_step)[:, None]
        present = (times >= 0) & (times <= windows["length"])
        steps = self._steps[windows["episode"] + times * present]
        rewards = (steps["reward"] * present)[config.burn_in :]
        left = np.maximum(windows["length"] - times[config.burn_in :][: config.window], 0)
        ahead = np.minimum(left, config.n_step)
        returns = sum(config.discount**k * rewards[k : k + config.window] for k in range(config.n_step))
        discounts = config.discount**ahead * ~(windows["terminal"] & (ahead == left))
        parts: tuple[tuple[Any, str], ...] = (
            (steps["observation"], "u1"),
            (present, "f4"),
            (windows["memory"], "f4"),
            (steps["action"][config.burn_in :][: config.window], "i8"),
            (rewards[: config.window], "f4"),
            (left > 0, "f4"),
            (returns, "f4"),
            (np.arange(config.window)[:, None] + ahead, "i8"),
            (discounts, "f4"),
        )
        return Windows(*(upload(np.array(values, kind, order="C"), self.device) for values, kind in parts))

    def state_dict(self) -> dict[str, Any]:
        rings = [ring.archive.state_dict(ring.added) for ring in (self._steps, self._windows)]
        return {"rings": rings, "oldest": self._oldest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for ring, saved in zip((self._steps, self._windows), state["rings"], strict=True):
            ring.archive.load_state_dict(saved)
            ring.added = saved["rows"]
        self._oldest = state["oldest"]

    def prune(self, oldest_step: int) -> None:
        stored = max(oldest_step - LONGEST_EPISODE, 0)  # At least; the episode under way was not stored yet.
        self._steps.archive.prune(stored)
        self._windows.archive.prune(stored // self.config.window)

    def close(self) -> None:
        self._steps.archive.close()
        self._windows.archive.close()
