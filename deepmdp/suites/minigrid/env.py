"""A MiniGrid task whose observation is one row of bytes."""

from typing import Any

import gymnasium
import minigrid  # noqa: F401  Importing it registers the tasks.
import numpy as np
from numpy.typing import NDArray

from deepmdp.suites.minigrid.config import OBSERVATION_SIZE, VIEW_SIZE, MinigridConfig


class FlatTask(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The raw view, then the previous action as one-hot. The previous reward is always zero, so it is left out."""

    def __init__(self, config: MinigridConfig) -> None:
        super().__init__(gymnasium.make(config.task, disable_env_checker=True))
        self.observation_space = gymnasium.spaces.Box(0, 255, (OBSERVATION_SIZE,), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return _flat(observation), info

    def step(self, action: int) -> Any:
        observation, *rest = self.env.step(action)
        row = _flat(observation)
        row[VIEW_SIZE + action] = 1
        return row, *rest


def _flat(observation: dict[str, Any]) -> NDArray[np.uint8]:
    row = np.zeros(OBSERVATION_SIZE, np.uint8)
    row[:VIEW_SIZE] = observation["image"].ravel()
    return row
