"""Gradient descent on a linear encoder z = Wᵀx, whose linear latent model is kept at its optimum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deepmdp.suites.linear.config import LinearConfig
from deepmdp.suites.linear.tasks import Floats, Transitions

LATENT = 2
TARGETS = ("online", "detached", "ema")


class Moments(NamedTuple):
    """Mean products of x (features), a (actions) and y (next features): all that the loss needs of the data."""

    xx: Floats
    xa: Floats
    xy: Floats
    aa: Floats
    ay: Floats
    yy: Floats

    @classmethod
    def of(cls, data: Transitions) -> Moments:
        x, a, y = data
        return cls(*(first.T @ second / len(x) for first, second in ((x, x), (x, a), (x, y), (a, a), (a, y), (y, y))))


def gradient(moments: Moments, weights: Floats, target_weights: Floats, online: bool) -> Floats:
    """Of ½ E‖[z, a] Θ − z′‖² by W [..., D, 2], with Θ the least-squares fit. `online` lets it flow through z′."""
    xz, xt = moments.xx @ weights, moments.xy @ target_weights
    za = weights.mT @ moments.xa
    normal = np.block([[weights.mT @ xz, za], [za.mT, moments.aa]])
    model = np.linalg.solve(normal, np.block([[weights.mT @ xt], [moments.ay @ target_weights]]))
    of_latent, of_action = model[..., :LATENT, :], model[..., LATENT:, :]
    slope = (xz @ of_latent + moments.xa @ of_action - xt) @ of_latent.mT
    if online:
        slope -= moments.xy.mT @ weights @ of_latent + moments.ay.mT @ of_action - moments.yy @ weights
    return slope


def descend(moments: Moments, weights: Floats, target: str, config: LinearConfig) -> Iterator[Floats]:
    """W after each iteration."""
    slow = weights
    for _ in range(config.iterations):
        weights = weights - config.learning_rate * gradient(moments, weights, slow, target == "online")
        slow = slow + config.ema_rate * (weights - slow) if target == "ema" else weights
        yield weights
