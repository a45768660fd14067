"""Donut World and a trained DeepMDP, each as a finite MDP, so that the theorems' quantities are exact."""

import numpy as np
import torch
from scipy.spatial import KDTree

from deepmdp.objectives.losses import Gaussian
from deepmdp.objectives.objective import Objective
from donut_world import world
from donut_world.config import DISCOUNT
from donut_world.mdp import FiniteMDP
from donut_world.theorems import Abstraction
from donut_world.world import Floats

GRID_SPACING = 0.05
# Six points on a circle and its centre, weighted to share a standard normal's moments up to the fifth.
_NORMAL_POINTS = np.append(0, 2 * np.exp(2j * np.pi * np.arange(6) / 6))
_NORMAL_CHANCES = np.append(1 / 2, np.full(6, 1 / 12))


def _pairs(points: world.Points) -> Floats:
    return np.stack([points.real, points.imag], -1)


def finite_track(noise: float) -> FiniteMDP:
    """One track. The states are the cell centres, and a move ends at the centre nearest to its real end."""
    gusts, chances = (noise * _NORMAL_POINTS, _NORMAL_CHANCES) if noise else (np.zeros(1, complex), np.ones(1))
    moved, rewards = world.move(world.CENTRES[:, None, None], np.arange(world.ACTIONS)[:, None], gusts)
    successors = KDTree(_pairs(world.CENTRES)).query(_pairs(moved))[1]
    return FiniteMDP.from_outcomes(rewards @ chances, successors, chances, DISCOUNT)


@torch.no_grad()
def tabulate(objective: Objective) -> tuple[FiniteMDP, Floats]:
    """The latent model on a grid over the disc, and the grid's points.

    A predicted latent is shared among the four points around it in a way that keeps its mean.
    """
    reach = round(1 / GRID_SPACING) + 1
    nodes = np.moveaxis(np.indices((2 * reach + 1,) * 2), 0, -1) - reach
    used = np.linalg.norm(nodes, axis=-1) <= reach + 0.5
    numbers, points = np.cumsum(used).reshape(used.shape) - 1, GRID_SPACING * nodes[used]
    latents = torch.from_numpy(points).float().repeat_interleave(world.ACTIONS, 0)
    actions = torch.arange(world.ACTIONS).repeat(len(points))
    predicted, chances = objective.predict_next(latents, actions), np.ones(1)
    if isinstance(predicted, Gaussian):
        mean, std = (part.double().numpy()[:, None] for part in predicted)
        ends, chances = mean + std * _pairs(_NORMAL_POINTS), _NORMAL_CHANCES
    else:
        ends = predicted.double().numpy()[:, None]
    ends /= np.maximum(np.linalg.norm(ends, axis=-1, keepdims=True), 1)
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) + np.floor(ends / GRID_SPACING).astype(int)[:, :, None]
    shares = (1 - np.abs(ends[:, :, None] / GRID_SPACING - corners)).prod(-1) * chances[:, None]
    successors = numbers[corners[..., 0] + reach, corners[..., 1] + reach]
    shape = (len(points), world.ACTIONS, -1)
    rewards = objective.predict_reward(latents, actions).double().numpy().reshape(shape[:2])
    return FiniteMDP.from_outcomes(rewards, successors.reshape(shape), shares.reshape(shape), DISCOUNT), points


def abstraction(track: FiniteMDP, latents: Floats, objective: Objective) -> Abstraction:
    """`latents` is [tracks, cells, 2]. Each state is encoded as the grid point nearest to its latent."""
    model, points = tabulate(objective)
    encoding = KDTree(points).query(latents.reshape(-1, 2))[1]
    density = np.tile(1 / np.abs(world.CENTRES), len(latents))  # The start radius is uniform.
    return Abstraction(track.copies(len(latents)), model, encoding, points, density / density.sum())
