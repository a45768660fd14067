import copy
import math

import numpy as np
import pytest
import torch
from helpers import assert_same, make_learner, random_batch
from torch import nn
from torch.nn import functional as F

from deepmdp.agents import categorical
from deepmdp.agents.adam import Adam
from deepmdp.agents.c51 import C51, QNetwork
from deepmdp.agents.config import C51Config
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.objective import Objective
from deepmdp.runs.hardware import Hardware

SUPPORT = torch.linspace(-10, 10, 51)


def slow_projection(probabilities, reward, discount, low=-10.0, high=10.0):
    atoms = len(probabilities)
    spacing, result = (high - low) / (atoms - 1), np.zeros(atoms)
    for index, mass in enumerate(probabilities):
        position = (min(max(reward + discount * (low + index * spacing), low), high) - low) / spacing
        below = min(math.floor(position), atoms - 2)
        result[below] += mass * (below + 1 - position)
        result[below + 1] += mass * (position - below)
    return result


@pytest.mark.parametrize(
    ("atom", "reward", "discount", "expected"),
    [(7, 0.0, 0.0, {25: 1}), (7, 1.0, 0.0, {27: 0.5, 28: 0.5}), (50, 0.0, 0.99, {49: 0.25, 50: 0.75})],
)
def test_projection_of_known_cases(atom, reward, discount, expected):
    result = categorical.project(torch.eye(51)[[atom]], torch.tensor([reward]), torch.tensor([discount]), SUPPORT)
    assert result[0].tolist() == pytest.approx([expected.get(index, 0) for index in range(51)], abs=1e-5)


def test_projection_matches_a_float64_loop():
    probabilities, rewards, discounts = torch.randn(64, 51).softmax(1), 4 * torch.randn(64), torch.rand(64)
    result = categorical.project(probabilities, rewards, discounts, SUPPORT)
    slow = list(map(slow_projection, probabilities.tolist(), rewards.tolist(), discounts.tolist(), strict=True))
    np.testing.assert_allclose(result, slow, atol=1e-5)
    np.testing.assert_allclose(result.sum(1), 1, atol=1e-6)


def test_huge_rewards_land_on_the_end_atoms():
    rewards, discounts = torch.tensor([1000.0, -1000.0]), torch.full((2,), 0.99)
    result = categorical.project(torch.full((2, 37), 1 / 37), rewards, discounts, torch.linspace(-7, 13, 37))
    torch.testing.assert_close(result, torch.eye(37)[[36, 0]])


def test_a_confidently_wrong_prediction_keeps_its_gradient():
    logits = (100 * torch.eye(51)[:1]).requires_grad_()
    loss = categorical.cross_entropy(logits, torch.eye(51)[1:2])
    loss.backward()
    assert loss.item() == pytest.approx(100)
    assert logits.grad[0, :2].tolist() == pytest.approx([1, -1])
    assert categorical.cross_entropy(torch.zeros(1, 51), torch.eye(51)[:1]).item() == pytest.approx(3.9318, abs=1e-4)


def test_recovers_the_return_distribution_of_a_tiny_mdp():
    # State 0 leads to state 1. There action 0 pays 2 three times in four and else −2; action 1 pays 0. Both end it.
    config = C51Config(atoms=9, v_min=-2, v_max=2, discount=0.5, learning_rate=0.1)
    network = QNetwork(nn.Identity(), nn.Identity(), nn.Linear(2, 2 * 9, bias=False), config)
    learner = C51(network, Objective(ObjectiveConfig(), {}), config, Hardware())
    states = torch.eye(2)[torch.tensor([[0, 0, 1, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0, 0]])]
    actions, rewards = torch.tensor([[0, 1, 0, 0, 0, 0, 1]]), torch.tensor([[0, 0.5, 2, 2, 2, -2, 0]])
    for update in range(400):
        learner.update(states, actions, rewards, torch.tensor([[1.0, 1, 0, 0, 0, 0, 0]]))
        if update % 20 == 0:
            learner.copy_to_target()
    expected = torch.zeros(2, 2, 9)
    for state, action, low, high in ((0, 0, 2, 6), (0, 1, 3, 7), (1, 0, 0, 8)):
        expected[state, action, [low, high]] = torch.tensor([0.25, 0.75])
    expected[1, 1, 4] = 1
    torch.testing.assert_close(network.logits(torch.eye(2)).softmax(-1), expected, atol=0.02, rtol=0)


def test_adam_matches_torch_on_channels_last_weights():
    ours = nn.Conv2d(3, 5, 2).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours).to(memory_format=torch.contiguous_format)
    optimiser, reference = Adam(ours.parameters(), 0.01, 1e-3), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-3)
    for inputs in torch.randn(5, 2, 3, 4, 4):
        optimiser.minimise(ours(inputs).square().mean())
        reference.zero_grad()
        theirs(inputs).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_large_weight_in_bfloat16_takes_the_steps_of_a_float32_one_and_loads_in_either_precision():
    ours, theirs, loaded = (nn.ParameterList([torch.ones(600_001), torch.ones(3)]) for _ in range(3))
    optimiser, reference = Adam(ours, 1e-4, dtype=torch.bfloat16), torch.optim.Adam(theirs, 1e-4)
    for slopes in torch.rand(40, 600_001).bfloat16():  # Each step is far below what bfloat16 resolves.
        optimiser.minimise((ours[0] * slopes).sum() + ours[1].sum())
        theirs[0].grad, theirs[1].grad = slopes.float(), torch.ones(3)
        reference.step()
    torch.testing.assert_close(optimiser.exact_weights(ours), dict(theirs.state_dict()))
    assert torch.equal(ours[0], optimiser.exact_weights(ours)["0"].bfloat16()) and (ours[0] < 1).all()
    nn.ModuleList([loaded, Adam(loaded, 1e-4)]).load_state_dict(nn.ModuleList([ours, optimiser]).state_dict())
    assert_same(loaded.state_dict(), optimiser.exact_weights(ours))


