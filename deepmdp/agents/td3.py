"""The TD3-style agent of Ni et al. (2024): an encoder, twin critics, an actor, and an auxiliary objective."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.agents.adam import Adam
from deepmdp.agents.config import TD3Config
from deepmdp.agents.meter import LossMeter
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.heads import JointHead, build_objective, dense_heads, mlp, transition_width
from deepmdp.objectives.losses import Gaussian, sample_of
from deepmdp.objectives.moving_average import MovingAverage
from deepmdp.objectives.objective import Objective, Step
from deepmdp.replay.transitions import Transitions
from deepmdp.runs.hardware import Hardware

NOISE_CLIP = 0.3
MOST_GRADIENT_NORM = 100.0


class Bounded(nn.Module):
    """Keeps the means of a Gaussian network within ±30, and its spreads below 10."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        mean, scale = self.network(*inputs).float().chunk(2, dim=-1)
        return torch.cat([30 * (mean / 30).tanh(), 9.9 - F.softplus(10 - scale)], dim=-1)


class Encoder(nn.Module):
    """Gaussian when the latent model is."""

    def __init__(self, observation_size: int, config: TD3Config, objective: ObjectiveConfig) -> None:
        super().__init__()
        self.min_std = objective.min_std if objective.stochastic_model else None
        width = transition_width(objective, config.latent_size)
        layers = mlp(observation_size, config.hidden, config.hidden, width, activation=nn.ELU)
        self.layers = layers if self.min_std is None else Bounded(layers)

    def forward(self, observations: Tensor) -> Tensor | Gaussian:
        output = self.layers(observations)
        return output if self.min_std is None else Gaussian.from_raw(output, self.min_std)


class Critic(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        first = nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.Tanh()
        self.layers, self.output = nn.Sequential(*first, nn.Linear(hidden, hidden), nn.ELU()), nn.Linear(hidden, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.layers(inputs)
        with torch.autocast(features.device.type, enabled=False):  # Values differ by less than bfloat16 resolves.
            return self.output(features.float())[:, 0]


class Critics(nn.ModuleList):
    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        """[2, B]."""
        inputs = torch.cat([latents, actions.to(latents.dtype)], 1)
        return torch.stack([critic(inputs) for critic in self])


class Networks(nn.Module):
    """Actions lie in [−1, 1]."""

    def __init__(self, observation_size: int, action_size: int, config: TD3Config, objective: ObjectiveConfig) -> None:
        super().__init__()
        self.encoder = Encoder(observation_size, config, objective)
        self.critics = Critics(Critic(config.latent_size + action_size, config.hidden) for _ in range(2))
        self.actor = mlp(config.latent_size, config.hidden, config.hidden, action_size, activation=nn.ELU)
        self.apply(_initialise)

    def policy(self, latents: Tensor) -> Tensor:
        return self.actor(latents).float().tanh()

    @torch.no_grad()
    def act(self, observations: Tensor) -> Tensor:
        return self.policy(sample_of(self.encoder(observations)))


def make_objective(observation_size: int, action_size: int, config: TD3Config, objective: ObjectiveConfig) -> Objective:
    hidden = [config.model_hidden] * 2
    heads = dense_heads(objective, (config.latent_size,), action_size, hidden, observation_size, JointHead, nn.ELU)
    if objective.stochastic_model:
        unbounded = heads["transition"]
        heads["transition"] = lambda: Bounded(unbounded())
    return build_objective(objective, heads, config.discount, _initialise)


class TD3(nn.Module):
    """The whole learner. There is no target actor and no delayed policy update, so this is not the textbook's TD3."""

    def __init__(self, networks: Networks, objective: Objective, config: TD3Config, hardware: Hardware) -> None:
        super().__init__()
        self.discount, self.hardware = config.discount, hardware
        self.online, self.objective = networks.to(hardware.device), objective.to(hardware.device)
        self.slow_encoder = MovingAverage(networks.encoder, objective.config.ema_rate)
        self.slow_critics = MovingAverage(networks.critics, objective.config.ema_rate)
        trained = [*networks.parameters(), *objective.parameters()]
        self.optimiser = Adam(trained, config.learning_rate, most_norm=MOST_GRADIENT_NORM)
        self.meter = LossMeter(["critic", "actor", *objective.weights]).to(hardware.device)
        self._encoding = [*networks.encoder.parameters(), *objective.parameters()]
        self._judging, self._acting = list(networks.critics.parameters()), list(networks.actor.parameters())

    def update(self, noise: Tensor, *parts: Tensor) -> None:
        """Three steps, on `Transitions` that hold two batches. Shapes are fixed, and no value is read back."""
        first, second = map(Transitions._make, zip(*(part.chunk(2) for part in parts), strict=True))
        with self.hardware.autocast():
            loss, terms = self.representation_loss(first, noise)
        self.optimiser.minimise(loss, self._encoding)
        with self.hardware.autocast():
            latents = sample_of(self.online.encoder(second.observations))
            terms["critic"] = self.critic_errors(latents, second, noise)
        self.optimiser.minimise(terms["critic"].mean(), self._encoding, self._judging)
        with self.hardware.autocast():
            terms["actor"] = -self._value(latents.detach(), noise)
        self.optimiser.minimise(terms["actor"].mean(), self._acting)
        self.slow_encoder.follow(self.online.encoder)
        self.slow_critics.follow(self.online.critics)
        self.meter.add(terms)

    def representation_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        config, latents = self.objective.config, sample_of(self.online.encoder(batch.observations))
        following: Tensor | Gaussian = latents
        if config.needs_target:
            with torch.set_grad_enabled(config.target == "online"):
                encoder = self.slow_encoder if config.slow_target else self.online.encoder
                following = encoder(batch.next_observations)
        # Even a terminal step has a real next observation.
        step = Step(batch.actions, batch.rewards, following, torch.ones_like(batch.rewards), batch.next_observations)
        terms = self.objective(latents, step, observations=batch.observations)
        loss = self.objective.total(terms)
        return loss if config.phased else loss - self._value(latents, noise).mean(), terms

    def critic_errors(self, latents: Tensor, batch: Transitions, noise: Tensor) -> Tensor:
        with torch.no_grad():
            following = sample_of(self.slow_encoder(batch.next_observations))
            values = self.slow_critics(following, self._noisy_policy(following, noise)).amin(0)
            returns = batch.rewards + self.discount * batch.continues * values
        latents = latents.detach() if self.objective.config.phased else latents
        return (self.online.critics(latents, batch.actions) - returns).square().mean(0)

    def _value(self, latents: Tensor, noise: Tensor) -> Tensor:
        """It depends on the latents through the action alone."""
        return self.online.critics(latents.detach(), self._noisy_policy(latents, noise)).amin(0)

    def _noisy_policy(self, latents: Tensor, noise: Tensor) -> Tensor:
        means = self.online.policy(latents)
        actions = means + (noise * torch.randn_like(means)).clamp(-NOISE_CLIP, NOISE_CLIP)
        return actions + (actions.clamp(-1, 1) - actions).detach()  # The gradient passes the bounds.


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.orthogonal_(layer.weight)
        nn.init.zeros_(layer.bias)
