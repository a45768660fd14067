"""`deepmdp report`: read the sources, compare, and write everything out."""

import os
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from deepmdp import plotting, text
from deepmdp.files import write_json
from deepmdp.reports import curves, figures, tables
from deepmdp.reports import sources as readers
from deepmdp.reports.comparison import FORMULA, Comparison, compare
from deepmdp.reports.config import ReportOptions

type Source = str | os.PathLike[str]


def report(sources: Source | Iterable[Source], out: Source, **options: object) -> Comparison:
    """`deepmdp report`, with its flags as keyword arguments."""
    chosen, folder = ReportOptions.resolve(options), Path(out)
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else [Path(source) for source in sources]
    notes: list[str] = []
    comparison = compare(readers.load(paths, notes, chosen.episodes), chosen, notes)
    folder.mkdir(parents=True, exist_ok=True)
    outputs = {
        "per_game.csv": tables.per_game_csv,
        "per_game.tex": tables.per_game_latex,
        "scores.csv": tables.scores_csv,
    }
    for name, write in outputs.items():
        # A report that is rebuilt in place must not cut its own source down to the runs that it compares.
        if (folder / name).resolve() not in [path.resolve() for path in paths]:
            (folder / name).write_text(write(comparison), encoding="utf-8")
    write_json(folder / "summary.json", tables.summary(comparison))
    with plotting.style():
        _write_figures_and_page(comparison, folder)
    return comparison


def _write_figures_and_page(comparison: Comparison, folder: Path) -> None:
    def save(name: str, figure: Figure) -> str:
        figure.savefig(folder / f"{name}.png", pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")  # It is laid out now.
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        return name

    charts = {}
    for agent in comparison.agents[1:]:
        if chart := figures.improvement(comparison, agent):
            suffix = f"_{text.slug(agent)}" if len(comparison.agents) > 2 else ""
            charts[agent] = save(f"improvement{suffix}", chart)
    if comparison.aggregates:
        save("aggregates", figures.aggregates(comparison))
        save("profiles", figures.profiles(comparison))
    save("curves", curves.learning_curves(comparison))
    logged = [name for name in readers.DIAGNOSTICS if any(name in run.diagnostics for run in comparison.runs)]
    plotting.write_page(
        folder / "index.html",
        Path(__file__).with_name("page.html"),
        comparison=comparison,
        formula=FORMULA,
        charts=charts,
        aggregates=tables.aggregate_table(comparison),
        game_count=text.plural(len(comparison.aggregate_games), "game"),
        per_game={agent: tables.per_game_table(comparison, agent) for agent in comparison.agents[1:]},
        diagnostics=[save(name.replace("/", "_"), curves.diagnostic(comparison, name)) for name in logged],
    )
