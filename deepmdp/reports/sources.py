"""Run folders, score tables and Dopamine's JSON, all read into `RunScores`."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from deepmdp import text
from deepmdp.errors import UsageError
from deepmdp.files import read_json, read_log
from deepmdp.games import find_game
from deepmdp.objectives.presets import AGENTS
from deepmdp.reports.score_table import read_score_table
from deepmdp.reports.scores import DOPAMINE_PREFIX, MILLION, Floats, RunScores
from deepmdp.runs import machine
from deepmdp.runs.folder import RunFolder, find_runs

DOPAMINE_PROTOCOL = {"sticky_actions": 0.25, "life_loss_terminal": False, "max_episode_frames": 108_000}
DIAGNOSTICS = ("latent/live_fraction", "latent/rank", "latent/spread", "latent/norm")
DIAGNOSTIC_POINTS = 60
LARGEST_FILE = 500_000_000
_POOLED = re.compile(r"_(CNN|Impala)$")


def load(sources: Sequence[Path], notes: list[str], episodes: str = "training") -> list[RunScores]:
    """Every run in `sources`. What cannot be used is named in `notes`."""
    runs: list[RunScores] = []
    folders: dict[Path, RunFolder] = {}
    for source in {source.resolve(): source for source in sources}.values():
        if source.is_file():
            runs += _read_file(source)
        elif not RunFolder(source).exists() and (files := _dopamine_files(source)):
            runs += [run for file in files if not _POOLED.search(file.stem) for run in _read_file(file)]
            if pooled := [file.name for file in files if _POOLED.search(file.stem)]:
                notes.append(f"Left out, since their records cannot be told apart by run: {text.listing(pooled)}.")
        else:
            folders |= {folder.path.resolve(): folder for folder in find_runs(source)}
    with ThreadPoolExecutor(min(machine.cores(), 8)) as threads:
        runs += threads.map(lambda folder: _read_run(folder, episodes), folders.values())
    spellings = {name: name for name in AGENTS}
    for run in runs:
        run.agent = spellings.setdefault(run.agent.lower(), run.agent)
    return runs


def _read_file(path: Path) -> list[RunScores]:
    if path.stat().st_size > LARGEST_FILE:
        raise UsageError(f"{path} is over the limit of {text.gigabytes(LARGEST_FILE)}; average its points first")
    return _read_dopamine(path) if path.suffix.lower() == ".json" else read_score_table(path)


def _dopamine_files(directory: Path) -> list[Path]:
    return sorted(file for file in directory.glob("*.json") if find_game(_POOLED.sub("", file.stem)))


def _read_dopamine(path: Path) -> list[RunScores]:
    """An agent's runs follow one another with no seed field, so a new one starts where the iteration drops."""
    if _POOLED.search(path.stem):
        raise UsageError(
            f"{path} groups its records by iteration, so no run can be followed; use the plain <game>.json"
        )
    records = read_json(path)
    curves: dict[str, list[dict[int, float]]] = defaultdict(list)
    previous: dict[str, int] = {}
    for number, record in enumerate(records if isinstance(records, list) and records else [records], 1):
        try:
            agent, iteration, value = str(record["Agent"]), int(record["Iteration"]), float(record["Value"])
        except TypeError, KeyError, ValueError, OverflowError:
            raise UsageError(f"{path}, record {number}: expected Dopamine's Agent, Iteration and Value") from None
        if not math.isfinite(value):
            raise UsageError(f"{path}, record {number}: Value is not a number")
        if iteration <= previous.get(agent, iteration):
            curves[agent].append({})
        curves[agent][-1][(iteration + 1) * MILLION], previous[agent] = value, iteration
    return [
        RunScores(
            agent=DOPAMINE_PREFIX + "-".join(re.findall(r"\w+", agent.lower())),
            game=find_game(path.stem) or path.stem.lower(),
            seed=str(seed),
            origin=str(path),
            frames=np.array(list(curve)),
            scores=np.array(list(curve.values())),
            reached=max(curve),
            settings=DOPAMINE_PROTOCOL,
        )
        for agent, agent_curves in curves.items()
        for seed, curve in enumerate(agent_curves)
    ]


def _read_run(folder: RunFolder, episodes: str) -> RunScores:
    record, status = folder.read_record(), folder.read_status()
    frames, scores = _read_episodes(folder.episodes_path if episodes == "training" else folder.evaluations_path)
    per_step = record["frames_per_step"]
    return RunScores(
        agent=record["name"] or record["agent"],
        game=record["environment"],
        seed=str(record["seed"]),
        origin=str(folder.path),
        frames=frames.astype(np.int64),
        scores=scores,
        reached=min(int(max([status.step * per_step, *frames[-1:]])), record["steps"] * per_step),
        is_episodes=True,
        settings={name: record[name] for name in record["agent_settings"]},
        diagnostics=_read_diagnostics(folder.metrics_path),
    )


def _read_episodes(path: Path) -> tuple[Floats, Floats]:
    data = read_log(path) or b"frames,score\n"
    try:
        table = pd.read_csv(io.BytesIO(data), usecols=["frames", "score"], dtype=np.float64, na_filter=False)
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}); resume the run, which repairs its logs") from error
    return table["frames"].to_numpy(), table["score"].to_numpy()


def _read_diagnostics(path: Path) -> dict[str, tuple[Floats, Floats]]:
    """From a few evenly spaced log points: parsing them all would take most of a report's time."""
    data = read_log(path)
    offsets = np.linspace(0, len(data) - 1, DIAGNOSTIC_POINTS, dtype=int).tolist() if data else []
    starts = sorted({data.rfind(b"\n", 0, offset) + 1 for offset in offsets})
    try:
        points = [json.loads(data[start : data.index(b"\n", start)]) for start in starts]
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}); resume the run, which repairs its logs") from error
    found = {name: [(point["frames"], point[name]) for point in points if name in point] for name in DIAGNOSTICS}
    return {name: tuple(np.array(pairs, float).T) for name, pairs in found.items() if pairs}
