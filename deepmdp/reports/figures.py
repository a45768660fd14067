"""The bar chart, the aggregates and the performance profiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from deepmdp import text
from deepmdp.plotting import BLUE, COLOURS, RED
from deepmdp.reports import statistics
from deepmdp.reports.comparison import Comparison
from deepmdp.reports.tables import AGGREGATE_TITLES

LINEAR_RANGE = 100  # Percent. If some bars are far longer, the axis turns logarithmic beyond this.


def label(name: str) -> str:
    return text.printable(name if len(name) <= 40 else name[:39] + "…")


def colours(comparison: Comparison) -> dict[str, str]:
    others = COLOURS[1:]
    return {comparison.baseline: COLOURS[0]} | {a: others[i % len(others)] for i, a in enumerate(comparison.agents[1:])}


def add_legend(figure: Figure, palette: dict[str, str], **placement: Any) -> None:
    handles = [Line2D([], [], color=colour, linewidth=2.5) for colour in palette.values()]
    # Given to `legend`, a name that starts with an underscore would be dropped.
    figure.legend(handles, [" " + label(agent) for agent in palette], handletextpad=0.3, **placement)


def improvement(comparison: Comparison, agent: str) -> Figure | None:
    changes = [(row.improvement, row.game) for row in comparison.per_game if row.agent == agent and row.improvement]
    changes.sort(key=lambda pair: pair[0].value)
    if not changes:
        return None
    values, crowded = np.array([change.value for change, _ in changes]), len(changes) > 6
    figure = Figure((max(6.5, 1.5 + 0.2 * len(changes)), 5.2 if crowded else 4.2), layout="constrained")
    axes = figure.subplots()
    axes.bar(range(len(values)), values, width=0.8 if crowded else 0.55, color=np.where(values > 0, BLUE, RED))
    whiskers = [(index, change.low, change.high) for index, (change, _) in enumerate(changes) if change.low is not None]
    if whiskers:
        axes.vlines(*zip(*whiskers, strict=True), color="#111111", linewidth=0.8, alpha=0.7)
    if np.abs(values).max() > 3 * LINEAR_RANGE:
        axes.set_yscale("symlog", linthresh=LINEAR_RANGE, linscale=2)
        ticks = np.array([50, 100, 300, 1e3, 1e4, 1e5])
        axes.set_yticks([*-ticks, 0, *ticks])
    axes.set_ylim(*_limits(values, [end for _, *ends in whiskers for end in ends], crowded))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:+,g}%".replace("-", "−") if value else "0"))
    axes.axhline(0, color="#111111", linewidth=0.8)
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    percents = [f"{change.value:+,.{0 if abs(change.value) >= 10 else 1}f}%".replace("-", "−") for change, _ in changes]
    names = [
        f"{label(game)}{'  ' if crowded else chr(10)}{percent}"
        for (_, game), percent in zip(changes, percents, strict=True)
    ]
    axes.set_xticks(range(len(names)), names, rotation=90 if crowded else 0, fontsize=8.5 if crowded else 10)
    axes.set_xlim(-0.8, len(names) - 0.2)
    axes.set_ylabel("Improvement" + (f" (logarithmic beyond {LINEAR_RANGE}%)" if axes.get_yscale() == "symlog" else ""))
    tally = f"Ahead on {(values > 0).sum()} of {text.plural(len(values), 'game')}, median {np.median(values):+.1f}%"
    detail = f"{tally}, at {text.count(comparison.budget)} frames; {_seeds(comparison, agent)}"
    detail += ", 95% intervals" if whiskers else ""
    axes.set_title(f"{label(agent)} against {label(comparison.baseline)}", fontweight="bold", fontsize=13, pad=22)
    axes.annotate(detail.replace("-", "−"), (0.5, 1), (0, 7), "axes fraction", "offset points", ha="center")
    return figure


def _seeds(comparison: Comparison, agent: str) -> str:
    """A chart gets copied without the report's notes, so it must say how little it may rest on."""
    counts = [count for row in comparison.per_game if row.agent == agent and row.improvement for count in row.seeds]
    return (f"{min(counts)} to " if min(counts) < max(counts) else "") + text.plural(max(counts), "seed")


def _limits(
    values: Sequence[float] | np.ndarray, whisker_ends: Sequence[float | None], crowded: bool
) -> tuple[float, float]:
    """Room for every bar. Among many games, a few huge intervals run off the chart rather than flatten it."""
    reach = np.array([0, *values, *whisker_ends], float)
    if crowded:
        margin = 0.3 * np.ptp([0, *values])
        reach = reach.clip(min(0, *values) - min(margin, LINEAR_RANGE), max(0, *values) + margin)
    low, high = reach.min(), reach.max()
    return (1.08 * low, 1.08 * high) if high > low else (-1, 1)


def aggregates(comparison: Comparison) -> Figure:
    agents, palette = list(comparison.aggregates), colours(comparison)
    names = [name for name in AGGREGATE_TITLES if name in comparison.aggregates[agents[-1]]]
    figure = Figure((11, 0.9 + 0.4 * len(agents)), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), sharey=True), names, strict=True):
        for row, agent in enumerate(agents):
            if estimate := comparison.aggregates[agent].get(name):
                if estimate.low is not None:
                    axes.plot(
                        [estimate.low, estimate.high],
                        [row, row],
                        color=palette[agent],
                        linewidth=9,
                        alpha=0.4,
                        solid_capstyle="butt",
                    )
                axes.plot(estimate.value, row, "|", color=palette[agent], markersize=14, markeredgewidth=2.5)
        if name == "probability_of_improvement":
            axes.axvline(0.5, color="#9ca3af", linewidth=0.8, linestyle="--")
            axes.set_xlim(-0.02, 1.02)
        axes.set_title(AGGREGATE_TITLES[name])
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_yticks(range(len(agents)), map(label, agents))
        axes.set_ylim(len(agents) - 0.4, -0.6)
    return figure


def profiles(comparison: Comparison) -> Figure:
    everything = np.concatenate([seeds for games in comparison.normalised.values() for seeds in games])
    low, high = min(0, np.quantile(everything, 0.02)), min(everything.max(), 8)
    thresholds = np.linspace(low, high + 0.03 * (high - low) if high > low else low + 1, 100)
    figure = Figure((7.5, 3.8), layout="constrained")
    axes, palette = figure.subplots(), colours(comparison)
    for agent, games in comparison.normalised.items():
        axes.plot(thresholds, statistics.profile(games, thresholds), color=palette[agent])
        if statistics.has_spread(games):
            band = np.quantile(statistics.profile(statistics.resample(games), thresholds), [0.025, 0.975], axis=0)
            axes.fill_between(thresholds, *band, color=palette[agent], alpha=0.18, linewidth=0)
    axes.set(xlabel="Human-normalised score", ylabel="Share of runs above", ylim=(0, 1.02), xlim=thresholds[[0, -1]])
    add_legend(figure, palette, loc="outside right upper")
    return figure
