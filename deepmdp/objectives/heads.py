"""Dense reward and transition models for discrete actions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.objective import Objective


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of these widths, with an activation between each two."""
    layers = [layer for inputs, outputs in pairwise(sizes) for layer in (nn.Linear(inputs, outputs), activation())]
    return nn.Sequential(*layers[:-1])


class ActionHead(nn.Module):
    """An MLP on the flattened latent, with its own outputs for each action. With `outputs=None` it returns [B]."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        actions: int,
        outputs: int | None = None,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.outputs = outputs
        self.layers = mlp(inputs, *hidden, actions * (outputs or 1), activation=activation)

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        width = self.outputs or 1
        every_action = self.layers(latents.flatten(1)).unflatten(1, (-1, width))
        taken = every_action.gather(1, actions.long().view(-1, 1, 1).expand(-1, 1, width))[:, 0]
        return taken if self.outputs else taken[:, 0]


def transition_width(config: ObjectiveConfig, latent_width: int) -> int:
    return latent_width * (2 if config.stochastic_model else 1)


def make_objective(latent_size: int, actions: int, hidden: Sequence[int] = (256,), **settings: Any) -> Objective:
    """The objective for latents of shape [B, latent_size]. `settings` are the loss settings of `deepmdp train`."""
    config = ObjectiveConfig.resolve(settings)
    reward_model = ActionHead(latent_size, hidden, actions)
    transition_model = ActionHead(latent_size, hidden, actions, transition_width(config, latent_size))
    return Objective(config, reward_model, transition_model)
