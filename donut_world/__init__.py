"""Donut World: `run` trains and draws, and importing this package registers DonutWorld-v0 with Gymnasium."""

from typing import TYPE_CHECKING

import gymnasium

from deepmdp import lazy

if TYPE_CHECKING:
    from donut_world.experiment import run

gymnasium.register("DonutWorld-v0", "donut_world.env:DonutEnv")

__all__ = ["run"]
__getattr__ = lazy.exports({"run": "donut_world.experiment"})
