"""The switches of the objective."""

import dataclasses
import importlib.util
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from deepmdp.errors import UsageError
from deepmdp.objectives.presets import AGENTS
from deepmdp.settings import Settings, preset, setting

TERMS = (
    *("reward", "transition", "observation", "reconstruction", "successor"),
    *("dbc", "mico", "crar", "contrastive", "custom", "lipschitz"),
)
READ_NEXT_LATENTS = {"transition", "successor", "mico", "crar", "custom"}
_PAIRED = {"dbc", "mico", "crar", "contrastive"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectiveConfig(Settings):
    """Auxiliary losses"""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = AGENTS

    agent: str = setting("deepmdp", "preset for the settings below; `deepmdp agents` lists them")
    phased: bool = setting(False, "keep the RL loss out of the encoder, so that only these losses train it")
    reward_weight: float = setting(0.0, "weight of the reward loss", low=0)
    reward_loss: Literal["squared", "absolute"] = setting("squared", "error of the predicted reward")
    reward_input: Literal["latent", "predicted"] = setting(
        "latent", "read the reward from the latent, or from the predicted next one"
    )
    transition_weight: float = setting(0.0, "weight of the transition loss", low=0)
    transition_loss: Literal["l2", "squared-l2", "cosine", "forward-kl", "reverse-kl", "energy"] = setting(
        "l2", "distance from the predicted to the encoded next latent; l2 is the Wasserstein loss"
    )
    standardise: bool = setting(False, "measure it in units of the batch's spread, so that it ignores scale")
    target: Literal["online", "detached", "ema", "target-network"] = setting(
        "target-network", "the encoder of the next observation"
    )
    ema_rate: float = setting(0.005, "step of the ema target toward the encoder, per update", low=1e-6, high=1)
    horizon: int = setting(1, "steps that the latent model is unrolled", low=1, high=20)
    horizon_decay: float = setting(1.0, "weight of each unrolled step, relative to the one before", low=1e-3, high=1)
    projection: int = setting(0, "width of a head through which latents are compared; 0 for none", low=0, high=4_096)
    min_std: float = setting(1e-3, "least spread of a Gaussian, and that of a point latent in a KL", low=1e-6)
    observation_weight: float = setting(0.0, "weight of predicting the next observation", low=0)
    reconstruction_weight: float = setting(0.0, "weight of reconstructing the present observation", low=0)
    successor_weight: float = setting(0.0, "weight of LSFM's successor-feature loss", low=0)
    dbc_weight: float = setting(0.0, "weight of DBC's bisimulation term", low=0)
    mico_weight: float = setting(0.0, "weight of MICo's metric term", low=0)
    crar_weight: float = setting(0.0, "weight of CRAR's regulariser", low=0)
    contrastive_weight: float = setting(0.0, "weight of CURL's contrastive term", low=0)
    custom_loss: str = setting("", "your own loss, as module:Class")
    custom_weight: float = setting(0.0, "its weight", low=0)
    lipschitz_weight: float = setting(0.0, "weight of the gradient penalty on the latent models", low=0)
    free_slope: float = setting(1.0, "slope of the transition model up to which that penalty is zero", low=0)

    @classmethod
    def starting_values(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().starting_values(given) | preset("agent", given.get("agent", cls.agent), cls.presets)

    def check(self) -> None:
        super().check()
        on = self.term_weights().keys()
        modelled = bool(self.transition_weight)
        rules = {
            "--lipschitz-weight has no model to act on; set --reward-weight or --transition-weight": (
                "lipschitz" in on and not (self.reward_weight or modelled)
            ),
            "--horizon unrolls the transition model, so it needs a --transition-weight above 0": (
                self.horizon > 1 and not modelled
            ),
            "--reward-input predicted needs a --transition-weight above 0": (
                "reward" in on and self.reward_input == "predicted" and not modelled
            ),
            "--dbc-weight compares predicted latents, so it needs a --transition-weight above 0": (
                "dbc" in on and not modelled
            ),
            "--phased leaves nothing to train the encoder; give an auxiliary loss a weight": self.phased and not on,
            f"--projection maps points, but --transition-loss {self.transition_loss} predicts a Gaussian": (
                self.projection > 0 and self.stochastic_model
            ),
            "--contrastive-weight compares projections, so it needs a --projection above 0": (
                "contrastive" in on and not self.projection
            ),
            "--custom-loss and --custom-weight go together": bool(self.custom_loss) != ("custom" in on),
            f"--custom-loss must look like my_module:MyLoss, not {self.custom_loss!r}": (
                "custom" in on and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.custom_loss)
            ),
        }
        for message, broken in rules.items():
            if broken:
                raise UsageError(message)

    def idle_settings(self) -> dict[str, str]:
        needs = {
            "a --reward-weight": (self.reward_weight, ["reward_loss", "reward_input"]),
            "a --transition-weight": (self.transition_weight, ["transition_loss"]),
            "a --transition-weight, with neither a Gaussian model nor a --projection": (
                self._compares_points,
                ["standardise"],
            ),
            "a loss that has a target, such as --transition-weight": (self.needs_target, ["target"]),
            "--target ema": (self.needs_target and self.target == "ema", ["ema_rate"]),
            "a --horizon above 1": (self.horizon > 1, ["horizon_decay"]),
            "a --transition-weight or --contrastive-weight": ("projector" in self.models(), ["projection"]),
            "a KL or energy --transition-loss": (self.stochastic_model, ["min_std"]),
            "a --lipschitz-weight": (self.lipschitz_weight, ["free_slope"]),
        }
        idle = {name: need for need, (met, names) in needs.items() if not met for name in names}
        return super().idle_settings() | idle

    def check_installed(self) -> None:
        super().check_installed()
        package = re.split("[.:]", self.custom_loss)[0]
        if package not in ("", "__main__") and not importlib.util.find_spec(package):
            raise UsageError(f"--custom-loss: Python cannot find {package}; install it, or put it on PYTHONPATH")

    def without_custom_loss(self) -> Self:
        """For using a trained agent: opening a run never imports the code that its config.json names."""
        return dataclasses.replace(self, custom_loss="", custom_weight=0, phased=False)

    @property
    def stochastic_model(self) -> bool:
        """Whether the transition model predicts a Gaussian rather than a point."""
        return self.transition_weight > 0 and self.transition_loss in ("forward-kl", "reverse-kl", "energy")

    @property
    def _compares_points(self) -> bool:
        return self.transition_weight > 0 and not self.stochastic_model and not self.projection

    @property
    def standardises(self) -> bool:
        return self.standardise and self._compares_points

    @property
    def needs_target(self) -> bool:
        return bool(self.term_weights().keys() & {*READ_NEXT_LATENTS, "contrastive"})

    @property
    def slow_target(self) -> bool:
        """Whether some term reads its target from a slow copy of the encoder, and not from the encoder itself."""
        return self.needs_target and self.target in ("ema", "target-network")

    @property
    def compares_samples(self) -> bool:
        """Whether a batch of one is too small."""
        on = self.term_weights().keys()
        return "projector" in self.models() or bool(on & _PAIRED) or self.standardises

    def term_weights(self) -> dict[str, float]:
        """The weight of each term that is on."""
        return {name: weight for name in TERMS if (weight := getattr(self, f"{name}_weight"))}

    def models(self) -> list[str]:
        """The trained parts that those terms need."""
        names = [name for name in self.term_weights() if name not in ("dbc", "mico", "crar", "lipschitz")]
        if self.projection and {"transition", "contrastive"} & set(names):
            names += ["projector", "predictor"] if "transition" in names else ["projector"]
        return names
