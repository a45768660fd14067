"""A sweep file, read into checked runs."""

import contextlib
import dataclasses
import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from deepmdp import text
from deepmdp.errors import UsageError, unknown
from deepmdp.files import read_text
from deepmdp.games import find_game
from deepmdp.objectives.config import TERMS, ObjectiveConfig
from deepmdp.runs.config import RunConfig
from deepmdp.runs.folder import RunFolder
from deepmdp.settings import parse_count
from deepmdp.sweeps.config import SlurmConfig, SweepOptions

MOST_RUNS = 100_000
_SET_BY_LISTS = {"game": "games", "seed": "seeds", "agent": "agents", "name": "agents"}


class Run(NamedTuple):
    folder: RunFolder
    config: RunConfig


@dataclasses.dataclass(frozen=True)
class Plan:
    out: Path
    runs: list[Run]
    slurm: SlurmConfig

    def only(self, options: SweepOptions) -> Plan:
        """The part that `options` ask for. Its runs keep the folders that they have in the whole."""
        games = [find_game(name) or name for name in text.names(options.games)]
        runs = self.runs
        filters: list[tuple[str, list[str], Callable[[RunConfig], object]]] = [
            ("game", games, lambda config: config.environment),
            ("agent", text.names(options.agents), lambda config: config.name),
            ("seed", text.names(options.seeds), lambda config: config.seed),
        ]
        for kind, wanted, read in filters:
            present = dict.fromkeys(str(read(run.config)).lower() for run in runs)
            if absent := [name for name in wanted if name not in present]:
                raise UsageError(f"this sweep has no {kind} {absent[0]!r}, only {text.listing(list(present))}")
            runs = [run for run in runs if not wanted or str(read(run.config)).lower() in wanted]
        return dataclasses.replace(self, runs=runs)


def read_plan(file: Path, out: Path, suites: Mapping[str, type[RunConfig]]) -> Plan:
    """The first of `suites` is the default."""
    source = read_text(file)
    with _place(file):
        table = tomllib.loads(source)
        if (suite := str(table.get("suite", next(iter(suites)))).lower()) not in suites:
            raise unknown("suite", suite, suites)
        kind = suites[suite]
        played = kind.environment_settings[0]
        keys = ("suite", f"{played}s", "agents", "seeds", "train", "slurm")
        for key in table.keys() - set(keys):
            raise unknown("key", key, keys)
    with _place(file, f"{played}s"):
        environments = [found for entry in _values(table, f"{played}s") for found in _environments(entry, kind)]
        _distinct([kind.resolve(environment).environment for environment in environments])
    with _place(file, "seeds"):
        seeds = _distinct([parse_count(seed, "seed") for seed in _values({"seeds": 0, **table}, "seeds")])
    with _place(file, "[train]"):
        shared = _settings(table.get("train", {}), forbidden=(played, "seed", "agent", "name"))
        # A loss setting here may make sense only with the agents' own, so those are checked with each agent.
        kind.resolve(environments[0], {key: shared[key] for key in shared.keys() - ObjectiveConfig.types().keys()})
    with _place(file, "[slurm]"):
        slurm = SlurmConfig.resolve(_settings(table.get("slurm", {})))
    with _place(file, "agents"):
        entries = _values(table, "agents")
        if (count := math.prod(map(len, (environments, seeds, entries)))) > MOST_RUNS:
            raise UsageError(f"this makes {count:,} runs, and a sweep can have {MOST_RUNS:,}")
    agents = []
    for number, entry in enumerate(entries, 1):
        with _place(file, f"agent {number}"):
            agents.append(_agent(entry, kind, environments[0], shared))
    with _place(file, "agents"):
        _distinct([str(agent["name"]).lower() for agent in agents])
    runs = []
    # Seeds go last and agents first, so that a sweep that is cut short still compares like with like.
    for seed, environment, agent in itertools.product(seeds, environments, agents):
        with _place(file, "seeds"):
            config = kind.resolve({**agent, **environment, "seed": seed}, shared)
        folder = out / text.slug(config.name) / text.slug(config.environment) / f"seed{seed}"
        runs.append(Run(RunFolder(folder), config))
    with _place(file, f"{played}s"):
        _distinct([str(run.folder.path) for run in runs])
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


def _environments(entry: object, kind: type[RunConfig]) -> list[dict[str, Any]]:
    played = kind.environment_settings[0]
    if not isinstance(entry, dict):
        return [{played: name} for name in kind.environment_sets.get(str(entry).lower(), [str(entry)])]
    for key in entry.keys() - set(kind.environment_settings):
        raise unknown("key", key, kind.environment_settings)
    return [entry]


def _settings(table: object, forbidden: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table of settings, not {table!r}")
    _distinct([key.replace("-", "_") for key in table])
    for key in table.keys() & set(forbidden):
        raise UsageError(f"{key} does not belong here; list it under {_SET_BY_LISTS.get(key, 'tasks')}")
    return {key.replace("-", "_"): value for key, value in table.items()}


def _agent(entry: object, kind: type[RunConfig], environment: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    own = _settings({"agent": entry} if isinstance(entry, str) else entry, (*kind.environment_settings, "seed"))
    if not own.get("name") and own.keys() != {"agent"}:
        raise UsageError('an agent with settings of its own needs a name, as in {name = "light", agent = "deepmdp", …}')
    if "agent" not in own:
        raise UsageError('say which preset this starts from, as in agent = "deepmdp"')
    config = kind.resolve({**own, **environment}, shared)
    config.check_installed()
    alone = kind.starting_values(own) | own
    if config.term_weights() and not any(float(alone.get(f"{name}_weight", 0)) for name in TERMS):
        raise UsageError(f"[train] would add auxiliary losses to {own['agent']}; set them on the agents that need them")
    return {"name": str(own["agent"]).lower(), **own}
