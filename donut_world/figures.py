"""The pictures."""

import numpy as np
from matplotlib.figure import Figure

from deepmdp.plotting import BLUE, GREY, RED
from donut_world import world
from donut_world.analysis import Analysis, title_of
from donut_world.world import Floats

COLOUR_MAP = "magma_r"
MARK = "#00c8ff"


def distances_from(analysis: Analysis, state: int) -> dict[str, Floats]:
    """By model and then for the exact metric, each state's distance from `state`, as a share of the greatest."""
    flat = {name: cells.reshape(-1, 2) for name, cells in analysis.latents.items()}
    found = {name: np.linalg.norm(latents - latents[state], axis=1) for name, latents in flat.items()}
    found["bisimulation"] = np.tile(analysis.bisimulation[state % len(world.CENTRES)], analysis.config.tracks)
    return {name: distances / max(distances.max(), 1e-12) for name, distances in found.items()}


def panel_titles(analysis: Analysis) -> dict[str, tuple[str, str]]:
    """A heading and a caption for each heatmap."""
    correlations = {name: found["rank_correlation"] for name, found in analysis.models.items()}
    titles = {
        name: (title_of(name), "collapsed" if rho is None else f"rank correlation {rho:.2f}".replace("-", "−"))
        for name, rho in correlations.items()
    }
    return {**titles, "bisimulation": ("Bisimulation", "exact, without noise" if analysis.config.noise else "exact")}


def heatmaps(analysis: Analysis) -> Figure:
    tracks, states, titles = analysis.config.tracks, analysis.config.reference_states(), panel_titles(analysis)
    pixels, side = world.state_pixels(tracks), world.picture_side(tracks)
    figure = Figure((2.5 * (1 + len(titles)) + 0.8, 2.5 * len(states) + 0.7), layout="compressed")
    grid = figure.subplots(len(states), 1 + len(titles), squeeze=False)
    for row, state in zip(grid, states, strict=True):
        row[0].imshow(world.render(pixels[[state]], tracks)[0], cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        for axes, distances in zip(row[1:], distances_from(analysis, state).values(), strict=True):
            picture = np.full(side * side, np.nan)
            picture[pixels] = distances
            image = axes.imshow(picture.reshape(side, side), cmap=COLOUR_MAP, vmin=0, vmax=1, interpolation="nearest")
        for axes in row:
            axes.plot(
                *divmod(pixels[state], side)[::-1], "o", color=MARK, markersize=12, fillstyle="none", markeredgewidth=2
            )
            axes.set_axis_off()
    for axes, (heading, caption) in zip(
        grid[0], [("Observation", "the reference cell"), *titles.values()], strict=True
    ):
        axes.set_title(heading, fontsize=14, fontweight="bold", pad=22)
        axes.text(0.5, 1.035, caption, transform=axes.transAxes, ha="center", fontsize=11, color="#4b5563")
    bar = figure.colorbar(image, ax=grid, shrink=0.6, aspect=25, pad=0.02, ticks=[0, 1])
    bar.set_ticklabels(["0", "farthest"])
    bar.set_label("Distance from the reference cell", fontsize=11, labelpad=-30)
    return figure


def latent_scatter(analysis: Analysis) -> Figure:
    """Each column colours the same latents by something that the learner was never told."""
    tracks = analysis.config.tracks
    shades = {
        "Angle on the ring": (np.tile(np.angle(world.CENTRES), tracks), "hsv"),
        "Radius: inner grass blue, outer red": (np.tile(np.abs(world.CENTRES), tracks), "Spectral_r"),
    }
    if tracks > 1:
        shades["Track"] = (np.repeat(np.arange(tracks), len(world.CENTRES)), "viridis")
    figure = Figure((3.7 * len(shades), 3.7 * len(analysis.latents)), layout="constrained")
    grid = figure.subplots(len(analysis.latents), len(shades))
    order = np.random.default_rng(0).permutation(tracks * len(world.CENTRES))  # Or the last track would hide the rest.
    for row, (name, cells) in zip(grid, analysis.latents.items(), strict=True):
        for axes, (title, (values, colours)) in zip(row, shades.items(), strict=True):
            axes.scatter(
                *cells.reshape(-1, 2)[order].T,
                c=values[order],
                cmap=colours,
                s=22 / tracks**0.5,
                edgecolors="#00000040",
                linewidths=0.3,
            )
            axes.set(
                xlim=(-1.05, 1.05),
                ylim=(-1.05, 1.05),
                xticks=(-1, 0, 1),
                yticks=(-1, 0, 1),
                aspect="equal",
                title=title,
            )
        row[0].set_ylabel(title_of(name), fontsize=13, fontweight="bold")
    return figure


def bounds(analysis: Analysis) -> Figure:
    figure = Figure((11, 4.2), layout="constrained")
    over_time, scatter = figure.subplots(1, 2, width_ratios=(3, 2))
    updates = list(analysis.history)
    for sides, scope, colour in zip(
        zip(*analysis.history.values(), strict=True), ("Global", "Local"), (RED, BLUE), strict=True
    ):
        over_time.plot(updates, [side.bound for side in sides], "--", color=colour, label=f"{scope} bound")
        over_time.plot(
            updates, [side.measured for side in sides], "o-", color=colour, markersize=4, label=f"{scope} value error"
        )
    over_time.set(
        yscale="log", xlabel="Updates", ylabel="|Q − Q̄| of the uniform policy", title="Value error against its bound"
    )
    over_time.yaxis.set_major_formatter("{x:g}")
    over_time.yaxis.set_minor_formatter("")
    over_time.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    scatter.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    scatter.scatter(*analysis.returns["deepmdp"], s=4, color=BLUE, alpha=0.3, linewidths=0)
    title = f"Random action sequences: error\n{analysis.models['deepmdp']['value_error']:.2f} × that of a zero guess"
    scatter.set(
        xlabel="Return in the world", ylabel="Return in the DeepMDP", title=title, aspect="equal", adjustable="datalim"
    )
    return figure


def noise(analysis: Analysis) -> Figure:
    figure = Figure((9, 4.9), layout="constrained")
    for axes, (name, (real, predicted)) in zip(figure.subplots(1, 2), analysis.next_latents.items(), strict=True):
        axes.scatter(*analysis.latents[name][0].T, s=4, color="#d1d5db", label="Every cell")
        places, counts = np.unique(real, axis=0, return_counts=True)
        axes.scatter(*places.T, s=1500 * counts / len(real), color=BLUE, alpha=0.6, linewidths=0, label="World")
        spread = np.ptp(predicted, axis=0).any()
        axes.scatter(*predicted.T, s=5 if spread else 60, color=RED, alpha=0.5, linewidths=0, label="Model")
        axes.set_title(f"{title_of(name)}\nmean energy distance {analysis.models[name]['energy_distance']:.3f}")
        axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), xticks=(-1, 0, 1), yticks=(-1, 0, 1), aspect="equal")
    legend = figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    for handle in legend.legend_handles:
        handle.set_sizes([40])  # type: ignore[union-attr]
    figure.suptitle("The next latent after one noisy move", fontweight="bold")
    return figure
