"""The auxiliary objective: latents, actions, rewards and masks in, named per-sample terms out."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.errors import UsageError
from deepmdp.objectives import losses
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.losses import Gaussian

MIN_STD = 1e-3


class Step(NamedTuple):
    """What followed a batch of B latents."""

    actions: Tensor  # [B]
    rewards: Tensor  # [B]
    next_latents: Tensor  # [B, ...], from the encoder that `config.target` names
    continues: Tensor  # [B]; 0 or False once the episode has ended, at this step or before


class Objective(nn.Module):
    """The latent model and its losses. It never calls an encoder, so any agent can feed it.

    Both models take (latents, actions). The reward model returns [B]. The transition model returns the next latents
    or, for a stochastic loss, twice as many values along the last axis: the means, then the raw scales.
    """

    def __init__(
        self, config: ObjectiveConfig, reward_model: nn.Module | None, transition_model: nn.Module | None
    ) -> None:
        super().__init__()
        self.config = config
        self.weights = config.term_weights()
        self.models = nn.ModuleDict()
        for name, model in (("reward", reward_model), ("transition", transition_model)):
            if name not in self.weights:
                continue
            if model is None:
                raise UsageError(f"the {name} loss is on, so it needs a {name} model")
            self.models[name] = model

    def predict_reward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.models["reward"](latents, actions).float()

    def predict_next(self, latents: Tensor, actions: Tensor) -> Tensor | Gaussian:
        output = self.models["transition"](latents, actions)
        if not self.config.stochastic_model:
            return output
        mean, scale = output.float().chunk(2, dim=-1)
        return Gaussian(mean, F.softplus(scale) + MIN_STD)

    def sample_next(self, latents: Tensor, actions: Tensor) -> Tensor:
        return _sample(self.predict_next(latents, actions))

    def forward(self, latents: Tensor, *steps: Step) -> dict[str, Tensor]:
        """Unweighted terms, [B] each, averaged over the `config.horizon` steps that followed `latents`."""
        if len(steps) != self.config.horizon:
            raise UsageError(f"the objective's horizon is {self.config.horizon}, but it got {len(steps)} steps")
        terms = self._unroll(latents, steps)
        if "lipschitz" in self.weights:
            terms["lipschitz"] = self._lipschitz_penalty(latents, steps[0].actions)
        return terms

    def total(self, terms: Mapping[str, Tensor]) -> Tensor:
        """The weighted scalar loss."""
        return sum((weight * terms[name].mean() for name, weight in self.weights.items()), torch.zeros(()))

    def _unroll(self, latents: Tensor, steps: tuple[Step, ...]) -> dict[str, Tensor]:
        terms: dict[str, list[Tensor]] = {name: [] for name in self.models}
        alive: Tensor | float = 1.0
        for step in steps:
            if "reward" in terms:
                terms["reward"].append(alive * self._reward_loss(latents, step))
            if "transition" in terms:
                predicted = self.predict_next(latents, step.actions)
                terms["transition"].append(step.continues * self._transition_loss(predicted, step.next_latents))
                latents = _sample(predicted)
            alive = step.continues
        return {name: torch.stack(values).mean(0) for name, values in terms.items()}

    def _reward_loss(self, latents: Tensor, step: Step) -> Tensor:
        loss = F.l1_loss if self.config.reward_loss == "absolute" else F.mse_loss
        return loss(self.predict_reward(latents, step.actions), step.rewards.float(), reduction="none")

    def _transition_loss(self, predicted: Tensor | Gaussian, target: Tensor) -> Tensor:
        if self.config.target != "online":
            target = target.detach()
        if isinstance(predicted, Gaussian):
            return losses.energy_score(predicted, target)
        return (losses.l2 if self.config.transition_loss == "l2" else losses.squared_l2)(predicted, target)

    def _lipschitz_penalty(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Each model's penalty takes the weight of its loss, so that it cannot drown a lightly weighted one."""
        penalties = []
        if "reward" in self.models:
            slope = losses.squared_slope(lambda inputs: self.predict_reward(inputs, actions), latents)
            penalties.append(self.weights["reward"] * slope)
        if "transition" in self.models:
            slope = losses.squared_slope(lambda inputs: self.sample_next(inputs, actions), latents)
            # A state that stays as it is needs a slope of 1. Punishing that too makes every rollout drift.
            penalties.append(self.weights["transition"] * (slope - self.config.free_slope**2).relu())
        return torch.stack(penalties).sum(0)


def _sample(prediction: Tensor | Gaussian) -> Tensor:
    return prediction.sample() if isinstance(prediction, Gaussian) else prediction
