"""Replay for frame stacks, with each frame stored once."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deepmdp.runs.hardware import upload

STACK = 4
_STEP = np.dtype([("action", "u1"), ("reward", "f4"), ("terminal", "?"), ("truncated", "?"), ("age", "u1")], align=True)
_LOOK_BACK = np.arange(STACK - 1, -1, -1)


class Batch(NamedTuple):
    """K steps from each of B states. States after an episode's end are blank."""

    states: Tensor  # [K + 1, B, STACK, height, width], uint8, oldest frame first
    actions: Tensor  # [K, B]
    rewards: Tensor  # [K, B]
    continues: Tensor  # [K, B]; 1 while the episode goes on after this step, then 0


class FrameReplay:
    """A ring of rows, one per step of all the environments together.

    A row holds the frames that were acted on and what came of that; the newest row still awaits its actions. Frames
    live on `storage`. The small records stay on the host, where choosing samples never makes a GPU wait.
    """

    def __init__(
        self,
        first_frames: NDArray[np.uint8],
        capacity: int,
        device: torch.device,
        storage: torch.device | None = None,
        most_steps: int | None = None,
    ) -> None:
        self.envs, *shape = first_frames.shape
        self.device = device
        self.rows = self.rows_for(capacity, self.envs)
        allocated = self.rows_for(min(capacity, most_steps or capacity), self.envs)
        # Slot 0 is the blank frame that pads a stack, so that a whole batch is one gather.
        self._slots = torch.empty((1 + allocated * self.envs, *shape), dtype=torch.uint8, device=storage or device)
        self._slots[0] = 0
        self.frames = self._slots[1:].unflatten(0, (allocated, self.envs))
        self._steps = np.zeros((self.rows, self.envs), _STEP)
        self.newest = 0
        self.frames[0] = upload(first_frames, self.frames.device)

    @staticmethod
    def rows_for(steps: int, envs: int) -> int:
        """Beyond the steps themselves, the oldest needs its stack and the newest its successor."""
        return -(-steps // envs) + STACK

    def add(
        self,
        actions: NDArray[np.int64],
        rewards: NDArray[Any],
        terminals: NDArray[np.bool_],
        ended: NDArray[np.bool_],
        next_frames: NDArray[np.uint8],
    ) -> None:
        """Record one step of each environment. Where `ended` is set, `next_frames` starts a new episode.

        Ended but not terminal is a time-out. Terminal but not ended is a lost life, where the protocol counts that.
        """
        row = self._steps[self.newest % self.rows]
        row["action"], row["reward"] = actions, rewards
        row["terminal"], row["truncated"] = terminals, ended & ~terminals
        self.newest += 1
        self._steps["age"][self.newest % self.rows] = np.where(ended, 0, np.minimum(row["age"] + 1, STACK - 1))
        self.frames[self.newest % self.rows] = upload(next_frames, self.frames.device)

    def current_states(self) -> Tensor:
        """The stack that each environment shows now: [envs, STACK, height, width]."""
        return self._gather(self._stack_slots(np.full(self.envs, self.newest), np.arange(self.envs)))

    def sample(self, rng: np.random.Generator, size: int, horizon: int = 1) -> Batch:
        first_rows, envs = self._draw(rng, size, horizon)
        rows = first_rows + np.arange(horizon + 1)[:, None]
        steps = self._steps[rows[:-1] % self.rows, envs]
        continues = np.logical_and.accumulate(~(steps["terminal"] | steps["truncated"]))
        slots = self._stack_slots(rows, envs)
        slots[1:] *= continues[:, :, None]
        actions, rewards, masks = upload(np.array([steps["action"], steps["reward"], continues], "f4"), self.device)
        return Batch(self._gather(slots), actions.long(), rewards, masks)

    def _draw(self, rng: np.random.Generator, size: int, horizon: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Uniform over stored steps, except time-outs: the emulator does not show what followed those."""
        low = max(0, self.newest + STACK - self.rows) * self.envs
        high = (self.newest - horizon + 1) * self.envs
        truncated = self._steps["truncated"].reshape(-1)
        picks = rng.integers(low, high, size)
        while (again := truncated[picks % len(truncated)]).any():
            picks[again] = rng.integers(low, high, again.sum())
        return np.divmod(picks, self.envs)

    def _stack_slots(self, rows: NDArray[np.int64], envs: NDArray[np.int64]) -> NDArray[np.int64]:
        ages = self._steps["age"][rows % self.rows, envs]
        slots = 1 + (rows[..., None] - _LOOK_BACK) % self.rows * self.envs + envs[:, None]
        return slots * (ages[..., None] >= _LOOK_BACK)

    def _gather(self, slots: NDArray[np.int64]) -> Tensor:
        frames = self._slots.index_select(0, upload(slots.ravel(), self._slots.device))
        return upload(frames, self.device).unflatten(0, slots.shape)

    def state_dict(self) -> dict[str, Any]:
        """Everything but the frames, which a `RingArchive` saves."""
        used = self._steps[: self.newest + 1]
        columns = {name: torch.from_numpy(used[name].copy()) for name in _STEP.names or ()}
        return {"newest": self.newest, "steps": columns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.newest = state["newest"]
        for name, column in state["steps"].items():
            self._steps[name][: len(column)] = column.numpy()
