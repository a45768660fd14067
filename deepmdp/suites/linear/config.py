"""The settings of `deepmdp linear`."""

import dataclasses

from deepmdp.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearConfig(Settings):
    """Linear encoders"""

    seeds: int = setting(100, "independent data sets and initial encoders", low=1, high=5_000)
    iterations: int = setting(500, "steps of gradient descent", low=1, high=100_000)
    learning_rate: float = setting(0.01, "their size", low=1e-9, high=1)
    ema_rate: float = setting(0.005, "step of the ema target toward the encoder", low=1e-6, high=1)
