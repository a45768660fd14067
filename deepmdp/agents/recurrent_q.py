"""Recurrent double Q-learning with burn-in and n-step returns, and an auxiliary objective on its memory."""

from typing import cast

import torch
from torch import Tensor, nn

from deepmdp.agents.adam import Adam
from deepmdp.agents.config import RecurrentQConfig
from deepmdp.agents.meter import LossMeter
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.heads import JointHead, build_objective, dense_heads, mlp
from deepmdp.objectives.moving_average import MovingAverage
from deepmdp.objectives.objective import Objective, Step
from deepmdp.replay.sequences import Windows
from deepmdp.runs.hardware import Hardware


class HistoryEncoder(nn.Module):
    """A memory is the LSTM's output and cell side by side, [B, 2 × hidden]."""

    def __init__(self, observation_size: int, hidden: int) -> None:
        super().__init__()
        self.layers = mlp(observation_size, hidden, hidden, activation=nn.ELU).append(nn.ELU())
        # The bias comes in as the input `present`. Then an absent step leaves an empty memory empty, so that windows
        # near an episode's start can be padded on the left and still go through the fused kernel.
        self.lstm = nn.LSTM(hidden + 1, hidden, bias=False)

    def forward(self, observations: Tensor, present: Tensor, memories: Tensor) -> tuple[Tensor, Tensor]:
        """[T, B, size] and [T, B] → the latents [T, B, hidden], and the memories after them."""
        features = self.layers(observations.float())
        marks = present[:, :, None].to(features.dtype)
        inputs, state = torch.cat([features * marks, marks], 2), memories.to(features.dtype).chunk(2, dim=1)
        if len(inputs) == 1:  # Setting up the fused kernel takes several times as long as one step.
            output, cell = torch.lstm_cell(inputs[0], state, *self.lstm.parameters())
            return output[None], torch.cat([output, cell], 1)
        latents, last = self.lstm(inputs, tuple(part[None].contiguous() for part in state))
        return latents, torch.cat(last, 2)[0]


class Networks(nn.Module):
    def __init__(self, observation_size: int, actions: int, config: RecurrentQConfig) -> None:
        super().__init__()
        self.encoder = HistoryEncoder(observation_size, config.hidden)
        self.values = mlp(config.hidden, config.hidden, config.hidden, actions, activation=nn.ELU)
        self.memory_size = 2 * config.hidden
        self.apply(_initialise)

    def q_values(self, latents: Tensor) -> Tensor:
        with torch.autocast(latents.device.type, enabled=False):  # Values differ by less than bfloat16 resolves.
            return self.values(latents.float())

    @torch.no_grad()
    def act(self, observations: Tensor, memories: Tensor) -> tuple[Tensor, Tensor]:
        """The greedy actions [B], and the new memories."""
        latents, memories = self.encoder(observations[None], memories.new_ones(1, len(memories)), memories)
        return self.q_values(latents[0]).argmax(1), memories


def make_objective(view_size: int, actions: int, config: RecurrentQConfig, objective: ObjectiveConfig) -> Objective:
    heads = dense_heads(objective, (config.hidden,), actions, [config.hidden // 2], view_size, JointHead, nn.ELU)
    return build_objective(objective, heads, config.discount, _initialise)


class RecurrentQ(nn.Module):
    """The whole learner. The objective predicts the first `view_size` entries of an observation."""

    def __init__(
        self, networks: Networks, objective: Objective, view_size: int, config: RecurrentQConfig, hardware: Hardware
    ) -> None:
        super().__init__()
        self.config, self.hardware, self.view_size = config, hardware, view_size
        self.online, self.objective = networks.to(hardware.device), objective.to(hardware.device)
        self.slow = MovingAverage(networks, objective.config.ema_rate).to(hardware.device)  # That repacks the LSTM.
        self.optimiser = Adam([*networks.parameters(), *objective.parameters()], config.learning_rate)
        self.meter = LossMeter(["q", *objective.weights]).to(hardware.device)

    def update(self, *parts: Tensor) -> None:
        """One gradient step on `Windows`. Shapes are fixed, and no value is read back."""
        with self.hardware.autocast():
            terms = self.losses(Windows(*parts))
        self.optimiser.minimise(terms["q"].mean() + self.objective.total(terms))
        self.slow.follow(self.online)
        self.meter.add(terms)

    def unroll(self, encoder: HistoryEncoder, batch: Windows) -> Tensor:
        """The latents from the window's start on, [T + N, B, hidden]."""
        start, memories = self.config.burn_in, batch.memories
        if start:
            with torch.no_grad():
                memories = encoder(batch.observations[:start], batch.present[:start], memories)[1]
        return encoder(batch.observations[start:], batch.present[start:], memories)[0]

    def losses(self, batch: Windows) -> dict[str, Tensor]:
        """Unweighted terms [T × B], scaled so that their means are those over the valid steps."""
        switches, steps, slow = self.objective.config, self.config.window, cast(Networks, self.slow.network)
        latents = self.unroll(self.online.encoder, batch)
        slow_latents = self.unroll(slow.encoder, batch) if switches.slow_target or not switches.phased else latents
        # A phased encoder does not chase the values, so the target values can read it directly.
        read, slow_read = (latents.detach(), latents.detach()) if switches.phased else (latents, slow_latents)
        values = self.online.q_values(read)
        best = slow.q_values(slow_read).gather(2, values.argmax(2, keepdim=True))[:, :, 0]
        returns = batch.returns + batch.discounts * best.gather(0, batch.reach)
        errors = values[:steps].gather(2, batch.actions[:, :, None])[:, :, 0] - returns
        views = batch.observations[self.config.burn_in :, :, : self.view_size]
        following = (slow_latents if switches.slow_target else latents)[1 : steps + 1]
        parts = (batch.actions, batch.rewards, following, batch.valid, views[1 : steps + 1])
        step = Step(*(part.flatten(0, 1) for part in parts))
        terms = self.objective(latents[:steps].flatten(0, 1), step, observations=views[:steps].flatten(0, 1))
        shares = step.continues / step.continues.mean()
        return {name: shares * values for name, values in {"q": errors.flatten().square(), **terms}.items()}


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
