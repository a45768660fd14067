import numpy as np
import pytest
import torch

from deepmdp.suites.linear import descent, experiment, tasks

# Medians of ‖WᵀW − I‖ after 500 iterations, from an independent implementation with 20 seeds.
DRIFTS = {"mountain-car": (5.8e-3, 2.2e-6, 1.6e-6), "load-unload": (5.6e-1, 1.4e-3, 8.2e-4)}


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("task", "size"), [("mountain-car", 100), ("load-unload", 98)])
def test_the_gradient_matches_autograd_on_the_samples(task, size, online):
    data = tasks.TASKS[task](np.random.default_rng(0))
    features, actions, next_features = map(torch.tensor, data)
    weights = torch.randn(size, 2, dtype=torch.float64, requires_grad=True)
    inputs = torch.cat([features @ weights, actions], 1)
    following = next_features @ (weights if online else weights.detach())
    model = torch.linalg.lstsq(inputs.detach(), following.detach()).solution
    ((inputs @ model - following).square().sum() / (2 * len(inputs))).backward()
    plain = weights.detach().numpy()
    found = descent.gradient(descent.Moments.of(data), plain, plain, online)
    np.testing.assert_allclose(found, weights.grad, atol=1e-10)
    # The theorem: with a stop-gradient, a step is orthogonal to the encoder.
    assert (np.abs(plain.T @ found).max() < 1e-10) == (not online)


def test_a_history_holds_the_last_observations_and_the_actions_between_them():
    features, actions, next_features = tasks.load_unload(np.random.default_rng(0))
    assert [features[step * tasks.TRAJECTORIES].sum() for step in (0, 1, 19, 150)] == [1, 3, 39, 39]
    np.testing.assert_array_equal(next_features[:, 60:].reshape(-1, 2, 19)[:, :, -1], actions)


def test_only_the_online_target_drifts(tmp_path):
    medians = experiment.run(tmp_path / "linear", seeds=9)["medians"]
    for task, expected in DRIFTS.items():
        online, *others = drifts = [medians[task][target]["drift"] for target in descent.TARGETS]
        assert np.log(drifts) == pytest.approx(np.log(expected), abs=np.log(2))
        assert online > 100 * max(others)
    assert (tmp_path / "linear" / "collapse.png").exists()
