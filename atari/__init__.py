"""C51 and C51+DeepMDP on Atari: `train`, `resume`, `evaluate` and `load_agent`."""

from typing import TYPE_CHECKING

from deepmdp import lazy

if TYPE_CHECKING:
    from atari.agent import Agent, load_agent
    from atari.evaluation import evaluate
    from atari.training import resume, train

__all__ = ["Agent", "evaluate", "load_agent", "resume", "train"]
__getattr__ = lazy.exports(
    {
        "Agent": "atari.agent",
        "evaluate": "atari.evaluation",
        "load_agent": "atari.agent",
        "resume": "atari.training",
        "train": "atari.training",
    }
)
