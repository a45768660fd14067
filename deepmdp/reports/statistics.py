"""Aggregates and intervals, after Agarwal et al. (2021). Every game weighs the same, however many seeds it has.

An agent's results are one array for each game, with its seeds along the last axis. Any axes before that are
bootstrap replicates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from deepmdp.reports.scores import Floats

REPLICATES = 2_000
LEVEL = 0.95
_UPPER = (1 + LEVEL) / 2


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def game_means(games: Sequence[Floats]) -> Floats:
    return np.stack([seeds.mean(-1) for seeds in games], -1)


def mean(games: Sequence[Floats]) -> Floats:
    return game_means(games).mean(-1)


def median(games: Sequence[Floats]) -> Floats:
    return np.median(game_means(games), axis=-1)


def optimality_gap(games: Sequence[Floats]) -> Floats:
    return mean([1 - np.minimum(seeds, 1) for seeds in games])


def iqm(games: Sequence[Floats], runs: int | None = None) -> Floats:
    """The mean of the middle half of all runs. With equal seed counts it is SciPy's 25% trimmed mean."""
    scores = np.concatenate(games, -1)
    weights = np.concatenate([np.full(seeds.shape[-1], 1 / seeds.shape[-1] / len(games)) for seeds in games])
    runs = runs or len(weights)
    cut = runs // 4 / runs
    order = np.argsort(scores, -1)
    kept = np.diff(np.clip(np.cumsum(weights[order], -1), cut, 1 - cut), prepend=cut)
    return (kept * np.take_along_axis(scores, order, -1)).sum(-1) / (1 - 2 * cut)


def profile(games: Sequence[Floats], thresholds: Floats) -> Floats:
    """The share of runs above each threshold."""
    return sum(((seeds[..., None] > thresholds).mean(-2) for seeds in games), np.zeros(())) / len(games)


def win_rate(games: Sequence[Floats], baseline: Sequence[Floats]) -> Floats:
    """The chance that a run beats one of the baseline's on a random game. A tie counts half."""
    signs = [np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) for a, b in zip(games, baseline, strict=True)]
    return (1 + np.mean(signs, 0)) / 2


def has_spread(games: Sequence[Floats]) -> bool:
    return all(len(seeds) > 1 for seeds in games)


def resample(games: Sequence[Floats], stream: int = 0) -> list[Floats]:
    """Stratified bootstrap replicates. Drawing n − 1 of n seeds, not n, gives a mean its unbiased variance."""
    rng = np.random.default_rng(stream)
    return [rng.choice(np.sort(seeds), (REPLICATES, len(seeds) - 1)) for seeds in games]


def aggregates(games: Sequence[Floats]) -> dict[str, Estimate]:
    runs = sum(map(len, games))
    statistics: dict[str, Callable[[Sequence[Floats]], Floats]] = {
        "iqm": lambda scores: iqm(scores, runs),
        "median": median,
        "mean": mean,
        "optimality_gap": optimality_gap,
    }
    if not has_spread(games):
        return {name: Estimate(float(statistic(games))) for name, statistic in statistics.items()}
    replicates = resample(games)
    estimates = {}
    for name, statistic in statistics.items():
        # One noisy game can carry the mean, and then only its seeds count.
        freedom = _welch_freedom(games) if name == "mean" else runs - len(games)
        floor = 0 if name == "optimality_gap" else -np.inf
        value, low, high = _interval(float(statistic(games)), statistic(replicates), freedom)
        estimates[name] = Estimate(value, max(low, floor), high)
    return estimates


def probability_of_improvement(games: Sequence[Floats], baseline: Sequence[Floats]) -> Estimate:
    value = float(win_rate(games, baseline))
    if not has_spread([*games, *baseline]):
        return Estimate(value)
    freedom = sum(len(seeds) - 1 for seeds in (*games, *baseline))
    _, low, high = _interval(value, win_rate(resample(games), resample(baseline, stream=1)), freedom)
    # When a few runs all win, so does every replicate. Wilson's interval, on the Mann–Whitney variance, still doubts.
    sizes = np.array([[len(a), len(b)] for a, b in zip(games, baseline, strict=True)])
    null_variance = ((sizes.sum(1) + 1) / (12 * sizes.prod(1))).sum() / len(games) ** 2
    ratio = 4 * null_variance * 1.96**2
    centre = (value + ratio / 2) / (1 + ratio)
    half = np.sqrt(ratio * value * (1 - value) + ratio**2 / 4) / (1 + ratio)
    return Estimate(value, max(min(low, float(centre - half)), 0.0), min(max(high, float(centre + half)), 1.0))


def improvement(agent: Floats, baseline: Floats, random: float, human: float | None) -> Estimate | None:
    """100 × (agent − baseline) / (max(human, baseline) − random), with Welch's interval. None if that has no scale."""
    baseline_sets_scale = human is None or baseline.mean() > human
    scale = max(baseline.mean(), -np.inf if human is None else human) - random
    if scale <= 0:
        return None
    value = float((agent.mean() - baseline.mean()) / scale)
    if not has_spread([agent, baseline]):
        return Estimate(100 * value)
    # To first order, noise in the baseline moves the denominator too.
    parts = [agent, baseline * (1 + value if baseline_sets_scale else 1)]
    error = np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts)) / scale
    half = float(stdtrit(_welch_freedom(parts), _UPPER) * error)
    return Estimate(100 * value, 100 * (value - half), 100 * (value + half))


def _interval(value: float, replicates: Floats, freedom: float) -> tuple[float, float, float]:
    """The percentile interval, widened to Student's where few seeds make that the wider."""
    low, high = np.quantile(replicates, [1 - _UPPER, _UPPER])
    half = stdtrit(freedom, _UPPER) * replicates.std()
    return value, float(min(low, value - half)), float(max(high, value + half))


def _welch_freedom(samples: Sequence[Floats]) -> float:
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    return float(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()) if variances.any() else 1.0
