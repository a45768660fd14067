"""The files of a Donut World folder, and the text that the command prints."""

import base64
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from deepmdp import plotting, text
from deepmdp.files import write_json
from donut_world import figures, world
from donut_world.analysis import Analysis, title_of

type Table = tuple[list[str], list[list[str]]]
_MEASURES = {
    "rank_correlation": "Rank correlation with bisimulation",
    "cross_track_ratio": "Distance across tracks / within one",
    "mean_distance": "Mean latent distance",
    "value_error": "Value error / that of predicting zero",
    "energy_distance": "Energy distance / mean latent distance",
    "planned_return": "Real return of the planned policy",
    "predicted_return": "Return that the model expects of it",
    "optimal_return": "Optimal return",
}


def write_all(analysis: Analysis, out: Path) -> None:
    write_json(out / "summary.json", analysis.summary())
    rows = [
        f"{name},{track},{row},{col},{z1:.6g},{z2:.6g}\n"
        for name, tracks in analysis.latents.items()
        for track, cells in enumerate(tracks)
        for row, col, (z1, z2) in zip(world.RING_ROWS, world.RING_COLS, cells, strict=True)
    ]
    (out / "latents.csv").write_text("model,track,row,col,z1,z2\n" + "".join(rows))
    drawings = {"heatmaps": figures.heatmaps, "latent": figures.latent_scatter, "bounds": figures.bounds}
    with plotting.style():
        for name, draw in (drawings | ({"noise": figures.noise} if analysis.config.noise else {})).items():
            draw(analysis).savefig(out / f"{name}.png", dpi=150)
    theory = {title_of(name): found for name, found in analysis.models.items() if "theorems" in found}
    plotting.write_page(
        out / "index.html",
        Path(__file__).with_name("page.html"),
        config=analysis.config,
        titles=figures.panel_titles(analysis),
        data=_page_data(analysis),
        measures=_measure_table(analysis),
        theory={title: (_theorem_table(found), _constant_table(found)) for title, found in theory.items()},
    )


def for_terminal(analysis: Analysis) -> str:
    header, rows = _theorem_table(analysis.models["deepmdp"])
    theorems = text.table([header[0], *header[2:]], [[row[0], *row[2:]] for row in rows], right={1, 2})
    return f"{text.table(*_measure_table(analysis), right=range(1, 1 + len(analysis.models)))}\n\n{theorems}"


def _measure_table(analysis: Analysis) -> Table:
    columns = [found | found.get("planning", {}) for found in analysis.models.values()]
    rows = [[title, *(text.number(column.get(key)) for column in columns)] for key, title in _MEASURES.items()]
    return ["", *(title_of(name) for name in analysis.models)], [row for row in rows if any(row[1:])]


def _theorem_table(found: dict[str, Any]) -> Table:
    rows = [
        [t["name"], t["statement"], text.number(t["measured"]), text.number(t["bound"]), t["remark"]]
        for t in found["theorems"]
    ]
    return ["Theorem", "Statement", "Left", "Right", ""], rows


def _constant_table(found: dict[str, Any]) -> Table:
    constants = found["constants"].values()
    kinds = ["exact" if constant["exact"] else "lower bound" for constant in constants]
    return list(found["constants"]), [[text.number(constant["value"]) for constant in constants], kinds]


def _page_data(analysis: Analysis) -> dict[str, Any]:
    tracks, metric = analysis.config.tracks, analysis.bisimulation
    shares = metric / metric.max(1, keepdims=True)
    return {
        "side": world.picture_side(tracks),
        "pixels": world.state_pixels(tracks).tolist(),
        "ground": world.GROUND[world.RING_ROWS, world.RING_COLS].tolist(),
        "first": analysis.config.reference_states()[0],
        "latents": {name: cells.reshape(-1, 2).round(5).tolist() for name, cells in analysis.latents.items()},
        "bisimulation": base64.b64encode(np.round(255 * shares).astype(np.uint8).tobytes()).decode(),
        "colours": matplotlib.colormaps[figures.COLOUR_MAP](np.arange(256), bytes=True).tolist(),
    }
