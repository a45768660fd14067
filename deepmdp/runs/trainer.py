"""What a suite brings to the outer loop."""

from typing import Any, Protocol

import numpy as np
from torch import Tensor

from deepmdp.runs.logs import Episode


class Trainer(Protocol):
    step: int
    rng: np.random.Generator
    learner: Any  # A module of all that an update depends on, with the parts `online`, `objective` and `optimiser`.

    def advance(self) -> list[Episode]:
        """Step each environment once, learn, and return the episodes that ended."""

    def measure(self) -> dict[str, float]:
        """The metrics for a log point. Must leave training as it would have been."""

    def play(self, weights: dict[str, Tensor], episodes: int, seed: int) -> list[Episode]:
        """Episodes apart from training."""

    def state_dict(self) -> dict[str, Any]:
        """What is needed to go on exactly, beside the three attributes above."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def prune(self, oldest_step: int) -> None:
        """Delete the files that only checkpoints before `oldest_step` needed."""

    def close(self) -> None: ...
