"""Which runs are compared, at what budget, and with what result."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepmdp import text
from deepmdp.errors import UsageError, unknown
from deepmdp.games import reference_scores
from deepmdp.reports import statistics
from deepmdp.reports.config import ReportOptions
from deepmdp.reports.scores import DOPAMINE_PREFIX, MILLION, Floats, RunScores, final_window, million_windows
from deepmdp.reports.sources import DOPAMINE_PROTOCOL
from deepmdp.reports.statistics import Estimate

FORMULA = "100 × (agent − baseline) / (max(human, baseline) − random)"
FEW_SEEDS = 5
PLAIN_AGENTS = ("c51", "td3", "r2d2")


class GameResult(NamedTuple):
    game: str
    agent: str
    agent_score: float
    baseline_score: float
    seeds: tuple[int, int]  # The agent's and the baseline's.
    improvement: Estimate | None  # In percent.


@dataclasses.dataclass
class Comparison:
    baseline: str
    agents: list[str]  # The baseline first.
    games: list[str]
    budget: int
    score: str
    episodes: str
    runs: list[RunScores]
    per_game: list[GameResult]
    aggregate_games: list[str]
    normalised: dict[str, list[Floats]]  # By agent: the seeds' human-normalised scores on each aggregate game.
    aggregates: dict[str, dict[str, Estimate]]
    notes: list[str]

    @property
    def basis(self) -> str:
        start = final_window(self.budget, grain(self.runs))[0]
        last = "last tenth" if start == 9 * self.budget // 10 else f"last {text.count(self.budget - start)} frames"
        window = "best million frames" if self.score == "best" else last
        return f"Compared at {self.budget:,} frames. A run's score is its mean over the {window} of that budget."


def compare(runs: list[RunScores], options: ReportOptions, notes: list[str]) -> Comparison:
    agents = _choose_agents(runs, options)
    baseline, runs = agents[0], [run for run in runs if run.agent in agents]
    _refuse_mixtures(runs, notes)
    runs, budget = _common_budget(runs, baseline, options.budget, notes)
    runs.sort(key=lambda run: (run.game, agents.index(run.agent), len(run.seed), run.seed))
    scores = _score_runs(runs, budget, options.score, notes)
    agents, games = [agent for agent in agents if agent in scores], list(scores[baseline])
    _note_gaps(runs, agents, games, notes)
    per_game = [
        _game_result(game, agent, scores[agent][game], scores[baseline][game])
        for agent in agents[1:]
        for game in scores[agent]
    ]
    if unscaled := sorted({row.game for row in per_game if row.improvement is None and reference_scores(row.game)}):
        notes.append(
            f"No improvement is given where the baseline is no better than random play: {', '.join(unscaled)}."
        )
    shared = [game for game in games if _has_human_score(game) and all(game in scores[agent] for agent in agents)]
    normalised = {agent: [normalise(game, scores[agent][game]) for game in shared] for agent in agents if shared}
    aggregates = {agent: statistics.aggregates(games) for agent, games in normalised.items()}
    for agent in list(aggregates)[1:]:
        chance = statistics.probability_of_improvement(normalised[agent], normalised[baseline])
        aggregates[agent]["probability_of_improvement"] = chance
    return Comparison(
        baseline,
        agents,
        games,
        budget,
        options.score,
        options.episodes,
        runs,
        per_game,
        shared,
        normalised,
        aggregates,
        notes,
    )


def grain(runs: Sequence[RunScores]) -> int:
    """Dopamine's points are means over a million frames. A shorter window would flatter a run that still improves."""
    return MILLION if any(run.is_dopamines for run in runs) else 1


def normalise(game: str, scores: Floats) -> Floats:
    random, human = reference_scores(game) or (0, None)
    assert human is not None
    return (scores - random) / (human - random)


def _has_human_score(game: str) -> bool:
    return (reference_scores(game) or (0, None))[1] is not None


def _game_result(game: str, agent: str, scores: Floats, baseline: Floats) -> GameResult:
    reference = reference_scores(game)
    change = statistics.improvement(scores, baseline, *reference) if reference else None
    return GameResult(game, agent, float(scores.mean()), float(baseline.mean()), (len(scores), len(baseline)), change)


def _choose_agents(runs: Sequence[RunScores], options: ReportOptions) -> list[str]:
    present = {name.lower(): name for name in sorted({run.agent for run in runs})}
    baseline = options.baseline or next((name for name in PLAIN_AGENTS if name in present), PLAIN_AGENTS[0])
    if baseline.lower() not in present:
        files = sorted({run.origin.partition(", line")[0] for run in runs})
        raise UsageError(
            f"no run of the baseline {baseline!r} in {text.listing(files, 3)}, where the agents are "
            f"{text.listing(list(present.values()))}; choose one with --baseline"
        )
    wanted = text.names(options.agents) or list(present)
    for name in wanted:
        if name not in present:
            raise unknown("agent", name, present)
    return [present[name] for name in dict.fromkeys([baseline.lower(), *wanted])]


