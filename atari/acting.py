"""ε-greedy play, shared by training and evaluation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from atari.emulator import Emulators
from deepmdp.replay.frames import FrameReplay


def choose_actions(
    greedy: Callable[[Tensor], Tensor],
    replay: FrameReplay,
    emulators: Emulators,
    epsilon: float,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    explores = rng.random(emulators.count) < epsilon
    random_actions = rng.integers(emulators.action_count, size=emulators.count)
    if explores.all():
        return random_actions
    return np.where(explores, random_actions, greedy(replay.current_states()).cpu().numpy())