def plain_deepmdp_loss(online, target, heads, batch):
    """The default agent's loss from its description: float32, channels first, one sample at a time."""

    def forward(weights, stack):
        maps = stack[None] / 255
        for name, stride, padding in (("first", 4, (2, 2)), ("second", 2, (1, 2)), ("third", 1, (1, 1))):
            kernel, bias = weights[f"encoder.{name}.weight"], weights[f"encoder.{name}.bias"]
            maps = F.conv2d(F.pad(maps, padding * 2), kernel, bias, stride).relu()
        flat = maps[0].permute(1, 2, 0).flatten()
        hidden = (weights["hidden.1.weight"] @ flat + weights["hidden.1.bias"]).relu()
        return maps, flat, (weights["output.weight"] @ hidden + weights["output.bias"]).view(-1, 51)

    total, moves = 0, []
    for state, successor, action, reward, continues in zip(
        *batch.states, *(part[0] for part in batch[1:]), strict=True
    ):
        maps, flat, logits = forward(online, state)
        next_maps, _, next_logits = forward(target, successor)
        best = next_logits.softmax(1)[(next_logits.softmax(1) @ SUPPORT).argmax()]
        returns = torch.tensor(slow_projection(best.tolist(), reward.item(), 0.99 * continues.item()))
        predicted_reward = heads["reward.layers.0.weight"][action] @ flat + heads["reward.layers.0.bias"][action]
        kernel = heads["transition.model.weight"][action].view(2, 2, 64, 64).permute(3, 2, 0, 1)
        predicted = F.conv2d(F.pad(maps, (0, 1, 0, 1)), kernel, heads["transition.model.bias"][action, 0]).relu()
        total += F.cross_entropy(logits[action], returns.float()) + (predicted_reward - reward) ** 2
        moves += [(maps, predicted, next_maps)] * int(continues)

    def centre_and_spread(latents):
        centre = sum(latents) / len(latents)
        return centre, sum((latent - centre).norm() for latent in latents) / len(latents)

    (centre, spread), (next_centre, next_spread) = (centre_and_spread([move[at] for move in moves]) for at in (0, 2))
    for _, predicted, next_maps in moves:
        total += 0.03 * ((predicted - centre) / spread - (next_maps - next_centre) / next_spread).norm()
    return total / batch.actions.shape[1]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.15)])
def test_the_fast_update_has_the_gradients_of_a_plain_one(dtype, tolerance):
    learner, batch = make_learner(Hardware(dtype=dtype), transition_model="conv"), random_batch(5)
    online, target, heads = (
        {name: value.float().contiguous().clone().requires_grad_(trained) for name, value in part.state_dict().items()}
        for part, trained in ((learner.online, True), (learner.online, False), (learner.objective.models, True))
    )
    for weights in target.values():
        weights += 0.003 * torch.randn_like(weights)
    learner.target.load_state_dict(target)
    plain_deepmdp_loss(online, target, heads, batch).backward()
    learner.update(*batch)
    for name, parameter in (*learner.online.named_parameters(), *learner.objective.models.named_parameters()):
        expected = (online | heads)[name].grad
        assert (parameter.grad - expected).norm() < tolerance * expected.norm(), name


def test_a_model_that_predicts_no_change_has_the_change_as_its_error():
    learner, batch = make_learner(standardise=False), random_batch()
    still = learner.diagnose([batch])
    learner.objective.models["transition"].model.weight.data.zero_()
    blind = learner.diagnose([batch])
    present, following = (learner.online.encoder(states[1:]).flatten(1) for states in batch.states)  # One has ended.
    assert blind["latent/model_error"] == pytest.approx(following.norm(dim=1).mean().item(), rel=1e-4)
    change = (following - present).norm(dim=1).mean().item()
    assert [still["latent/model_error"], still["latent/change"]] == pytest.approx([change] * 2, rel=1e-4)
    found = make_learner().diagnose([batch])
    centred = [(part - part.mean(0)) / (part - part.mean(0)).norm(dim=1).mean() for part in (present, following)]
    change = torch.sub(*centred).norm(dim=1).mean().item()
    assert [found["latent/model_error"], found["latent/change"]] == pytest.approx([change] * 2, rel=1e-4)
    assert "latent/change" not in make_learner(agent="spr").diagnose([batch])


def test_zero_auxiliary_weights_reproduce_c51_exactly():
    plain, zeroed = make_learner(agent="c51"), make_learner(reward_weight=0, transition_weight=0)
    deepmdp = make_learner()
    assert_same(plain.online.state_dict(), deepmdp.online.state_dict())
    for seed in range(2):
        for learner in (plain, zeroed, deepmdp):
            learner.update(*random_batch(seed=seed))
    assert_same(plain.state_dict(), zeroed.state_dict())
    assert not torch.equal(plain.online.encoder.first.weight, deepmdp.online.encoder.first.weight)


def test_initial_weights_are_dopamines():
    network = make_learner().online
    for layer, fan_in in ((network.encoder.first, 256), (network.encoder.third, 576), (network.hidden[1], 7744)):
        assert layer.weight.abs().max().item() == pytest.approx(1.316 / fan_in**0.5, rel=2e-3)
        assert not layer.bias.any()


def test_exploration_schedule():
    epsilons = [C51Config().epsilon(step) for step in (0, 20_000, 145_000, 270_000, 10**7)]
    assert epsilons == pytest.approx([1, 1, 0.505, 0.01, 0.01])
