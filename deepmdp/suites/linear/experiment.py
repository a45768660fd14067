"""`deepmdp linear`: how far each target lets an orthonormal encoder drift."""

import dataclasses
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deepmdp import plotting, text
from deepmdp.errors import UsageError
from deepmdp.files import write_json
from deepmdp.runs import seeding
from deepmdp.suites.linear.config import LinearConfig
from deepmdp.suites.linear.descent import LATENT, TARGETS, Moments, descend
from deepmdp.suites.linear.tasks import TASKS, Floats

POINTS = 50
SEEDS_AT_ONCE = 20  # Their moments stay in the cache.
MEASURES = {"cosine": "|cosine| between W's columns", "drift": "‖WᵀW − I‖"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

type Curves = dict[str, dict[str, Floats]]  # By task and target: [seeds, measures, points].


def run(out: str | os.PathLike[str], *, quiet: bool = False, **settings: Any) -> dict[str, Any]:
    """`deepmdp linear`, with its flags as keyword arguments. Returns the content of summary.json."""
    config, folder = LinearConfig.resolve(settings), Path(out)
    if folder.exists() and not (folder / "collapse.png").exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and holds something else; choose another --out")
    iterations = np.unique(np.linspace(1, config.iterations, POINTS + 1, dtype=int))
    curves = {task: _measure(task, config, iterations) for task in TASKS}
    medians = {
        task: {target: dict(zip(MEASURES, np.median(values, 0)[:, -1], strict=True)) for target, values in by.items()}
        for task, by in curves.items()
    }
    summary = {"settings": dataclasses.asdict(config), "medians": medians}
    folder.mkdir(parents=True, exist_ok=True)
    with plotting.style():
        figure = _draw(curves, iterations, config.seeds)
        for suffix in ("png", "pdf"):
            figure.savefig(folder / f"collapse.{suffix}")
    write_json(folder / "summary.json", summary)
    if not quiet:
        rows = [
            [task, target, *(f"{value:.1e}" for value in found.values())]
            for task, by_target in medians.items()
            for target, found in by_target.items()
        ]
        print(f"{text.table(['task', 'target', *MEASURES], rows)}\n\nOpen {folder / 'collapse.png'}")
    return summary


def _measure(task: str, config: LinearConfig, iterations: np.ndarray) -> dict[str, Floats]:
    found: dict[str, list[Floats]] = {target: [] for target in TARGETS}
    logged = np.isin(np.arange(1, config.iterations + 1), iterations)
    for first in range(0, config.seeds, SEEDS_AT_ONCE):
        rngs = [seeding.generator(seed, task) for seed in range(config.seeds)[first : first + SEEDS_AT_ONCE]]
        moments = Moments(*map(np.array, zip(*(Moments.of(TASKS[task](rng)) for rng in rngs), strict=True)))
        start = np.linalg.qr([rng.normal(size=(moments.xx.shape[1], LATENT)) for rng in rngs])[0]
        for target in TARGETS:
            weights = np.array(list(itertools.compress(descend(moments, start, target, config), logged)))
            grams = weights.mT @ weights
            cosines = np.abs(grams[..., 0, 1]) / np.sqrt(grams[..., 0, 0] * grams[..., 1, 1])
            drifts = np.linalg.norm(grams - np.eye(LATENT), axis=(2, 3))
            found[target].append(np.array([cosines, drifts]).transpose(2, 0, 1))
    return {target: np.concatenate(values) for target, values in found.items()}


def _draw(curves: Curves, iterations: np.ndarray, seeds: int) -> Figure:
    figure = Figure((9, 6.4), layout="constrained")
    grid = figure.subplots(len(MEASURES), len(curves), sharex=True, sharey="row")
    for column, (task, by_target) in zip(grid.T, curves.items(), strict=True):
        for (target, values), colour in zip(
            by_target.items(), (plotting.RED, plotting.BLUE, plotting.GREEN), strict=True
        ):
            for axes, (low, median, high) in zip(
                column, np.quantile(values, [0.25, 0.5, 0.75], axis=0).swapaxes(0, 1), strict=True
            ):
                axes.semilogy(iterations, median, color=colour, label=target)
                axes.fill_between(iterations, low, high, color=colour, alpha=0.18, linewidth=0)
        column[0].set_title(task.replace("mountain-car", "mountain car").capitalize(), fontweight="bold")
        column[-1].set_xlabel("Iteration")
    for axes, title in zip(grid[:, 0], MEASURES.values(), strict=True):
        axes.set_ylabel(title)
        axes.yaxis.set_major_formatter(lambda value, _: "10" + f"{np.log10(value):.0f}".translate(_RAISED))
        axes.yaxis.set_minor_formatter("")
    legend = f"Target (median and quartiles of {text.plural(seeds, 'seed')})"
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, title=legend)
    return figure
