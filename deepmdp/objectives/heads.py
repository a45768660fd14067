"""Dense models for the objective. A suite takes these and replaces the ones that its latent does better."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepmdp.errors import UsageError
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.objective import Objective

type Heads = dict[str, Callable[[], nn.Module]]  # Makers, so that a term that is off builds nothing.


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of these widths, with an activation between each two."""
    layers = [layer for inputs, outputs in pairwise(sizes) for layer in (nn.Linear(inputs, outputs), activation())]
    return nn.Sequential(*layers[:-1])


class WideLinear(nn.Linear):
    """A dense layer with far more weights than a batch has entries."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cuda or not len(inputs):
            return super().forward(inputs)
        # The CPU's kernels repack their second operand, so that should be the batch.
        if torch.is_autocast_enabled("cpu"):
            return (self.weight @ inputs.T).T + self.bias
        # As a convolution, float32 runs on oneDNN, which on AMD processors is twice as fast as MKL.
        picture = self.weight.view(math.gcd(16, self.out_features), -1, 1, self.in_features).permute(0, 3, 1, 2)
        return F.conv2d(picture, inputs[:, :, None, None]).transpose(0, 1).flatten(1) + self.bias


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

    def forward(self, latents: Tensor, actions: Tensor | None) -> Tensor:
        """Without `actions`, the mean over them."""
        width = self.outputs or 1
        every_action = self.layers(latents.flatten(1)).unflatten(1, (-1, width))
        if actions is None:
            taken = every_action.mean(1)
        else:
            taken = every_action.gather(1, actions.long().view(-1, 1, 1).expand(-1, 1, width))[:, 0]
        return taken if self.outputs else taken[:, 0]


class JointHead(ActionHead):
    """One MLP on the latent and the action, which is a vector or is made one-hot."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        actions: int,
        outputs: int | None = None,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__(inputs + actions, hidden, 1, outputs, activation)
        self.actions = actions

    def forward(self, latents: Tensor, actions: Tensor | None) -> Tensor:
        assert actions is not None
        if actions.ndim == 1:
            actions = actions[:, None] == torch.arange(self.actions, device=actions.device)
        output = self.layers(torch.cat([latents.flatten(1), actions.to(latents.dtype)], 1))
        return output if self.outputs else output[:, 0]


def transition_width(config: ObjectiveConfig, latent_width: int) -> int:
    """A Gaussian model returns its means and then its raw scales, along the last axis."""
    return latent_width * (2 if config.stochastic_model else 1)


def dense_heads(
    config: ObjectiveConfig,
    latent_shape: tuple[int, ...],
    actions: int,
    hidden: Sequence[int],
    observation_size: int = 0,
    head: type[ActionHead] = ActionHead,
    activation: type[nn.Module] = nn.ReLU,
) -> Heads:
    size, width = math.prod(latent_shape), config.projection
    return {
        "transition": lambda: head(size, hidden, actions, transition_width(config, size), activation),
        "reward": lambda: head(size, hidden, actions, None, activation),
        "observation": lambda: JointHead(size, hidden, actions, observation_size, activation),
        "reconstruction": lambda: mlp(size, *hidden, observation_size, activation=activation),
        "successor": lambda: ActionHead(size, [], actions, size),
        # Standardised over the batch, so that the head cannot meet its loss with a constant.
        "projector": lambda: nn.Sequential(
            nn.Flatten(), WideLinear(size, width), nn.BatchNorm1d(width, affine=False, track_running_stats=False)
        ),
        "predictor": lambda: mlp(width, width, width),
        "contrastive": lambda: nn.Linear(width, width, bias=False),  # CURL's bilinear form.
        "custom": lambda: _custom_class(config.custom_loss)(latent_shape, actions),
    }


def build_objective(
    config: ObjectiveConfig, heads: Heads, discount: float, initialise: Callable[[nn.Module], None] | None = None
) -> Objective:
    """`initialise` is applied to every layer but those of a custom loss."""
    objective = Objective(config, {name: make() for name, make in heads.items() if name in config.models()}, discount)
    for name, model in objective.models.items():
        if initialise and name != "custom":
            model.apply(initialise)
    return objective


def make_objective(
    latent_size: int,
    actions: int,
    hidden: Sequence[int] = (256,),
    observation_size: int = 0,
    discount: float = 0.99,
    **settings: Any,
) -> Objective:
    """The objective for latents of shape [B, latent_size]. `settings` are the loss settings of `deepmdp train`."""
    config = ObjectiveConfig.resolve(settings)
    if (config.observation_weight or config.reconstruction_weight) and observation_size < 1:
        raise UsageError("these settings predict observations, so give their observation_size")
    return build_objective(config, dense_heads(config, (latent_size,), actions, hidden, observation_size), discount)


def _custom_class(name: str) -> type[nn.Module]:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"--custom-loss {name} cannot be loaded: {error}") from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UsageError(f"--custom-loss {name} must be a subclass of torch.nn.Module")
    return found
