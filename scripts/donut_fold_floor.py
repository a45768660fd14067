"""The value error that a folded latent cannot go below, as a share of the error of predicting zero.

Every start has a twin at the same angle, on the other side of the fastest circle, that earns the same rewards on its
first step. A latent that maps both to one point predicts one return for both, and is off by half their gap on average.
"""

import numpy as np

from donut_world import world
from donut_world.config import DISCOUNT

STARTS, STEPS = 50_000, 60

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    points = world.start(rng, STARTS)
    radius = np.abs(points)
    turn = np.clip(np.minimum(radius - world.INNER, world.OUTER - radius), 1e-12, 1) / radius
    twin_radius = np.where(radius < 4, np.minimum(1 / turn, world.OUTER / (1 + turn)), world.INNER / (1 - turn))
    pairs, returns = np.stack([points, points / radius * twin_radius]), np.zeros((2, STARTS))
    for time in range(STEPS):
        pairs, rewards = world.move(pairs, rng.integers(world.ACTIONS, size=STARTS))
        returns += DISCOUNT**time * rewards
    print(f"{np.abs(returns[0] - returns[1]).mean() / 2 / np.abs(returns[0]).mean():.2f}")
