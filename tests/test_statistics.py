import numpy as np
import pytest
from scipy import stats

from deepmdp.reports import statistics
from deepmdp.reports.comparison import normalise


def test_reference_scores():
    assert [normalise("alien", 3000), normalise("skiing", -10_000)] == pytest.approx([0.4018, 0.5562], abs=5e-5)


def test_the_iqm_of_a_known_list():
    assert statistics.iqm([np.array([1, 2, 3, 4, 5, 6, 7, 100])]) == pytest.approx(4.5)


@pytest.mark.parametrize("shape", [(55, 5), (3, 3), (1, 1), (7, 2)])
def test_aggregates_match_scipy(shape):
    ours, theirs = np.random.default_rng(0).lognormal(size=(2, *shape)).round(1)
    found = [estimate.value for estimate in statistics.aggregates(list(ours)).values()]
    expected = [
        stats.trim_mean(ours, 0.25, axis=None),
        np.median(ours.mean(1)),
        ours.mean(),
        1 - np.minimum(ours, 1).mean(),
    ]
    assert found == pytest.approx(expected)
    wins = stats.mannwhitneyu(ours, theirs, axis=1).statistic.mean() / shape[1] ** 2
    assert statistics.probability_of_improvement(list(ours), list(theirs)).value == pytest.approx(wins)


def test_a_game_with_more_seeds_weighs_no_more():
    found = statistics.aggregates([np.zeros(2), np.ones(6)])
    assert [estimate.value for estimate in found.values()] == pytest.approx([0.5] * 4)


@pytest.mark.parametrize(
    ("agent", "baseline", "random", "human", "percent"),
    [(-5, -10, -20, 0, 25), (5, 0, 0, 10, 50), (60, 40, 0, 10, 50), (30, 20, 10, None, 100), (5, 0, 0, None, None)],
)
def test_improvement(agent, baseline, random, human, percent):
    found = statistics.improvement(np.array([agent]), np.array([baseline]), random, human)
    assert found == (percent and (percent, None, None))


def test_a_games_interval_is_welchs():
    agent, baseline = np.array([5.0, 9, 6]), np.array([1.0, 2, 4, 2])
    expected = stats.ttest_ind(agent, baseline, equal_var=False).confidence_interval()
    assert statistics.improvement(agent, baseline, 0, 100)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("games", "seeds"), [(2, 2), (10, 3)])
def test_intervals_cover_the_truth_with_few_seeds(games, seeds, monkeypatch):
    monkeypatch.setattr(statistics, "REPLICATES", 200)
    rng, centres, hits = np.random.default_rng(0), np.linspace(0.3, 1.5, games)[:, None], []
    truth = [statistics.iqm(list(centres + 0.2 * rng.normal(size=(games, 20_000)))), centres.mean(), 0.5, 0]
    for _ in range(300):
        agent, baseline = map(list, centres + 0.2 * rng.normal(size=(2, games, seeds)))
        found = statistics.aggregates(agent)
        estimates = [found["iqm"], found["mean"], statistics.probability_of_improvement(agent, baseline)]
        estimates.append(statistics.improvement(agent[-1], baseline[-1], 0, 1))
        hits.append([low <= value <= high for (_, low, high), value in zip(estimates, truth, strict=True)])
    assert np.mean(hits, 0).min() > 0.9


def test_two_wins_in_two_are_no_certainty():
    assert statistics.probability_of_improvement([np.array([3.0, 4])], [np.array([1.0, 2])]).low < 0.5
