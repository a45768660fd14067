"""The settings of `deepmdp donut`."""

import dataclasses
import re
from typing import Literal

from deepmdp.errors import UsageError
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.settings import Settings, setting
from donut_world import world

DISCOUNT = 0.9
MOST_REFERENCES = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class DonutConfig(Settings):
    """Donut World"""

    tracks: Literal[1, 4] = setting(1, "copies of the track in the picture")
    noise: float = setting(
        0.0, "random push on each move, per unit of speed; also trains a stochastic model", low=0, high=10
    )
    seed: int = setting(0, "seed of every random choice", low=0)
    updates: int = setting(3_000, "gradient steps for the DeepMDP", low=10, high=10**7)
    batch_size: int = setting(256, "transitions per update", low=2, high=8_192)
    learning_rate: float = setting(0.01, "Adam's highest step size", low=1e-9)
    transition_weight: float = setting(0.045, "weight of the transition loss, beside 1 for the reward loss", low=1e-9)
    lipschitz_weight: float = setting(0.1, "weight of the gradient penalty", low=0)
    horizon: int = setting(1, "steps that the latent model is unrolled in training", low=1, high=20)
    agent: str = setting(
        "", "presets whose metrics to show as well, separated by commas; see `deepmdp agents`", affects_learning=False
    )
    references: str = setting(
        "4,16 16,25 26,7", "cells to draw heatmaps from, as ROW,COL of the picture", affects_learning=False
    )

    def check(self) -> None:
        self.reference_states()
        self.presets()

    def presets(self) -> dict[str, ObjectiveConfig]:
        names = re.findall(r"[^\s,]+", self.agent.lower())
        found = {name: ObjectiveConfig.resolve({"agent": name}) for name in names if name != "deepmdp"}
        for name, config in found.items():
            if config.contrastive_weight:
                raise UsageError(f"--agent {name} needs shifted views, but a shifted picture is another state here")
        return found

    def reference_states(self) -> list[int]:
        """As states of the finite version."""
        pixels, side = world.state_pixels(self.tracks).tolist(), world.picture_side(self.tracks)
        cells = [
            re.fullmatch(r"(\d{1,3}),(\d{1,3})", cell) for cell in re.sub(r"\s*,\s*", ",", self.references).split()
        ]
        if not 0 < len(cells) <= MOST_REFERENCES or not all(cells):
            raise UsageError(
                f'--references takes 1 to {MOST_REFERENCES} cells, as in "4,16 16,25", not {self.references!r}'
            )
        states = []
        for row, col in ((int(cell[1]), int(cell[2])) for cell in cells if cell):
            if col >= side or row * side + col not in pixels:
                raise UsageError(f"--references: the cell {row},{col} is not on the ring; try one such as 4,16")
            states.append(pixels.index(row * side + col))
        return states

    def objective(self, stochastic: bool) -> ObjectiveConfig:
        """The talk's own form: an absolute reward error, and an online target."""
        return ObjectiveConfig(
            reward_weight=1.0,
            reward_loss="absolute",
            transition_weight=self.transition_weight,
            transition_loss="energy" if stochastic else "l2",
            target="online",
            horizon=self.horizon,
            lipschitz_weight=self.lipschitz_weight,
            free_slope=2.0,  # A step away from an edge doubles the distance to it.
        )
