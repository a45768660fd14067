"""The theorems on small random MDPs, where every constant is exact."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from donut_world import theorems
from donut_world.mdp import FiniteMDP
from donut_world.theorems import Abstraction


def mdp(rewards, transitions, discount):
    return FiniteMDP(rewards, sparse.csr_array(transitions.reshape(rewards.size, -1)), discount)


def dense(process):
    return process.transitions.toarray().reshape(*process.rewards.shape, -1)


def slow_wasserstein(first, second, distances):
    size = len(first)
    marginals = np.vstack([np.kron(np.eye(size), np.ones(size)), np.kron(np.ones(size), np.eye(size))])
    return linprog(distances.ravel(), A_eq=marginals, b_eq=np.concatenate([first, second])).fun


def random_abstraction(seed, error, deterministic, discount=0.5):
    """Eight states that four latent states describe, up to `error`."""
    rng, encoding = np.random.default_rng(seed), np.arange(8) % 4
    rewards, points = rng.normal(size=(4, 2)), rng.normal(size=(4, 2))
    if deterministic:
        successors = rng.integers(4, size=(4, 2))
        latent, real = np.eye(4)[successors], np.eye(8)[successors[encoding] + 4 * rng.integers(2, size=(8, 2))]
        real = np.where(rng.random((8, 2, 1)) < error / 3, np.eye(8)[rng.integers(8, size=(8, 2))], real)
    else:
        latent = 0.8 * rng.dirichlet(np.ones(4), 2) + 0.2 * rng.dirichlet(np.ones(4), (4, 2))
        real = (1 - error) * np.tile(latent[encoding] / 2, 2) + error * rng.dirichlet(np.ones(8), (8, 2))
    world = mdp(rewards[encoding] + error * rng.normal(size=(8, 2)), real, discount)
    return Abstraction(world, mdp(rewards, latent, discount), encoding, points, rng.dirichlet(np.ones(8)))


def slow_bisimulation(process):
    transitions, metric, gamma = dense(process), np.zeros((len(process.rewards),) * 2), process.discount
    distance = (lambda p, q, d: p @ d @ q) if process.is_deterministic else slow_wasserstein
    for _ in range(60 if process.is_deterministic else 8):
        for s, t in itertools.combinations(range(len(metric)), 2):
            gaps = abs(process.rewards[s] - process.rewards[t])
            moves = [distance(p, q, metric) for p, q in zip(transitions[s], transitions[t], strict=True)]
            metric[s, t] = metric[t, s] = max((1 - gamma) * gaps + gamma * np.array(moves))
    return metric


@pytest.mark.parametrize("deterministic", [True, False])
def test_every_theorem_holds_and_the_bounds_are_not_idle(deterministic):
    tightest = {}
    for seed in range(60):
        abstraction = random_abstraction(seed, (0.01, 0.1, 0.9)[seed % 3], deterministic, (0.2, 0.5)[seed % 2])
        metric = slow_bisimulation(abstraction.world) if deterministic or seed == 2 else None
        assert all(constant.exact for constant in abstraction.constants().values())
        for theorem in abstraction.theorems(metric):
            if theorem.bound is not None and theorem.measured is not None:
                assert theorem.measured <= theorem.bound + 1e-7, (seed, theorem)
                tightest[theorem.name] = max(tightest.get(theorem.name, 0), theorem.measured / theorem.bound)
    assert len(tightest) == 9
    assert min(tightest[name] for name in tightest if name.startswith(("Value", "Norm", "Smooth"))) > 0.6


def test_a_constant_reward_error_meets_the_value_bound_exactly():
    exact = random_abstraction(0, 0, deterministic=False)
    world = FiniteMDP(exact.world.rewards + 0.3, exact.world.transitions, 0.5)
    for theorem in Abstraction(world, exact.model, exact.encoding, exact.points, exact.start).value_difference():
        assert (theorem.measured, theorem.bound) == pytest.approx((0.6, 0.6))


def test_every_right_hand_side_follows_from_constants_worked_out_slowly():
    abstraction = random_abstraction(3, 0.3, deterministic=False)
    world, model, encoding = abstraction.world, abstraction.model, abstraction.encoding
    d, pairs = cdist(abstraction.points, abstraction.points), list(itertools.combinations(range(4), 2))
    real, latent = dense(world), dense(model)
    q = np.linalg.solve(np.eye(8) - 0.5 * np.repeat(latent.reshape(8, 4), 2, 1) / 2, model.rewards.ravel()).reshape(
        4, 2
    )
    visits = 0.5 * np.linalg.solve(np.eye(8) - 0.5 * real.mean(1).T, abstraction.start)
    l_r = abs(world.rewards - model.rewards[encoding])
    l_p = np.array(
        [
            [slow_wasserstein(real[s, a] @ np.eye(4)[encoding], latent[encoding[s], a], d) for a in (0, 1)]
            for s in range(8)
        ]
    )
    k_r, k_v = (max(abs(values[i] - values[j]).max() / d[i, j] for i, j in pairs) for values in (model.rewards, q))
    k_p = max(slow_wasserstein(latent[i, a], latent[j, a], d) / d[i, j] for i, j in pairs for a in (0, 1))
    c, e = k_r / (1 - 0.5 * k_p), (l_r.max() + 0.5 * k_v * l_p.max()) / 0.5
    local, slack = visits @ (l_r + 0.5 * k_v * l_p).mean(1) / 0.5, 2 * (l_r.max() + 0.5 * c * l_p.max())
    bounds = [theorem.bound for theorem in abstraction.theorems(None)[:7]]
    assert bounds == pytest.approx([e, local, 2 * e, local, c, slack / 0.5, slack])


def test_a_failed_premise_gives_no_bound():
    stretching = mdp(np.array([[0.0], [1], [2]]), np.eye(3)[[0, 2, 2]], 0.9)
    abstraction = Abstraction(stretching, stretching, np.arange(3), np.array([[0.0], [1], [3]]), np.full(3, 1 / 3))
    unbounded = {theorem.name: theorem.remark for theorem in abstraction.theorems(None) if theorem.bound is None}
    assert list(unbounded) == ["Smoothness", "Suboptimality", "Bisimulation"]
    assert all("fails: γ K_P = 2.70" in remark for remark in unbounded.values())


def test_a_large_models_k_p_is_marked_as_a_lower_bound(monkeypatch):
    exact = random_abstraction(0, 0.1, deterministic=False).constants()["K_P"]
    monkeypatch.setattr(theorems, "MOST_TRANSPORT_PROBLEMS", 0)
    estimate = random_abstraction(0, 0.1, deterministic=False).constants()["K_P"]
    assert 0 < estimate.value <= exact.value
    assert not estimate.exact


def test_bisimulation_matches_a_slow_loop_and_a_known_value():
    process = random_abstraction(1, 0.9, deterministic=True).world
    np.testing.assert_allclose(process.bisimulation(), slow_bisimulation(process), atol=1e-5)
    assert mdp(np.array([[0.0], [3]]), np.eye(2), 0.9).bisimulation()[0, 1] == pytest.approx(3, abs=1e-4)


def test_planning_in_an_exact_model_finds_the_best_of_all_policies():
    abstraction = random_abstraction(2, 0, deterministic=False)
    rewards, transitions, states = abstraction.world.rewards, dense(abstraction.world), np.arange(8)
    policies = itertools.product((0, 1), repeat=8)
    best = max(
        abstraction.start @ np.linalg.solve(np.eye(8) - 0.5 * transitions[states, p], rewards[states, p])
        for p in policies
    )
    found = abstraction.planning()
    assert [found[f"{name}_return"] for name in ("planned", "optimal", "predicted")] == pytest.approx([best] * 3)


def test_on_a_line_the_energy_seminorm_is_the_l2_norm_of_the_derivative_over_root_two():
    points = np.linspace(0, 1, 200)[:, None]
    assert theorems.energy_seminorm(points[:, 0] ** 2, cdist(points, points)) == pytest.approx(
        (4 / 3 / 2) ** 0.5, rel=1e-4
    )
