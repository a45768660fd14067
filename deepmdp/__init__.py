"""DeepMDP's losses for your own encoder, and reports. To train on Atari, see the `atari` package."""

from typing import TYPE_CHECKING

from deepmdp import lazy
from deepmdp.errors import DeepMDPError, UsageError

if TYPE_CHECKING:
    from deepmdp.objectives.diagnostics import latent_diagnostics
    from deepmdp.objectives.heads import make_objective
    from deepmdp.objectives.moving_average import MovingAverage
    from deepmdp.objectives.objective import Objective, Step
    from deepmdp.reports.report import report

__all__ = [
    "DeepMDPError",
    "MovingAverage",
    "Objective",
    "Step",
    "UsageError",
    "latent_diagnostics",
    "make_objective",
    "report",
]
__getattr__ = lazy.exports(
    {
        "MovingAverage": "deepmdp.objectives.moving_average",
        "Objective": "deepmdp.objectives.objective",
        "Step": "deepmdp.objectives.objective",
        "latent_diagnostics": "deepmdp.objectives.diagnostics",
        "make_objective": "deepmdp.objectives.heads",
        "report": "deepmdp.reports.report",
    }
)
