"""Training from pixels."""

import copy
import dataclasses
import itertools
import time
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.agents.adam import Adam
from deepmdp.agents.meter import LossMeter
from deepmdp.errors import DeepMDPError
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.heads import ActionHead
from deepmdp.objectives.moving_average import MovingAverage
from deepmdp.objectives.objective import Step
from deepmdp.runs.progress import Progress
from donut_world.config import DISCOUNT, DonutConfig
from donut_world.experience import Experience, collect
from donut_world.networks import HIDDEN, LATENT, PYRAMID, Autoencoder, DeepMDP, Encoder
from donut_world.world import ACTIONS

SNAPSHOTS = 10
AUTOENCODER_SHARE = 3  # It needs a third of the updates, and each costs more.

type Snapshots = dict[int, dict[str, Tensor]]  # Weights, by the number of updates.
# From a batch's indices and the share of training that is done, to the loss and its named terms.
type Loss = Callable[[Tensor, float], tuple[Tensor, dict[str, Tensor]]]


def background_of(experience: Experience) -> Tensor:
    return experience.pictures.median(0).values


def train_deepmdp(experience: Experience, config: DonutConfig, stochastic: bool, quiet: bool) -> Snapshots:
    model = DeepMDP(background_of(experience), config.objective(stochastic))
    values, positions = model.encoder.features(experience.pictures)
    continues = torch.ones(config.batch_size)

    def loss(picks: Tensor, done: float) -> tuple[Tensor, dict[str, Tensor]]:
        seen = experience.observations[:, picks].flatten()
        first, *following = model.encoder.embed(values[seen], positions[seen]).split(len(picks))
        steps = zip(experience.actions[:, picks], experience.rewards[:, picks], following, strict=True)
        terms = model.objective(first, *(Step(*step, continues) for step in steps))
        # At full weight from the start, the unsquared loss pulls all latents to a point before reward can part them.
        return model.objective.total({**terms, "transition": min(2 * done, 1) * terms["transition"]}), terms

    name = "stochastic DeepMDP" if stochastic else "DeepMDP"
    return _fit(name, model, loss, LossMeter(model.objective.weights), config.updates, experience, config, quiet)


def train_autoencoder(experience: Experience, config: DonutConfig, quiet: bool) -> Snapshots:
    model = Autoencoder(background_of(experience))
    values, positions = model.encoder.features(experience.pictures)
    changed_pixel = (experience.pictures - model.encoder.background).flatten(1).argmax(1)

    def loss(picks: Tensor, done: float) -> tuple[Tensor, dict[str, Tensor]]:
        # Every picture counts alike. By their share of the stretches, those of the edges would crowd out the track.
        seen = picks % len(experience.pictures)
        logits = model.decoder(model.encoder.embed(values[seen], positions[seen]))
        errors = F.cross_entropy(logits, changed_pixel[seen], reduction="none")
        return errors.mean(), {"reconstruction": errors}

    updates = config.updates // AUTOENCODER_SHARE
    return _fit("autoencoder", model, loss, LossMeter(["reconstruction"]), updates, experience, config, quiet)


def train_preset(objective: ObjectiveConfig, config: DonutConfig, quiet: bool) -> Snapshots:
    """Nobody acts here, so the RL loss is the TD error of the random policy. Observations are predicted coarsely."""
    experience = collect(dataclasses.replace(config, horizon=objective.horizon))
    model = DeepMDP(background_of(experience), objective)
    values, positions = model.encoder.features(experience.pictures)
    coarse = model.encoder.level(experience.pictures, PYRAMID[-1])
    critic, continues = ActionHead(LATENT, HIDDEN, ACTIONS), torch.ones(config.batch_size)
    online = nn.ModuleList([model.encoder, critic])
    slow = MovingAverage(online, objective.ema_rate)
    slow_encoder, slow_critic = slow.network.children()

    def loss(picks: Tensor, done: float) -> tuple[Tensor, dict[str, Tensor]]:
        slow.follow(online)
        seen, actions, rewards = (part[:, picks] for part in experience[1:])
        inputs = values[seen.flatten()], positions[seen.flatten()]
        latents, slow_latents = (
            cast(Encoder, e).embed(*inputs).split(len(picks)) for e in (model.encoder, slow_encoder)
        )
        targets = slow_latents if objective.slow_target else latents
        steps = map(Step, actions, rewards, targets[1:], itertools.repeat(continues), coarse[seen[1:]])
        terms = model.objective(latents[0], *steps, observations=coarse[seen[0]], slow_latents=targets[0])
        returns = rewards[0] + DISCOUNT * slow_critic(slow_latents[1], None)
        errors = (critic(latents[0].detach() if objective.phased else latents[0], actions[0]) - returns).square()
        return errors.mean() + model.objective.total(terms), {"value": errors, **terms}

    trained = nn.ModuleDict({"encoder": model.encoder, "objective": model.objective, "critic": critic})
    meter = LossMeter(["value", *model.objective.weights])
    return _fit(objective.agent, trained, loss, meter, config.updates, experience, config, quiet)


def _fit(
    name: str,
    model: nn.Module,
    loss: Loss,
    meter: LossMeter,
    updates: int,
    experience: Experience,
    config: DonutConfig,
    quiet: bool,
) -> Snapshots:
    optimiser, began = Adam(model.parameters(), config.learning_rate), time.perf_counter()
    saved_at = {updates * index // SNAPSHOTS for index in range(1, SNAPSHOTS + 1)}
    snapshots = {}
    with Progress(updates, quiet) as progress:
        for update in range(1, updates + 1):
            done = (update - 1) / updates
            optimiser.learning_rate = config.learning_rate * min(2 * (1 - done), 1)
            total, terms = loss(torch.randint(experience.actions.shape[1], (config.batch_size,)), done)
            if not total.isfinite():
                raise DeepMDPError(f"the {name}'s loss is not finite at update {update:,}; lower --learning-rate")
            optimiser.minimise(total)
            meter.add(terms)
            if update in saved_at:
                snapshots[update] = copy.deepcopy(model.state_dict())
            if update in saved_at or update % 50 == 0:
                pace = progress.pace(update, update / (time.perf_counter() - began))
                progress.show(update, f"{name} {update:,}/{updates:,} | {pace}", meter.drain(), log=update in saved_at)
    return snapshots
