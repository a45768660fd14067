"""C51 with an auxiliary objective on its encoder."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from deepmdp.agents import categorical
from deepmdp.agents.adam import Adam
from deepmdp.agents.config import C51Config
from deepmdp.agents.meter import LossMeter
from deepmdp.objectives import pictures
from deepmdp.objectives.config import READ_NEXT_LATENTS
from deepmdp.objectives.diagnostics import latent_diagnostics
from deepmdp.objectives.losses import l2, mean_of
from deepmdp.objectives.moving_average import MovingAverage
from deepmdp.objectives.objective import Objective, Step
from deepmdp.replay.frames import Batch
from deepmdp.runs.hardware import Hardware


class QNetwork(nn.Module):
    """State → latent → hidden features → logits [B, actions, atoms]."""

    support: Tensor

    def __init__(self, encoder: nn.Module, hidden: nn.Module, output: nn.Linear, config: C51Config) -> None:
        super().__init__()
        self.encoder, self.hidden, self.output = encoder, hidden, output
        self.register_buffer("support", torch.linspace(config.v_min, config.v_max, config.atoms), persistent=False)

    def for_inference(self, hardware: Hardware) -> Self:
        """Frozen, and cast once rather than at each use."""
        for part in (self.encoder, self.hidden):
            part.to(hardware.dtype)
        return self.to(hardware.device).requires_grad_(False)

    def logits(self, latents: Tensor) -> Tensor:
        features = self.hidden(latents)
        # Actions differ in value by less than bfloat16 resolves, and this layer is cheap.
        with torch.autocast(features.device.type, enabled=False):
            return self.output(features.float()).unflatten(1, (-1, len(self.support)))

    def q_values(self, states: Tensor) -> Tensor:
        return categorical.expected_values(self.logits(self.encoder(states)), self.support)


@torch.no_grad()
def greedy_actions(network: QNetwork, hardware: Hardware, states: Tensor) -> Tensor:
    with hardware.autocast():
        return network.q_values(states).argmax(1)


class C51(nn.Module):
    """The whole learner: its state dict holds all that the next update depends on."""

    def __init__(self, network: QNetwork, objective: Objective, config: C51Config, hardware: Hardware) -> None:
        super().__init__()
        self.discount = config.discount
        self.hardware = hardware
        self.online = network.to(hardware.device)
        self.objective = objective.to(hardware.device)
        self.target = copy.deepcopy(network).for_inference(hardware)
        averaged = objective.config.target == "ema" and objective.config.needs_target
        self.average = MovingAverage(network.encoder, objective.config.ema_rate) if averaged else None
        trained = [*network.parameters(), *objective.parameters()]
        self.optimiser = Adam(trained, config.learning_rate, config.adam_epsilon, hardware.dtype)
        self.meter = LossMeter(["c51", *objective.weights]).to(hardware.device)

    def update(self, states: Tensor, actions: Tensor, rewards: Tensor, continues: Tensor) -> None:
        """One gradient step on a `replay.frames.Batch`. Shapes are fixed, and no value is read back."""
        with self.hardware.autocast():
            terms = self.losses(states, actions, rewards, continues)
        self.optimiser.minimise(terms["c51"].mean() + self.objective.total(terms))
        if self.average is not None:
            self.average.follow(self.online.encoder)
        self.meter.add(terms)

    def copy_to_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def losses(self, states: Tensor, actions: Tensor, rewards: Tensor, continues: Tensor) -> dict[str, Tensor]:
        """Unweighted per-sample terms."""
        target_latents = self.target.encoder(states[1])
        returns = self._target_distribution(target_latents, rewards[0], continues[0])
        latents = self.online.encoder(states[0])
        logits = self.online.logits(latents.detach() if self.objective.config.phased else latents)
        errors = categorical.cross_entropy(categorical.select(logits, actions[0]), returns)
        return {"c51": errors, **self._auxiliary_terms(latents, target_latents, states, actions, rewards, continues)}

    @torch.no_grad()
    def diagnose(self, batches: Sequence[Batch]) -> dict[str, float]:
        """The latent's diagnostics and, where it predicts the next latent itself, the transition model's."""
        config = self.objective.config
        with self.hardware.autocast():
            latents = [self.online.encoder(batch.states[0]) for batch in batches]
            predicts = config.transition_weight and not config.projection and config.transition_loss != "cosine"
            errors = list(map(self._model_errors, latents, batches, strict=True)) if predicts else []
        found = latent_diagnostics(torch.cat(latents))
        if errors and len(pairs := torch.cat(errors)):
            found |= zip(("latent/model_error", "latent/change"), pairs.mean(0).tolist(), strict=True)
        return found

    def _model_errors(self, latents: Tensor, batch: Batch) -> Tensor:
        """Where there is a next latent, its distance from the prediction and from the present latent: [N, 2]."""
        present, following = map(self._encode_target, batch.states[:2])
        predicted, continues = mean_of(self.objective.predict_next(latents, batch.actions[0])), batch.continues[0]
        error = l2(*self.objective.comparable(predicted, latents, following, continues))
        change = l2(*self.objective.comparable(present, present, following, continues))
        return torch.stack([error, change], 1)[continues > 0]

    def _target_distribution(self, next_latents: Tensor, rewards: Tensor, continues: Tensor) -> Tensor:
        logits, support = self.target.logits(next_latents), self.target.support
        best = categorical.select(logits, categorical.expected_values(logits, support).argmax(1))
        return categorical.project(best.softmax(1), rewards, self.discount * continues, support)

    def _auxiliary_terms(
        self, latents: Tensor, target_latents: Tensor, states: Tensor, *outcomes: Tensor
    ) -> dict[str, Tensor]:
        """Prepares only what the terms that are on will read."""
        config, on = self.objective.config, self.objective.weights
        # With the target network as the target, C51's own pass over the first next state serves both losses.
        if config.target != "target-network" and on.keys() & READ_NEXT_LATENTS:
            target_latents = self._encode_target(states[1])
        next_latents = [target_latents, *map(self._encode_target, states[2:])]
        frames = [pictures.newest_frames(stacks) if "observation" in on else None for stacks in states[1:]]
        actions, rewards, continues = outcomes
        return self.objective(
            latents,
            *map(Step, actions, rewards, next_latents, continues, frames, strict=True),
            observations=pictures.newest_frames(states[0]) if "reconstruction" in on else None,
            slow_latents=self._encode_target(states[0]) if "mico" in on else None,
            view_latents=self._encode_target(pictures.shifted(states[0])) if "contrastive" in on else None,
        )

    def _encode_target(self, states: Tensor) -> Tensor:
        target = self.objective.config.target
        encoder = self.target.encoder if target == "target-network" else self.average or self.online.encoder
        with torch.set_grad_enabled(target == "online" and torch.is_grad_enabled()):
            return encoder(states)
