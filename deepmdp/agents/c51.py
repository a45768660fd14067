"""C51 with an auxiliary objective on its encoder."""

import copy

import torch
from torch import Tensor, nn

from deepmdp.agents import categorical
from deepmdp.agents.adam import Adam
from deepmdp.agents.config import C51Config
from deepmdp.agents.meter import LossMeter
from deepmdp.objectives.moving_average import MovingAverage
from deepmdp.objectives.objective import Objective, Step
from deepmdp.runs.hardware import Hardware


class QNetwork(nn.Module):
    """State → latent → hidden features → logits [B, actions, atoms]."""

    support: Tensor

    def __init__(self, encoder: nn.Module, hidden: nn.Module, output: nn.Linear, config: C51Config) -> None:
        super().__init__()
        self.encoder, self.hidden, self.output = encoder, hidden, output
        self.register_buffer("support", torch.linspace(config.v_min, config.v_max, config.atoms), persistent=False)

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
        self.target = copy.deepcopy(network).requires_grad_(False)
        for part in (self.target.encoder, self.target.hidden):
            part.to(hardware.dtype)  # Cast once for each copy, not once for each update.
        averaged = objective.config.target == "ema"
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
        logits = categorical.select(self.online.logits(latents), actions[0])
        steps = map(Step, actions, rewards, self._next_latents(states[1:], target_latents), continues)
        return {"c51": categorical.cross_entropy(logits, returns), **self.objective(latents, *steps)}

    def _target_distribution(self, next_latents: Tensor, rewards: Tensor, continues: Tensor) -> Tensor:
        logits, support = self.target.logits(next_latents), self.target.support
        best = categorical.select(logits, categorical.expected_values(logits, support).argmax(1))
        return categorical.project(best.softmax(1), rewards, self.discount * continues, support)

    def _next_latents(self, next_states: Tensor, target_latents: Tensor) -> list[Tensor]:
        target = self.objective.config.target
        if target == "target-network" or "transition" not in self.objective.weights:
            # C51's own pass over the first next state serves both losses.
            return [target_latents, *map(self.target.encoder, next_states[1:])]
        encoder = self.online.encoder if self.average is None else self.average
        with torch.set_grad_enabled(target == "online"):
            return [encoder(states) for states in next_states]
