"""A comparison as text, CSV, LaTeX and JSON."""

import csv
import io
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deepmdp import text
from deepmdp.reports.comparison import FORMULA, Comparison, grain
from deepmdp.reports.score_table import COLUMNS, as_text
from deepmdp.reports.scores import RunScores, even_windows, final_window, million_windows
from deepmdp.reports.statistics import Estimate

AGGREGATE_TITLES = {
    "iqm": "IQM",
    "median": "Median",
    "mean": "Mean",
    "optimality_gap": "Optimality gap",
    "probability_of_improvement": "P(improvement)",
}
PER_GAME_COLUMNS = (
    "game",
    "agent",
    "baseline",
    "agent_score",
    "baseline_score",
    "improvement_pct",
    "ci_low",
    "ci_high",
)
_LONGEST_NOTE = 400
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "]": "{]}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "*": "{*}"}
)

type Table = tuple[list[str], list[list[str]]]


def per_game_table(comparison: Comparison, agent: str) -> Table:
    """Best game first."""
    results = [row for row in comparison.per_game if row.agent == agent]
    results.sort(key=lambda row: -row.improvement.value if row.improvement else math.inf)
    rows = []
    for game, _, score, baseline_score, seeds, change in results:
        interval = f"{change.low:+,.1f} to {change.high:+,.1f}" if change and change.low is not None else ""
        percent = f"{change.value:+,.1f}%" if change else "n/a"
        digits = text.decimals(score, baseline_score)
        rows.append(
            [game, f"{score:,.{digits}f}", f"{baseline_score:,.{digits}f}", "{}, {}".format(*seeds), percent, interval]
        )
    return ["Game", agent, comparison.baseline, "Seeds", "Improvement", "95% interval"], rows


def aggregate_table(comparison: Comparison) -> Table:
    def cell(estimate: Estimate | None) -> str:
        if estimate is None:
            return ""
        return f"{estimate.value:.3f}" + ("" if estimate.low is None else f" [{estimate.low:.3f}, {estimate.high:.3f}]")

    rows = [[agent, *map(cell, map(found.get, AGGREGATE_TITLES))] for agent, found in comparison.aggregates.items()]
    return ["Agent", *AGGREGATE_TITLES.values()], rows


def for_terminal(comparison: Comparison) -> str:
    parts = [comparison.basis]
    parts += [text.table(*per_game_table(comparison, agent), right=range(1, 6)) for agent in comparison.agents[1:]]
    if comparison.aggregates:
        title = f"Human-normalised, over {text.plural(len(comparison.aggregate_games), 'game')}:\n"
        parts.append(title + text.table(*aggregate_table(comparison)))
    notes = (
        note if len(note) < _LONGEST_NOTE else note[:_LONGEST_NOTE] + "… (all on the page)" for note in comparison.notes
    )
    return "\n\n".join([*parts, "\n".join(f"- {text.printable(note)}" for note in notes)]).rstrip()


def per_game_latex(comparison: Comparison) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def escaped(name: str) -> str:
        return text.printable(name).translate(_LATEX)

    lines = [f"% Needs \\usepackage{{booktabs}}. {comparison.basis}"]
    for agent in comparison.agents[1:]:
        header, rows = per_game_table(comparison, agent)
        body = [line([escaped(game), *(escaped(cell).replace("-", "$-$") for cell in cells)]) for game, *cells in rows]
        lines += [r"\begin{tabular}{lrrrrr}", r"\toprule", line(list(map(escaped, header))), r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def per_game_csv(comparison: Comparison) -> str:
    rows = (
        [*map(as_text, (row.game, row.agent, comparison.baseline)), *row[2:4], *(row.improvement or (None,) * 3)]
        for row in comparison.per_game
    )
    return _csv(PER_GAME_COLUMNS, rows)


def scores_csv(comparison: Comparison) -> str:
    start = final_window(comparison.budget, grain(comparison.runs))[0]
    rows = (
        [*names, frames, score]
        for run in comparison.runs
        for names in [list(map(as_text, (run.agent, run.game, run.seed)))]
        for frames, score in _points(run, comparison, start)
    )
    return _csv(COLUMNS, rows)


def _points(run: RunScores, comparison: Comparison, start: int) -> Iterator[tuple[int, float]]:
    """A table's points as they were. Episodes are averaged, over windows that leave the run's score unchanged."""
    frames, scores, budget = run.frames, run.scores, comparison.budget
    if run.is_episodes:
        scoring = million_windows(budget) if comparison.score == "best" else even_windows(start, 45)
        edges = np.unique(np.append(scoring, budget))
        frames, scores = edges[1:], run.window_means(edges)
        if np.isnan(scores[-1]) and comparison.score == "final":
            scores[-1] = run.last_score(budget)
    return zip(frames[~np.isnan(scores)].tolist(), scores[~np.isnan(scores)].tolist(), strict=True)


def summary(comparison: Comparison) -> dict[str, Any]:
    def entry(estimate: Estimate | None) -> dict[str, float | None] | None:
        return estimate._asdict() if estimate else None

    return {
        "baseline": comparison.baseline,
        "budget_frames": comparison.budget,
        "score": comparison.score,
        "improvement_formula": FORMULA,
        "aggregate_games": comparison.aggregate_games,
        "agents": {
            agent: {name: entry(comparison.aggregates.get(agent, {}).get(name)) for name in AGGREGATE_TITLES}
            for agent in comparison.agents
        },
        "notes": comparison.notes,
    }


def _csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *rows])
    return buffer.getvalue()