def _refuse_mixtures(runs: Sequence[RunScores], notes: list[str]) -> None:
    seen: dict[tuple[str, str, str], RunScores] = {}
    firsts: dict[tuple[str | None, str], RunScores] = {}  # The first run to state a setting: of an agent, or of any.
    for run in runs:
        if (first := seen.setdefault((run.agent, run.game, run.seed), run)) is not run:
            raise UsageError(f"{run} is in both {first.origin} and {run.origin}; give only one")
        for name, value in run.settings.items():
            first = firsts.setdefault((None if name in DOPAMINE_PROTOCOL else run.agent, name), run)
            if first.settings[name] != value:
                remedy = (
                    "scores from different protocols cannot be compared"
                    if name in DOPAMINE_PROTOCOL
                    else f'they cannot be pooled as {run.agent}, so give one of them another "name" in its config.json'
                )
                raise UsageError(
                    f"{name} is {first.settings[name]} in {first.origin} but {value} in {run.origin}; {remedy}"
                )
    values: dict[str, set[Any]] = defaultdict(set)
    for (_, name), run in firsts.items():
        values[name].add(run.settings[name])
    if differing := [name for name, found in values.items() if len(found) > 1 and name != "agent"]:
        notes.append(f"The agents differ in these settings: {', '.join(differing)}.")


def _common_budget(runs: list[RunScores], baseline: str, given: int, notes: list[str]) -> tuple[list[RunScores], int]:
    def without(reason: str, unusable: Callable[[RunScores], bool]) -> list[RunScores]:
        if dropped := [str(run) for run in runs if unusable(run)]:
            notes.append(f"Left out, {reason}: {'; '.join(dropped)}.")
        kept = [run for run in runs if not unusable(run)]
        if not any(run.agent == baseline for run in kept):
            raise UsageError(f"no run of the baseline {baseline!r} can be used: all are left out {reason}")
        return kept

    def with_baseline() -> list[RunScores]:
        games = {run.game for run in runs if run.agent == baseline}
        if dropped := sorted({run.game for run in runs} - games):
            notes.append(f"Left out, with no run of {baseline} to compare with: {', '.join(dropped)}.")
        return [run for run in runs if run.game in games]

    runs = without("with no finished episode yet", lambda run: not len(run.frames))
    runs = without(f"for being short of {given:,} frames", lambda run: run.reached < given)
    runs = with_baseline()
    shortest = min(runs, key=lambda run: run.reached)
    budget = given or shortest.reached
    budget = budget // grain(runs) * grain(runs) or budget
    if not given and (longest := max(run.reached for run in runs)) > budget:
        notes.append(
            f"The budget is set by {shortest}; other runs reach up to {longest:,} frames. "
            "A larger --budget leaves out the runs that fall short of it."
        )
    runs = without(f"with no score within {budget:,} frames", lambda run: run.frames[0] > budget)
    return with_baseline(), budget


def _score_runs(runs: Sequence[RunScores], budget: int, kind: str, notes: list[str]) -> dict[str, dict[str, Floats]]:
    """By agent and game, the score of each seed."""
    edges = million_windows(budget) if kind == "best" else final_window(budget, grain(runs))
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    stale = []
    for run in runs:
        means = run.window_means(edges)
        if empty := np.isnan(means).all():
            stale.append(str(run))
        scores[run.agent][run.game].append(run.last_score(budget) if empty else float(np.nanmax(means)))
    if stale:
        notes.append(f"Scored by their last point, with none in the scoring window: {'; '.join(stale)}.")
    return {agent: {game: np.array(seeds) for game, seeds in games.items()} for agent, games in scores.items()}


def _note_gaps(runs: Sequence[RunScores], agents: list[str], games: list[str], notes: list[str]) -> None:
    seeds: dict[str, dict[str, set[str]]] = {agent: defaultdict(set) for agent in agents}
    for run in runs:
        seeds[run.agent][run.game].add(run.seed)
    for agent, by_game in seeds.items():
        if absent := [game for game in games if game not in by_game]:
            notes.append(f"{agent} has no run on these games, so they are in no aggregate: {', '.join(absent)}.")
        # Dopamine's five seeds say nothing of how many ours should have.
        peers = [other for other in agents if other.startswith(DOPAMINE_PREFIX) == agent.startswith(DOPAMINE_PREFIX)]
        most = max((have for peer in (agent, *peers) for have in seeds[peer].values()), key=len)
        short = [
            f"{game} (seed {', '.join(sorted(most - have))})" for game, have in by_game.items() if len(have) < len(most)
        ]
        if short:
            notes.append(f"{agent} is missing runs: {', '.join(short)}.")
    if measured := [game for game in games if reference_scores(game) and not _has_human_score(game)]:
        notes.append(
            "No human score, so scaled by the baseline and a measured random score, and in no aggregate: "
            f"{', '.join(measured)}."
        )
    if any(game.startswith("minigrid-") for game in games):
        notes.append("On MiniGrid, 0 and 1 stand in for the random and the human score.")
    if strange := [game for game in games if not reference_scores(game)]:
        notes.append(f"Not known as games or tasks, so reported without normalisation: {', '.join(strange)}.")
    fewest = min(len(have) for by_game in seeds.values() for have in by_game.values())
    if fewest == 1:
        notes.append("One seed shows nothing of the spread, so whatever rests on a single seed has no interval.")
    elif fewest < FEW_SEEDS:
        notes.append(f"With as few as {fewest} seeds the intervals are widened to Student's t, and are still rough.")
