"""From trained weights to every number that the figures, the page and summary.json show."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import nn

from deepmdp.runs import checkpoints, seeding
from donut_world import finite, measures, world
from donut_world.config import DonutConfig
from donut_world.measures import View
from donut_world.networks import DeepMDP, Encoder
from donut_world.theorems import Theorem
from donut_world.training import Snapshots
from donut_world.world import Floats

TITLES = {"deepmdp": "DeepMDP", "stochastic": "Stochastic DeepMDP", "autoencoder": "Autoencoder"}
SHOWN_MOVE = (5.3j, 0)  # From the outer grass at the top, straight ahead.


@dataclasses.dataclass
class Analysis:
    config: DonutConfig
    bisimulation: Floats  # [cells, cells], of one track without noise.
    latents: dict[str, Floats] = dataclasses.field(default_factory=dict)  # By model: [tracks, cells, 2].
    models: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    returns: dict[str, tuple[Floats, Floats]] = dataclasses.field(default_factory=dict)
    next_latents: dict[str, tuple[Floats, Floats]] = dataclasses.field(default_factory=dict)
    history: dict[int, tuple[Theorem, Theorem]] = dataclasses.field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        history = [
            {
                "update": update,
                **{
                    scope: {"measured": side.measured, "bound": side.bound}
                    for scope, side in zip(("global", "local"), sides, strict=True)
                },
            }
            for update, sides in self.history.items()
        ]
        return {"settings": dataclasses.asdict(self.config), "models": self.models, "value_difference_history": history}


def analyse(config: DonutConfig, trained: dict[str, Snapshots]) -> Analysis:
    track = finite.finite_track(config.noise)
    analysis = Analysis(config, finite.finite_track(0).bisimulation())
    exact_metric = None if config.noise else np.tile(analysis.bisimulation, (config.tracks, config.tracks))
    pictures = torch.from_numpy(world.render(np.arange(world.picture_side(config.tracks) ** 2), config.tracks))
    features = None
    for name, snapshots in trained.items():
        model = restore(name, snapshots[max(snapshots)], config)
        features = features or model.encoder.features(pictures)  # The same for every model, as it has no weights.
        view = View.of(model.encoder, features, config.tracks)
        analysis.latents[name] = view.cells()
        analysis.models[name] = dict(measures.geometry(view.cells(), analysis.bisimulation))
        if isinstance(model, DeepMDP):
            _analyse_rollouts(analysis, name, view, model)
            abstraction = finite.abstraction(track, view.cells(), model.objective)
            analysis.models[name] |= {
                "planning": abstraction.planning(),
                "constants": {key: constant._asdict() for key, constant in abstraction.constants().items()},
                "theorems": [theorem._asdict() for theorem in abstraction.theorems(exact_metric)],
            }
    assert features
    for update, weights in trained["deepmdp"].items():
        model = restore("deepmdp", weights, config)
        cells = View.of(model.encoder, features, config.tracks).cells()
        analysis.history[update] = finite.abstraction(track, cells, model.objective).value_difference()
    return analysis


def restore(name: str, weights: dict[str, torch.Tensor], config: DonutConfig) -> Any:
    """Of a model that is there only for its metric, just the encoder."""
    background = weights["encoder.background"]
    model: nn.Module = nn.ModuleDict({"encoder": Encoder(background)})
    if name in ("deepmdp", "stochastic"):
        model = DeepMDP(background, config.objective(name == "stochastic"))
    return checkpoints.filled(model, weights)


def title_of(name: str) -> str:
    return TITLES.get(name, name)


def _analyse_rollouts(analysis: Analysis, name: str, view: View, model: DeepMDP) -> None:
    config, objective = analysis.config, model.objective
    analysis.returns[name] = measures.returns(view, objective, config)
    analysis.models[name]["value_error"] = measures.value_error(*analysis.returns[name])
    if config.noise:
        analysis.models[name]["energy_distance"] = measures.transition_energy(view, objective, config)
        rng = seeding.generator(config.seed, "shown move")
        analysis.next_latents[name] = measures.next_latents(view, objective, config.noise, *SHOWN_MOVE, rng, 400)
