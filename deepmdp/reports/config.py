"""The options of `deepmdp report`."""

import dataclasses
from typing import Literal

from deepmdp.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions(Settings):
    """Report"""

    baseline: str = setting("", "the agent that the others are compared with (default: c51, or td3 or r2d2)")
    agents: str = setting("", "only these agents beside the baseline, separated by commas")
    budget: int = setting(0, "frames to compare at; 0 for the most that every run reached", low=0)
    episodes: Literal["training", "evaluation"] = setting("training", "which episodes of a run folder are scored")
    score: Literal["final", "best"] = setting("final", "a run's last tenth of the budget, or its best million frames")
