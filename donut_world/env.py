"""Donut World behind Gymnasium's interface."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from donut_world import world
from donut_world.config import DonutConfig

type Picture = NDArray[np.float32]


class DonutEnv(gymnasium.Env[Picture, np.int64]):
    """Episodes never end. `info` holds the position and the track, for analysis."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, tracks: int = 1, noise: float = 0.0, render_mode: str | None = None) -> None:
        self._config = DonutConfig.resolve({"tracks": tracks, "noise": noise})
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 1, (world.picture_side(self._config.tracks),) * 2)
        self.action_space = gymnasium.spaces.Discrete(world.ACTIONS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Picture, dict[str, Any]]:
        super().reset(seed=seed)
        self._point = world.start(self.np_random, 1)
        self._track = self.np_random.integers(self._config.tracks, size=1)
        return self._picture(), self._info()

    def step(self, action: np.int64) -> tuple[Picture, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"the action must be a whole number from 0 to {world.ACTIONS - 1}, not {action!r}")
        gust = world.gusts(self.np_random, self._config.noise, (1,))
        self._point, reward = world.move(self._point, np.array([action]), gust)
        return self._picture(), float(reward[0]), False, False, self._info()

    def render(self) -> Any:
        return np.repeat(255 * self._picture()[:, :, None], 3, axis=2).astype(np.uint8) if self.render_mode else None

    def _picture(self) -> Picture:
        return world.render(world.pixel_of(self._point, self._track, self._config.tracks), self._config.tracks)[0]

    def _info(self) -> dict[str, Any]:
        return {"position": self._point.view(np.float64).copy(), "track": int(self._track[0])}
