"""The switches of the objective, and the named agents that set them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from deepmdp.errors import UsageError
from deepmdp.settings import Settings, preset, setting

AGENTS: dict[str, dict[str, Any]] = {
    "c51": {},
    # With an online target this loss kills every unit of the latent within a few hundred updates.
    "deepmdp": {"reward_weight": 1.0, "transition_weight": 0.1, "target": "target-network"},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectiveConfig(Settings):
    """Auxiliary losses"""

    agent: str = setting("deepmdp", "preset for the settings below; `deepmdp agents` lists them")
    reward_weight: float = setting(0.0, "weight of the reward loss", low=0)
    reward_loss: Literal["squared", "absolute"] = setting("squared", "error of the predicted reward")
    transition_weight: float = setting(0.0, "weight of the transition loss", low=0)
    transition_loss: Literal["l2", "squared-l2", "energy"] = setting(
        "l2", "distance from the predicted to the encoded next latent; l2 is the Wasserstein loss"
    )
    target: Literal["online", "detached", "ema", "target-network"] = setting(
        "target-network", "the encoder of the next observation"
    )
    ema_rate: float = setting(0.005, "step of the ema target toward the encoder, per update", low=1e-6, high=1)
    horizon: int = setting(1, "steps that the latent model is unrolled", low=1, high=20)
    lipschitz_weight: float = setting(0.0, "weight of the gradient penalty on the latent models", low=0)
    free_slope: float = setting(1.0, "slope of the transition model up to which that penalty is zero", low=0)

    @classmethod
    def starting_values(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().starting_values(given) | preset("agent", given.get("agent", cls.agent), AGENTS)

    def check(self) -> None:
        super().check()
        if self.lipschitz_weight and not (self.reward_weight or self.transition_weight):
            raise UsageError("--lipschitz-weight has no model to act on; set --reward-weight or --transition-weight")
        if self.horizon > 1 and not self.transition_weight:
            raise UsageError("--horizon unrolls the transition model, so it needs a --transition-weight above 0")

    @property
    def stochastic_model(self) -> bool:
        """Whether the transition model predicts a Gaussian rather than a point."""
        return self.transition_loss == "energy"

    def term_weights(self) -> dict[str, float]:
        """The weight of each term that is on."""
        weights = {"reward": self.reward_weight, "transition": self.transition_weight}
        weights["lipschitz"] = self.lipschitz_weight
        return {name: weight for name, weight in weights.items() if weight}
