import math

import numpy as np
import pytest
import torch
from helpers import make_learner, random_batch
from torch import nn

import deepmdp
from deepmdp.objectives import losses
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.losses import Gaussian
from deepmdp.objectives.objective import Objective, Step


class Shift(nn.Module):
    def forward(self, latents, actions):
        return latents + actions[:, None]


class Total(nn.Module):
    def forward(self, latents, actions):
        return 3 * latents.sum(1)


def known_objective(**settings):
    config = ObjectiveConfig.resolve({"standardise": False, "transition_weight": 0.1, **settings})
    return Objective(config, {"reward": Total(), "transition": Shift()})


def step(actions, rewards, next_latents, continues):
    return Step(*map(torch.tensor, (actions, rewards, next_latents, continues)))


@pytest.mark.parametrize(
    ("settings", "reward", "transition"),
    [({}, [4, 16], [5, 0]), ({"reward_loss": "absolute", "transition_loss": "squared-l2"}, [2, 4], [12.5, 0])],
)
def test_terms_have_known_values_and_an_episodes_end_masks_only_the_transition(settings, reward, transition):
    objective = known_objective(**settings)
    terms = objective(torch.tensor([[0.0, 1], [1, 0]]), step([1, 0], [1.0, -1], [[4.0, 6], [9, 9]], [True, False]))
    assert {name: term.tolist() for name, term in terms.items()} == {"reward": reward, "transition": transition}
    assert objective.total(terms).item() == pytest.approx(np.mean(reward) + 0.1 * np.mean(transition))


def test_unrolling_feeds_the_model_its_own_prediction_and_stops_at_an_episodes_end():
    steps = [step([1, 1], [0.0, 0], [[4.0, 5], [7, 7]], [1, 0]), step([1, 1], [2.0, 9], [[2.0, 3], [7, 7]], [1, 0])]
    terms = known_objective(horizon=2)(torch.zeros(2, 2), *steps)
    assert terms["reward"].tolist() == [(0 + 4**2) / 2, 0]
    assert terms["transition"].tolist() == [(5 + 1) / 2, 0]


@pytest.mark.parametrize(("free_slope", "excess"), [(0.5, 0.75), (1, 0), (2, 0)])
def test_the_lipschitz_penalty_is_the_weighted_squared_slope_of_both_models(free_slope, excess):
    terms = known_objective(lipschitz_weight=1, free_slope=free_slope)(
        torch.randn(1, 2), step([0], [0.0], [[0.0, 0]], [1])
    )
    assert terms["lipschitz"].tolist() == pytest.approx([(9 + 9) + 0.1 * excess])


def test_the_slope_estimate_is_unbiased_for_many_outputs():
    matrix = torch.randn(3, 5)
    estimate = losses.squared_slope(lambda inputs: inputs @ matrix, torch.randn(20_000, 3)).mean()
    assert estimate.item() == pytest.approx(matrix.square().sum().item() / 5, rel=0.03)


def test_a_perfect_prediction_has_a_finite_gradient():
    predicted = torch.ones(1, 3, requires_grad=True)
    losses.l2(predicted, torch.ones(1, 3)).backward()
    assert predicted.grad.tolist() == [[0, 0, 0]]


def test_the_energy_score_in_one_dimension_is_the_crps():
    normal = Gaussian(torch.zeros(100_000, 1), torch.full((100_000, 1), 2.0))
    expected = 2 * (math.sqrt(2) - 1) / math.sqrt(math.pi)
    assert losses.energy_score(normal, torch.zeros(100_000, 1)).mean() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("target", ["online", "detached", "ema", "target-network"])
def test_which_parameters_each_loss_trains(target):
    learner, batch = make_learner(target=target, lipschitz_weight=0.01, free_slope=0), random_batch()
    names, parameters = zip(*[pair for pair in learner.named_parameters() if pair[1].requires_grad], strict=True)
    encoded, reached = [], {}
    learner.online.encoder.register_forward_hook(lambda module, inputs, latents: encoded.append(latents))
    for term, values in learner.losses(*batch).items():
        gradients = torch.autograd.grad(values.sum(), parameters, retain_graph=True, allow_unused=True)
        moved = [name for name, grad in zip(names, gradients, strict=True) if grad is not None and grad.any()]
        reached[term] = {".".join(name.replace(".models", "").split(".")[:2]) for name in moved}
        if term == "transition":
            tracked = [latents for latents in encoded if latents.requires_grad]
            through = torch.autograd.grad(values.sum(), tracked, retain_graph=True)
            assert sum(bool(gradient.any()) for gradient in through) == (2 if target == "online" else 1)
    assert reached == {
        "c51": {"online.encoder", "online.hidden", "online.output"},
        "reward": {"online.encoder", "objective.reward"},
        "transition": {"online.encoder", "objective.transition"},
        "lipschitz": {"objective.reward", "objective.transition"},
    }


