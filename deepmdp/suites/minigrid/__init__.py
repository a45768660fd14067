"""Recurrent Q-learning on MiniGrid: `train`, `resume` and `evaluate`."""

from deepmdp import lazy

__getattr__ = lazy.exports(dict.fromkeys(("train", "resume", "evaluate"), f"{__name__}.training"))
