"""The auxiliary objective: latents, actions, rewards and masks in, named per-sample terms out."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.errors import UsageError
from deepmdp.objectives import geometry, losses
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.losses import Gaussian, mean_of, sample_of

_POINT_DISTANCES = {"l2": losses.l2, "squared-l2": losses.squared_l2, "cosine": losses.cosine}


class Step(NamedTuple):
    """What followed a batch of B latents."""

    actions: Tensor  # [B], or [B, size] if they are continuous
    rewards: Tensor  # [B]
    next_latents: Tensor | Gaussian  # [B, ...], from the encoder that `config.target` names
    continues: Tensor  # [B]; 0 or False once the episode has ended, at this step or before
    next_observations: Tensor | None = None  # For the observation term.


class Objective(nn.Module):
    """The latent model and its losses. It never calls an encoder, so any agent can feed it.

    `models` holds a module for each name in `config.models()`; `heads.dense_heads` shows what each takes and returns.
    """

    def __init__(self, config: ObjectiveConfig, models: Mapping[str, nn.Module], discount: float = 0.99) -> None:
        super().__init__()
        self.config, self.discount = config, discount
        self.weights = config.term_weights()
        if missing := [name for name in config.models() if name not in models]:
            raise UsageError(f"these settings need a {missing[0]} model")
        self.models = nn.ModuleDict({name: models[name] for name in config.models()})

    def predict_reward(self, latents: Tensor, actions: Tensor) -> Tensor:
        if self.config.reward_input == "predicted":
            latents = self.sample_next(latents, actions)
        return self.models["reward"](latents, actions).float()

    def predict_next(self, latents: Tensor, actions: Tensor) -> Tensor | Gaussian:
        output = self.models["transition"](latents, actions)
        return Gaussian.from_raw(output, self.config.min_std) if self.config.stochastic_model else output

    def sample_next(self, latents: Tensor, actions: Tensor) -> Tensor:
        return sample_of(self.predict_next(latents, actions))

    def comparable(
        self, predicted: Tensor, latents: Tensor, target: Tensor, continues: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What was predicted from `latents`, and its target, as the transition loss compares them."""
        if self.config.projection:
            return self.models["predictor"](self.models["projector"](predicted)), self._project_target(target)
        if self.config.standardises:
            # By the statistics of `latents`, not its own, so that the model predicts in the encoder's units.
            return losses.standardised(predicted, latents, continues), losses.standardised(target, target, continues)
        return predicted, target

    def forward(
        self,
        latents: Tensor,
        *steps: Step,
        observations: Tensor | None = None,
        slow_latents: Tensor | None = None,
        view_latents: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Unweighted terms, [B] each, for `latents` and the `config.horizon` steps that followed them.

        Reconstruction needs the `observations`. MICo needs `slow_latents`, the target encoder's latents of the same
        observations, and CURL needs `view_latents`, its latents of augmented ones.
        """
        if len(steps) != self.config.horizon:
            raise UsageError(f"the objective's horizon is {self.config.horizon}, but it got {len(steps)} steps")
        if len(latents) < 2 and self.config.standardises:
            raise UsageError("standardising needs a batch of at least 2; pass standardise=False for single samples")
        steps = tuple(step._replace(next_latents=self._as_target(step.next_latents)) for step in steps)
        (terms, predicted), on = self._unroll(latents, steps), self.weights
        actions, rewards, continues = steps[0].actions, steps[0].rewards.float(), steps[0].continues
        following = mean_of(steps[0].next_latents)
        if "reconstruction" in on:
            decoded = self.models["reconstruction"](latents)
            terms["reconstruction"] = losses.squared_l2(decoded, _given(observations, "observations"))
        if "successor" in on:
            terms["successor"] = self._successor_loss(latents, actions, following, continues)
        if "dbc" in on:
            terms["dbc"] = geometry.dbc(latents, rewards, predicted[0], self.discount)
        if "mico" in on:
            slow = mean_of(self._as_target(_given(slow_latents, "slow_latents")))
            terms["mico"] = geometry.mico(latents, slow, rewards, following, self.discount)
        if "crar" in on:
            terms["crar"] = geometry.crar(latents, following, continues)
        if "contrastive" in on:
            queries = self.models["contrastive"](self.models["projector"](latents))
            keys = self._project_target(_given(view_latents, "view_latents"))
            terms["contrastive"] = geometry.contrastive(queries, keys)
        if "custom" in on:
            terms["custom"] = self._custom_loss(latents, steps)
        if "lipschitz" in on:
            terms["lipschitz"] = self._lipschitz_penalty(latents, actions)
        return terms

    def total(self, terms: Mapping[str, Tensor]) -> Tensor:
        """The weighted scalar loss."""
        return sum((weight * terms[name].mean() for name, weight in self.weights.items()), torch.zeros(()))

    def _unroll(self, encoded: Tensor, steps: tuple[Step, ...]) -> tuple[dict[str, Tensor], list[Tensor | Gaussian]]:
        """The terms that look ahead, as weighted means over the steps, and the predicted latents."""
        terms: dict[str, list[Tensor]] = defaultdict(list)
        predictions: list[Tensor | Gaussian] = []
        alive: Tensor | float = 1.0
        for step in steps:
            latents = sample_of(predictions[-1]) if predictions else encoded
            reads_prediction = self.config.reward_input == "predicted"
            if "reward" in self.weights and not reads_prediction:
                terms["reward"].append(alive * self._reward_loss(latents, step))
            if "observation" in self.weights:
                picture = self.models["observation"](latents, step.actions)
                errors = losses.squared_l2(picture, _given(step.next_observations, "next_observations"))
                terms["observation"].append(step.continues * errors)
            if "transition" in self.weights:
                predictions.append(self.predict_next(latents, step.actions))
                terms["transition"].append(step.continues * self._transition_loss(predictions[-1], encoded, step))
            if "reward" in self.weights and reads_prediction:
                terms["reward"].append(alive * self._reward_loss(sample_of(predictions[-1]), step))
            alive = step.continues
        return {name: _decayed_mean(values, self.config.horizon_decay) for name, values in terms.items()}, predictions

    def _as_target(self, latents: Tensor | Gaussian) -> Tensor | Gaussian:
        return latents if self.config.target == "online" else latents.detach()

    def _project_target(self, latents: Tensor) -> Tensor:
        with torch.set_grad_enabled(self.config.target == "online" and torch.is_grad_enabled()):
            return self.models["projector"](latents)

    def _reward_loss(self, latents: Tensor, step: Step) -> Tensor:
        loss = F.l1_loss if self.config.reward_loss == "absolute" else F.mse_loss
        return loss(self.models["reward"](latents, step.actions).float(), step.rewards.float(), reduction="none")

    def _transition_loss(self, predicted: Tensor | Gaussian, encoded: Tensor, step: Step) -> Tensor:
        kind, target = self.config.transition_loss, step.next_latents
        if not isinstance(predicted, Gaussian):
            return _POINT_DISTANCES[kind](*self.comparable(predicted, encoded, sample_of(target), step.continues))
        if kind == "energy":
            return losses.energy_score(predicted, sample_of(target))
        if not isinstance(target, Gaussian):
            target = Gaussian(target.float(), predicted.std.new_full((), self.config.min_std))
        return losses.kl(target, predicted) if kind == "forward-kl" else losses.kl(predicted, target)

    def _successor_loss(self, latents: Tensor, actions: Tensor, following: Tensor, continues: Tensor) -> Tensor:
        """ψ(z, a) against z + γ × the mean over actions of ψ(z′, ·) (Lehnert and Littman, 2020)."""
        features = self.models["successor"]
        with torch.no_grad():
            target = latents.flatten(1) + self.discount * continues[:, None] * features(following, None).flatten(1)
        return losses.squared_l2(features(latents, actions).flatten(1), target)

    def _custom_loss(self, latents: Tensor, steps: tuple[Step, ...]) -> Tensor:
        values = self.models["custom"](latents, *steps)
        if getattr(values, "shape", None) != latents.shape[:1]:
            raise UsageError(f"{self.config.custom_loss} must return one value for each sample, of shape [B]")
        return values.float()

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


def _decayed_mean(values: list[Tensor], decay: float) -> Tensor:
    if len(values) == 1:
        return values[0]
    weights = [decay**index for index in range(len(values))]
    return torch.stack([weight * value for weight, value in zip(weights, values, strict=True)]).sum(0) / sum(weights)


def _given(value: Tensor | None, name: str) -> Tensor:
    if value is None:
        raise UsageError(f"these settings need {name}")
    return value