@pytest.mark.parametrize("target", ["online", "detached", "ema", "target-network"])
def test_each_target_names_its_own_encoder(target):
    learner = make_learner(target=target, ema_rate=0.5 if target == "ema" else 0.005, standardise=False)
    batch = random_batch()
    before = learner.online.encoder.third.weight.clone()
    learner.update(*batch)
    encoder = {"ema": learner.average, "target-network": learner.target.encoder}.get(target, learner.online.encoder)
    predicted = learner.objective.predict_next(learner.online.encoder(batch.states[0]), batch.actions[0])
    expected = (predicted - encoder(batch.states[1])).flatten(1).norm(dim=1) * batch.continues[0]
    torch.testing.assert_close(learner.losses(*batch)["transition"], expected)
    if target == "ema":
        torch.testing.assert_close(encoder.network.third.weight, (before + learner.online.encoder.third.weight) / 2)


def test_diagnostics_of_known_latents():
    latents = torch.tensor([[3.0, 0, 1, 0], [-3, 0, 1, 0], [0, 4, 1, 0], [0, -4, 1, 0]])
    found = deepmdp.latent_diagnostics(latents)
    assert (found["latent/spread"], found["latent/live_fraction"], found["latent/rank"]) == (3.5, 0.75, 2)
    assert deepmdp.latent_diagnostics(torch.full((600, 3), 0.1))["latent/rank"] == 0


@pytest.mark.parametrize("shape", [(40, 300), (300, 40)])
def test_rank_matches_a_singular_value_decomposition(shape):
    latents = 5 + torch.randn(shape[0], 30) * torch.logspace(0, -4, 30) @ torch.randn(30, shape[1])
    singular = np.linalg.svd(latents - latents.mean(0), compute_uv=False)
    assert deepmdp.latent_diagnostics(latents)["latent/rank"] == (singular > 0.01 * singular[0]).sum()


def standardised_loss(latents, actions, target, continues):
    objective = known_objective(standardise=True)
    return objective(latents, Step(actions, torch.zeros(len(target)), target, continues))["transition"]


def test_the_standardised_loss_ignores_each_encoders_shift_and_scale_and_ended_episodes():
    latents, target, actions = *torch.randn(2, 9, 5), torch.randn(9)
    present, following = (part[1:] - part[1:].mean(0) for part in (latents, target))
    predicted = (present + actions[1:, None]) / present.norm(dim=1).mean()
    expected = (predicted - following / following.norm(dim=1).mean()).norm(dim=1)
    target[0] = 1000
    found = standardised_loss(7 * latents + torch.randn(5), 7 * actions, target / 3 + 2, torch.arange(9) > 0)
    assert found.tolist() == pytest.approx([0, *expected.tolist()], rel=1e-4)


@pytest.mark.parametrize(
    ("latents", "continues"),
    [
        (torch.zeros(3, 5), [1, 1, 1]),
        (torch.full((3, 5), 77.7), [1, 1, 1]),
        (torch.eye(3, 5), [0, 1, 0]),
        (torch.eye(3, 5), [0, 0, 0]),
    ],
)
def test_a_batch_with_no_spread_has_no_standardised_gradient(latents, continues):
    latents = latents.clone().requires_grad_()
    loss = standardised_loss(latents, torch.ones(3), torch.randn(3, 5), torch.tensor(continues)).sum()
    loss.backward()
    assert loss < 3.001 and not latents.grad.any()


def test_the_default_model_learns_to_predict_in_the_encoders_own_units():
    objective = deepmdp.make_objective(2, 2, hidden=[])
    optimiser = torch.optim.Adam(objective.parameters(), 0.02)
    for _ in range(400):
        latents, actions = 1 + torch.randn(128, 2) / 2, torch.randint(2, (128,))
        following = torch.where(actions[:, None] == 1, latents.flip(1), 2 - latents)
        optimiser.zero_grad()
        objective.total(objective(latents, Step(actions, torch.zeros(128), following, torch.ones(128)))).backward()
        optimiser.step()
    assert (objective.sample_next(latents, actions) - following).norm(dim=1).mean() < 0.2  # No change would be 0.95.
    with pytest.raises(deepmdp.UsageError, match="at least 2"):
        objective(latents[:1], Step(actions[:1], torch.zeros(1), following[:1], torch.ones(1)))
