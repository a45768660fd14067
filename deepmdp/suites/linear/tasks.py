"""Two small tasks, each played by a fixed policy and described by fixed features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
TRAJECTORIES, LONGEST = 10, 200
MEMORY = 20  # Observations that describe a load-unload history.
_LOW, _HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])  # Mountain car's position and speed.


class Transitions(NamedTuple):
    features: Floats  # [N, D]
    actions: Floats  # [N, A], one-hot
    next_features: Floats


def mountain_car(rng: np.random.Generator) -> Transitions:
    """The policy pushes along the motion, or at random one time in ten. The features are 10×10 Gaussian bumps."""
    states = [np.column_stack([rng.uniform(-0.6, -0.4, TRAJECTORIES), np.zeros(TRAJECTORIES)])]
    actions = []
    for _ in range(LONGEST):
        position, speed = states[-1].T
        explores = rng.random(TRAJECTORIES) < 0.1
        actions.append(np.where(explores, rng.integers(3, size=TRAJECTORIES), np.where(speed < 0, 0, 2)))
        speed = speed + 0.001 * (actions[-1] - 1) - 0.0025 * np.cos(3 * position)
        states.append(np.column_stack([position + speed, speed]).clip(_LOW, _HIGH))
    path = np.array(states)
    playing = np.logical_and.accumulate(path[:-1, :, 0] < 0.5)
    bumps = np.exp(-(((((path - _LOW) / (_HIGH - _LOW))[..., None] - np.linspace(0, 1, 10)) / 0.15) ** 2))
    features = (bumps[:, :, 0, :, None] * bumps[:, :, 1, None, :]).reshape(LONGEST + 1, TRAJECTORIES, -1)
    return Transitions(features[:-1][playing], np.eye(3)[np.array(actions)[playing]], features[1:][playing])


def load_unload(rng: np.random.Generator) -> Transitions:
    """A corridor of 7 cells whose inner ones look alike. The policy turns at the ends, and one time in five."""
    cells, actions = [rng.integers(6, size=TRAJECTORIES)], [rng.integers(2, size=TRAJECTORIES)]
    for _ in range(LONGEST):
        onward = actions[-1] ^ (rng.random(TRAJECTORIES) < 0.2)
        actions.append(np.select([cells[-1] == 0, cells[-1] == 6], [1, 0], onward))
        cells.append(cells[-1] + 2 * actions[-1] - 1)
    seen, taken = np.eye(3)[np.digitize(cells, [1, 6])], np.eye(2)[np.array(actions[1:])]
    features = np.concatenate([_recent(seen, MEMORY, MEMORY - 1), _recent(taken, MEMORY - 1, MEMORY - 1)], axis=2)
    return Transitions(*(part.reshape(LONGEST * TRAJECTORIES, -1) for part in (features[:-1], taken, features[1:])))


def _recent(values: Floats, count: int, padding: int) -> Floats:
    padded = np.pad(values, ((padding, 0), (0, 0), (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, count, axis=0).reshape(LONGEST + 1, TRAJECTORIES, -1)


TASKS: dict[str, Callable[[np.random.Generator], Transitions]] = {
    "mountain-car": mountain_car,
    "load-unload": load_unload,
}
