"""What the learner is given: pictures, actions and rewards, and never a position."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepmdp.runs import seeding
from donut_world import world
from donut_world.config import DISCOUNT, DonutConfig

MOST_SAMPLES = 400_000


class Experience(NamedTuple):
    """N short stretches of random play. Few pictures are distinct, so each is stored once."""

    pictures: Tensor  # [distinct, side, side]
    observations: Tensor  # [horizon + 1, N], indices into `pictures`
    actions: Tensor  # [horizon, N]
    rewards: Tensor  # [horizon, N]


def collect(config: DonutConfig) -> Experience:
    """Stretches that begin at the random policy's discounted occupancy, under which the local bounds are stated.

    Long rollouts would end up stuck on an edge, and fresh starts alone would hardly show the edges at all.
    """
    rng, count = seeding.generator(config.seed, "experience"), min(config.updates * config.batch_size, MOST_SAMPLES)

    def wander(points: world.Points) -> tuple[world.Points, world.Floats, world.Ints]:
        actions = rng.integers(world.ACTIONS, size=len(points))
        return *world.move(points, actions, world.gusts(rng, config.noise, points.shape)), actions

    points, moving = world.start(rng, count), count
    while moving := rng.binomial(moving, DISCOUNT):
        points[:moving] = wander(points[:moving])[0]
    path, rewards, actions = [points], [], []
    for _ in range(config.horizon):
        points, reward, action = wander(points)
        path.append(points)
        rewards.append(reward)
        actions.append(action)
    pixels = world.pixel_of(np.array(path), rng.integers(config.tracks, size=count), config.tracks)
    distinct, observations = np.unique(pixels, return_inverse=True)
    arrays = world.render(distinct, config.tracks), observations, np.array(actions), np.array(rewards, np.float32)
    return Experience(*map(torch.from_numpy, arrays))
