import copy
import math

import numpy as np
import pytest
import torch
from helpers import make_trainer
from torch.nn import functional as F

from deepmdp.agents import td3
from deepmdp.replay.transitions import Transitions
from deepmdp.suites.mujoco.config import TASKS, MujocoConfig
from deepmdp.suites.mujoco.env import DistractedTask


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def random_transitions(size):
    parts = torch.randn(size, 17), 2 * torch.rand(size, 6) - 1, torch.randn(size), torch.randn(size, 17)
    return Transitions(*parts, (torch.arange(size) % 3 > 0).float())


def test_the_papers_sizes_and_starting_spread(tmp_path):
    learner = make_trainer("mujoco", tmp_path, size="paper", hidden=512, model_hidden=1024).learner
    parts = (learner.online.encoder, learner.objective, learner.online.critics, learner.online.actor)
    assert list(map(count, parts)) == [297_522, 1_159_218, 586_754, 291_846]
    gaussian = make_trainer("mujoco", tmp_path, agent="zp-fkl").learner.online.encoder(torch.zeros(1, 17))
    assert gaussian.std[0].tolist() == pytest.approx([0.744] * 50, abs=1e-3)


def plain_update(networks, model, slow, optimiser, first, second):
    """The paper's update without noise, written out, with its loss summed over the latent."""

    def value(critics, latents, actions):
        return torch.min(*(critic(torch.cat([latents, actions], 1)) for critic in critics))

    def step(loss, *modules):
        optimiser.zero_grad()
        loss.backward(inputs=[parameter for module in modules for parameter in module.parameters()])
        for module in modules:
            torch.nn.utils.clip_grad_norm_(module.parameters(), 100)
        optimiser.step()

    encoding, latents = torch.nn.ModuleList([networks.encoder, model]), networks.encoder(first.observations)
    errors = model.layers(torch.cat([latents, first.actions], 1)) - slow.encoder(first.next_observations)
    worth = value(networks.critics, latents.detach(), networks.actor(latents).tanh())
    step(10 * errors.square().sum(1).mean() - worth.mean(), encoding)
    following, latents = slow.encoder(second.next_observations), networks.encoder(second.observations)
    onward = value(slow.critics, following, networks.actor(following).tanh()).detach()
    returns = second.rewards + 0.99 * second.continues * onward
    inputs = torch.cat([latents, second.actions], 1)
    step(sum(F.mse_loss(critic(inputs), returns) for critic in networks.critics) / 2, encoding, networks.critics)
    step(-value(networks.critics, latents.detach(), networks.actor(latents.detach()).tanh()).mean(), networks.actor)
    for average, weight in zip(slow.parameters(), networks.parameters(), strict=True):
        average.data = 0.995 * average + 0.005 * weight.detach()


def test_the_update_matches_a_plain_one(tmp_path):
    learner = make_trainer("mujoco", tmp_path, learning_rate=0.003).learner
    networks, model = copy.deepcopy(learner.online), copy.deepcopy(learner.objective.models["transition"])
    slow = copy.deepcopy(networks).requires_grad_(False)
    optimiser = torch.optim.Adam([*networks.parameters(), *model.parameters()], 0.003)
    for _ in range(4):
        first, second = random_transitions(32), random_transitions(32)
        learner.update(torch.zeros(()), *map(torch.cat, zip(first, second, strict=True)))
        plain_update(networks, model, slow, optimiser, first, second)
    pairs = [(learner.online, networks), (learner.objective, model), (learner.slow_critics, slow.critics)]
    for ours, plain in pairs:
        torch.testing.assert_close(list(ours.parameters()), list(plain.parameters()), atol=2e-4, rtol=0)


def test_the_policys_noise_is_clipped_and_its_gradient_passes_the_bounds(tmp_path):
    learner = make_trainer("mujoco", tmp_path).learner
    learner.online.actor[-1].bias.data += math.atanh(0.9)
    actions = learner._noisy_policy(torch.zeros(500, 50), torch.ones(()))
    assert (actions.min().item(), actions.max().item()) == pytest.approx((0.9 - td3.NOISE_CLIP, 1))
    actions.mean(0).sum().backward()
    assert learner.online.actor[-1].bias.grad.tolist() == pytest.approx([1 - 0.9**2] * 6, rel=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_the_table_of_tasks_matches_gymnasium(task):
    env = DistractedTask(MujocoConfig.resolve({"task": task})).env
    assert (*env.observation_space.shape, *env.action_space.shape) == TASKS[task]
    assert (env.action_space.low == -env.action_space.high).all()


def test_distractors_are_standard_normal_and_actions_span_the_bounds():
    plain, distracted = (DistractedTask(MujocoConfig.resolve({"task": "pusher", "distractors": k})) for k in (0, 4000))
    for env in (plain, distracted):
        env.reset(seed=1)
    seen, noisy = (np.array([env.step(np.ones(7, "f4"))[0] for _ in range(2)]) for env in (plain, distracted))
    assert (noisy[:, :23] == seen).all()
    assert np.cov(noisy[:, 23:]) == pytest.approx(np.eye(2), abs=0.07)
    assert plain.unwrapped.data.ctrl.tolist() == [2] * 7
