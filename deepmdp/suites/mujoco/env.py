"""A MuJoCo task with actions in [−1, 1], and noise appended to its observations."""

import warnings
from typing import Any

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

from deepmdp.runs import seeding
from deepmdp.suites.mujoco.config import MujocoConfig


def _warn(message: str) -> None:
    if "deprecated" not in message:  # That is about Gymnasium's model files, and no user can act on it.
        warnings.warn(f"MuJoCo: {message}", stacklevel=1)


class DistractedTask(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, config: MujocoConfig) -> None:
        mujoco.set_mju_user_warning(_warn)  # Or it writes a log file into the working directory.
        super().__init__(gymnasium.make(config.task, disable_env_checker=True))
        assert isinstance(self.env.action_space, gymnasium.spaces.Box)
        self._strengths, self._distractors = self.env.action_space.high, config.distractors  # The bounds are symmetric.
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, config.shapes[:1])
        self.action_space = gymnasium.spaces.Box(-1, 1, config.shapes[1:])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray[np.float32], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._noise = seeding.generator(seed or 0, "distractors")
        return self._distracted(observation), info

    def step(self, action: NDArray[np.float32]) -> Any:
        observation, *rest = self.env.step(action * self._strengths)
        return self._distracted(observation), *rest

    def _distracted(self, observation: NDArray[np.float64]) -> NDArray[np.float32]:
        return np.concatenate([observation, self._noise.standard_normal(self._distractors)], dtype=np.float32)
