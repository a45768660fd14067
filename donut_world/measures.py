"""How good a latent is as a metric, and how good its model is as a stand-in for the continuous world."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from torch import Tensor

from deepmdp.objectives.objective import Objective
from deepmdp.runs import seeding
from donut_world import world
from donut_world.config import DISCOUNT, DonutConfig
from donut_world.networks import Encoder
from donut_world.world import Floats

ROLLOUTS, ROLLOUT_STEPS = 4_000, 60
NOISY_REPEATS = 16


class View(NamedTuple):
    """An encoder applied to every possible observation, one for each pixel."""

    by_pixel: Tensor
    tracks: int

    @classmethod
    @torch.no_grad()
    def of(cls, encoder: Encoder, features: tuple[Tensor, Tensor], tracks: int) -> View:
        return cls(encoder.embed(*features), tracks)

    def at(self, points: world.Points, track: world.Ints) -> Tensor:
        return self.by_pixel[world.pixel_of(points, track, self.tracks)]

    def cells(self) -> Floats:
        """[tracks, on-ring cells, 2]."""
        return self.by_pixel[world.state_pixels(self.tracks)].double().numpy().reshape(self.tracks, -1, 2)


def geometry(cells: Floats, bisimulation: Floats) -> dict[str, float | None]:
    """The rank correlation is over all pairs of states, across tracks too. A collapsed latent has none."""
    tracks, distances = len(cells), pdist(cells.reshape(-1, 2))
    within = float(np.mean([pdist(track).mean() for track in cells]))
    exact = squareform(np.tile(bisimulation, (tracks, tracks)), checks=False)
    found = {"mean_distance": within, "rank_correlation": float(spearmanr(distances, exact)[0]) if within else None}
    if tracks > 1:
        first, second = np.triu_indices(tracks, 1)
        across = float(np.linalg.norm(cells[first] - cells[second], axis=-1).mean())
        found["cross_track_ratio"] = across / within if within else None
    return found


@torch.no_grad()
def returns(view: View, objective: Objective, config: DonutConfig) -> tuple[Floats, Floats]:
    """The true and the modelled discounted return of random action sequences, each averaged over any noise."""
    rng, repeats = seeding.generator(config.seed, "returns"), NOISY_REPEATS if config.noise else 1
    count = ROLLOUTS // (4 if config.noise else 1)
    points = world.start(rng, count).repeat(repeats)
    latents = view.at(points, rng.integers(config.tracks, size=count).repeat(repeats))
    true, modelled = np.zeros((2, len(points)))
    for time in range(ROLLOUT_STEPS):
        actions = rng.integers(world.ACTIONS, size=count).repeat(repeats)
        points, rewards = world.move(points, actions, world.gusts(rng, config.noise, points.shape))
        true += DISCOUNT**time * rewards
        modelled += DISCOUNT**time * objective.predict_reward(latents, torch.from_numpy(actions)).numpy()
        latents = objective.sample_next(latents, torch.from_numpy(actions))
    return true.reshape(count, -1).mean(1), modelled.reshape(count, -1).mean(1)


def value_error(true: Floats, modelled: Floats) -> float:
    """As a share of the error of predicting zero."""
    return float(np.abs(true - modelled).mean() / np.abs(true).mean())


@torch.no_grad()
def next_latents(
    view: View, objective: Objective, noise: float, point: complex, action: int, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    """Where the world takes one point on the first track, and where the model does: [count, 2] each."""
    points, actions, track = np.full(count, point), np.full(count, action), np.zeros(count, np.int64)
    moved, _ = world.move(points, actions, world.gusts(rng, noise, (count,)))
    predicted = objective.sample_next(view.at(points, track), torch.from_numpy(actions))
    return view.at(moved, track).double().numpy(), predicted.double().numpy()


def energy_distance(first: Floats, second: Floats) -> float:
    """2 E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖, estimated without bias from two samples."""
    return float(2 * cdist(first, second).mean() - pdist(first).mean() - pdist(second).mean())


def transition_energy(view: View, objective: Objective, config: DonutConfig) -> float:
    """The mean energy distance between real and predicted next latents, as a share of the mean latent distance."""
    rng = seeding.generator(config.seed, "energy")
    cases = zip(world.start(rng, 500), rng.integers(world.ACTIONS, size=500).tolist(), strict=True)
    energies = [energy_distance(*next_latents(view, objective, config.noise, *case, rng, 64)) for case in cases]
    return float(np.mean(energies) / max(pdist(view.cells()[0]).mean(), 1e-12))
