"""`deepmdp evaluate`, for any suite."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from deepmdp.runs import checkpoints, seeding
from deepmdp.runs.config import EvaluationConfig, RunConfig
from deepmdp.runs.folder import RunFolder
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Episode, append_evaluation, count_evaluations


def evaluate[Config: RunConfig](
    run: str | os.PathLike[str],
    kind: type[Config],
    play: Callable[[Config, dict[str, Tensor], Hardware, int, int], list[Episode]],
    settings: Mapping[str, Any],
) -> list[Episode]:
    """`play` takes the run's config and weights, the hardware, the number of episodes and their seed."""
    options, folder = EvaluationConfig.resolve(settings), RunFolder(run)
    config, hardware = folder.read_config(kind), Hardware.choose(options)
    config.without_custom_loss().check_installed()
    step, weights = checkpoints.load_weights(folder)
    # A second call plays new games; the same ones again would pass for more evidence than they are.
    seed = seeding.derive(config.seed, "evaluation", step, count_evaluations(folder))
    with hardware.activated():
        episodes = play(config, weights, hardware, options.episodes, seed)
    append_evaluation(folder, step, step * config.frames_per_step, episodes)
    return episodes
