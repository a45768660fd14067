"""A sweep file, read into checked runs."""

import contextlib
import dataclasses
import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from deepmdp import text
from deepmdp.errors import UsageError, unknown
from deepmdp.files import read_text
from deepmdp.games import GAME_SETS, canonical_game
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.runs.config import RunConfig
from deepmdp.runs.folder import RunFolder
from deepmdp.settings import parse_count
from deepmdp.sweeps.config import SlurmConfig

MOST_RUNS = 100_000
_KEYS = ("games", "agents", "seeds", "train", "slurm")
_SET_BY_LISTS = {"game": "games", "seed": "seeds", "agent": "agents", "name": "agents"}


class Run(NamedTuple):
    folder: RunFolder
    config: RunConfig


@dataclasses.dataclass(frozen=True)
class Plan:
    out: Path
    runs: list[Run]
    slurm: SlurmConfig


def read_plan(file: Path, out: Path, kind: type[RunConfig]) -> Plan:
    source = read_text(file)
    with _place(file):
        table = tomllib.loads(source)
        for key in table.keys() - set(_KEYS):
            raise unknown("key", key, _KEYS)
    with _place(file, "games"):
        games = _distinct([game for name in _values(table, "games") for game in _games(str(name))])
    with _place(file, "seeds"):
        seeds = _distinct([parse_count(seed, "seed") for seed in _values({"seeds": 0, **table}, "seeds")])
    with _place(file, "[train]"):
        shared = _settings(table.get("train", {}), forbidden=("game", "seed", "agent", "name"))
        kind.resolve({**shared, "game": games[0]})
    with _place(file, "[slurm]"):
        slurm = SlurmConfig.resolve(_settings(table.get("slurm", {})))
    with _place(file, "agents"):
        entries = _values(table, "agents")
        if (count := math.prod(map(len, (games, seeds, entries)))) > MOST_RUNS:
            raise UsageError(f"this makes {count:,} runs, and a sweep can have {MOST_RUNS:,}")
    agents = []
    for number, entry in enumerate(entries, 1):
        with _place(file, f"agent {number}"):
            agents.append(_agent(entry, shared))
            kind.resolve({**agents[-1], "game": games[0]})
    with _place(file, "agents"):
        _distinct([str(agent["name"]).lower() for agent in agents])
    runs = []
    # Seeds go last and agents first, so that a sweep that is cut short still compares like with like.
    for seed, game, agent in itertools.product(seeds, games, agents):
        with _place(file, "seeds"):
            config = kind.resolve({**agent, "game": game, "seed": seed})
        runs.append(Run(RunFolder(out / text.slug(config.name) / game / f"seed{seed}"), config))
    return Plan(out, runs, slurm)


@contextlib.contextmanager
def _place(file: Path, where: str = "") -> Iterator[None]:
    try:
        yield
    except (UsageError, tomllib.TOMLDecodeError) as error:
        message = re.sub(r"--([a-z-]+)", lambda match: match[1].replace("-", "_"), str(error))
        raise UsageError(f"{file}{where and f', {where}'}: {message}") from error


def _values(table: dict[str, Any], key: str) -> list[Any]:
    values = table.get(key, [])
    if values == []:
        raise UsageError("missing or empty")
    return values if isinstance(values, list) else [values]


def _distinct(values: list[Any]) -> list[Any]:
    for value, count in Counter(values).items():
        if count > 1:
            raise UsageError(f"{value!r} is listed twice")
    return values


def _games(name: str) -> list[str]:
    return GAME_SETS.get(name.lower()) or [canonical_game(name)]


def _settings(table: object, forbidden: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table of settings, not {table!r}")
    _distinct([key.replace("-", "_") for key in table])
    for key in table.keys() & set(forbidden):
        raise UsageError(f"{key} does not belong here; list it under {_SET_BY_LISTS[key]}")
    return {key.replace("-", "_"): value for key, value in table.items()}


def _agent(entry: object, shared: dict[str, Any]) -> dict[str, Any]:
    own = _settings({"agent": entry} if isinstance(entry, str) else entry, forbidden=("game", "seed"))
    if not own.get("name") and own.keys() != {"agent"}:
        raise UsageError('an agent with settings of its own needs a name, as in {name = "light", agent = "deepmdp", …}')
    if "agent" not in own:
        raise UsageError('say which preset this starts from, as in agent = "deepmdp"')
    if not _terms(own) and _terms({**shared, **own}):
        raise UsageError(f"[train] would add auxiliary losses to {own['agent']}; set them on the agents that need them")
    return {**shared, "name": str(own["agent"]).lower(), **own}


def _terms(settings: dict[str, Any]) -> dict[str, float]:
    losses = {key: value for key, value in settings.items() if key in ObjectiveConfig.types()}
    return ObjectiveConfig.resolve(losses).term_weights()
