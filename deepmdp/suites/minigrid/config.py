"""The settings of a MiniGrid run."""

import dataclasses
from typing import Any

from deepmdp.agents.config import LONGEST_EPISODE, RecurrentQConfig
from deepmdp.errors import UsageError
from deepmdp.runs.config import Needs
from deepmdp.runs.task_config import TaskConfig

ACTIONS = 7
VIEW_SIZE = 7 * 7 * 3
OBSERVATION_SIZE = VIEW_SIZE + ACTIONS  # The view, then the previous action.


def _ids(names: str) -> list[str]:
    return [f"MiniGrid-{name}-v0" for name in names.split()]


PAPER_TASKS = _ids(
    """DoorKey-5x5 DoorKey-6x6 DoorKey-8x8 KeyCorridorS3R1 KeyCorridorS3R2 KeyCorridorS3R3 LavaCrossingS9N1
    LavaCrossingS9N2 LavaCrossingS9N3 LavaCrossingS11N5 MultiRoom-N2-S4 MultiRoom-N4-S5 ObstructedMaze-1Dl
    ObstructedMaze-1Dlh SimpleCrossingS9N1 SimpleCrossingS9N2 SimpleCrossingS9N3 SimpleCrossingS11N5 Unlock
    UnlockPickup"""
)
# Tasks that state their goal in words are absent, since the agent reads none.
OTHER_TASKS = _ids(
    """BlockedUnlockPickup DistShift1 DistShift2 DoorKey-16x16 Empty-5x5 Empty-6x6 Empty-8x8 Empty-16x16
    Empty-Random-5x5 Empty-Random-6x6 FourRooms LavaGapS5 LavaGapS6 LavaGapS7 MemoryS7 MemoryS9 MemoryS11 MemoryS13
    MultiRoom-N6 RedBlueDoors-6x6 RedBlueDoors-8x8"""
)
_ZP = {"transition_weight": 1.0, "transition_loss": "squared-l2", "target": "ema"}
_PHASED = {"phased": True, "reward_weight": 1.0}
AGENTS: dict[str, dict[str, Any]] = {
    "r2d2": {},
    "zp": _ZP,
    "op": {"observation_weight": 0.01},
    "zp-phased": {**_PHASED, **_ZP},
    "op-phased": {**_PHASED, "observation_weight": 1.0},
}
SIZES: dict[str, dict[str, Any]] = {
    "cpu": {"batch_size": 32, "burn_in": 10, "epsilon_decay_steps": 50_000, "replay_capacity": 400_000},
    "paper": {"replay_capacity": 4_000_000},
}
STARTING = {"agent": "op", "steps": 4_000_000, "eval_steps": 10_000}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MinigridConfig(TaskConfig, RecurrentQConfig):
    """MiniGrid"""

    suite = "minigrid"
    tasks, presets, sizes, starting = (*PAPER_TASKS, *OTHER_TASKS), AGENTS, SIZES, STARTING
    packages = ("minigrid",)
    environment_sets = {"minigrid20": PAPER_TASKS}  # noqa: RUF012

    def check(self) -> None:
        super().check()
        if self.replay_capacity < 2 * LONGEST_EPISODE:
            raise UsageError(f"--replay-capacity must be at least {2 * LONGEST_EPISODE:,}, to hold whole episodes")

    def needs(self) -> Needs:
        per_step = OBSERVATION_SIZE + 5 + 2 * 8 * self.hidden // self.window
        replay, weights = per_step * self.replay_capacity, 60 * self.hidden**2
        training = replay + 12 * weights
        return Needs(replay, training, weights + (training if self.keep_replay else 0))
