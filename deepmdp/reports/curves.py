"""One small panel of curves for each game."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deepmdp import text
from deepmdp.reports.comparison import Comparison
from deepmdp.reports.figures import add_legend, colours, label
from deepmdp.reports.scores import MILLION, Floats, RunScores, even_windows

POINTS = 50
MOST_COLUMNS = 6
type Curve = tuple[Floats, Floats]  # Frames and values.


def learning_curves(comparison: Comparison) -> Figure:
    title = f"{comparison.episodes.capitalize()} score"
    return _grid(comparison, title, lambda run: score_curve(run, comparison.budget), from_zero=False)


def score_curve(run: RunScores, budget: int) -> Curve:
    """A mean stands in the middle of what it covers. At the end, a smoother curve would seem to lag."""
    within = int(np.searchsorted(run.frames, budget, side="right"))
    times = run.frames.astype(float) - (MILLION / 2 if run.is_dopamines and not run.is_episodes else 0)
    if within <= POINTS and not run.is_episodes:  # Points from a table are means already.
        return times[:within], run.scores[:within]
    edges = even_windows(budget, min(POINTS, max(5, within // 8)))
    means = run.window_means(edges)
    return run.window_means(edges, times)[~np.isnan(means)], means[~np.isnan(means)]


def diagnostic(comparison: Comparison, name: str) -> Figure:
    title = name.replace("/", " ").replace("_", " ").capitalize()
    return _grid(comparison, title, lambda run: run.diagnostics.get(name), from_zero=True)


def _grid(comparison: Comparison, title: str, curve_of: Callable[[RunScores], Curve | None], from_zero: bool) -> Figure:
    """All panels are drawn in one Axes, measured in inches: sixty real Axes take ten times as long."""
    panels: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for run in comparison.runs:
        if (curve := curve_of(run)) is not None:
            panels[run.game][run.agent].append(curve)
    palette = {
        agent: colour for agent, colour in colours(comparison).items() if any(agent in p for p in panels.values())
    }
    columns = min(len(panels), MOST_COLUMNS if len(panels) > 9 else 3)
    width, height = (1.95, 1.3) if columns > 3 else (max(3.7, 5 / columns), 2.6)
    legend_columns = max(columns, 2)
    header = 0.45 + 0.25 * math.ceil(len(palette) / legend_columns)
    size = (columns * width, math.ceil(len(panels) / columns) * height + header + 0.2)
    figure = Figure(size)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
    axes.set_axis_off()
    for index, (game, agents) in enumerate(panels.items()):
        row, column = divmod(index, columns)
        box = (column * width + 0.5, size[1] - header - (row + 1) * height + 0.08, width - 0.65, height - 0.36)
        bands = [(palette[agent], _band(curves, comparison.budget)) for agent, curves in agents.items()]
        _panel(axes, box, game, bands, from_zero)
        if index >= len(panels) - columns:
            for share, side in ((0, "left"), (0.5, "center"), (1, "right")):
                place = (box[0] + share * box[2], box[1] - 0.05)
                axes.text(*place, text.count(share * comparison.budget), ha=side, va="top", fontsize=8)
    axes.text(
        size[0] / 2, size[1] - 0.1, f"{title} against frames", ha="center", va="top", fontweight="bold", fontsize=12
    )
    add_legend(figure, palette, loc="upper center", bbox_to_anchor=(0.5, 1 - 0.3 / size[1]), ncols=legend_columns)
    return figure


def _band(curves: list[Curve], budget: int) -> Floats:
    """Rows of share of the budget, and of the seeds' lowest, mean and highest value, where every seed has points."""
    start = min(max(frames[0] for frames, _ in curves), budget)
    end = min(*(frames[-1] for frames, _ in curves), budget)
    times = np.unique(np.concatenate([frames for frames, _ in curves]).clip(start, max(start, end)))
    if len(times) > POINTS:  # Otherwise the points themselves, since a grid would cut their peaks off.
        times = np.linspace(times[0], times[-1], POINTS)
    values = np.array([np.interp(times, *curve) for curve in curves])
    return np.array([times / max(budget, 1), values.min(0), values.mean(0), values.max(0)])


def _panel(axes: Axes, box: tuple[float, ...], game: str, bands: list[tuple[str, Floats]], from_zero: bool) -> None:
    left, bottom, width, height = box
    values = np.concatenate([band[1:].ravel() for _, band in bands] + [np.zeros(int(from_zero))])
    pad = 0.05 * np.ptp(values) or 1
    low, high = values.min() - pad, values.max() + pad

    def place(shares: Floats, levels: Floats) -> Floats:
        return np.column_stack([left + width * shares, bottom + height * (levels - low) / (high - low)])

    ticks = [tick for tick in MaxNLocator(3 if height < 1.5 else 5).tick_values(low, high) if low <= tick <= high]
    rules = [place(np.array([0.0, 1.0]), np.full(2, tick)) for tick in ticks]
    for tick, rule in zip(ticks, rules, strict=True):
        name = f"{tick / 1e3:g}k" if max(map(abs, ticks)) >= 1e4 and tick else f"{round(tick, 9) + 0:g}"
        axes.text(left - 0.04, rule[0, 1], name, ha="right", va="center", fontsize=7.5, color="#4b5563")
    axes.text(left + width / 2, bottom + height + 0.04, label(game), ha="center", va="bottom", fontsize=9)
    shades = [colour for colour, _ in bands]
    areas = [np.vstack([place(band[0], band[1]), place(band[0], band[3])[::-1]]) for _, band in bands]
    lines = [place(band[0], band[2]) for _, band in bands]
    frame = [(left, bottom + height), (left, bottom), (left + width, bottom)]
    axes.add_collection(PolyCollection(areas, facecolors=shades, alpha=0.2, linewidths=0), autolim=False)
    inks, weights = ["#e5e7eb"] * len(rules) + ["#9ca3af", *shades], [0.6] * (len(rules) + 1) + [1.4] * len(lines)
    axes.add_collection(LineCollection([*rules, frame, *lines], colors=inks, linewidths=weights), autolim=False)
    for colour, line in zip(shades, lines, strict=True):
        if line[0, 0] == line[-1, 0]:  # A single point makes no line.
            axes.plot(*line[0], "o", color=colour, markersize=4, scalex=False, scaley=False)
