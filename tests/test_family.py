"""The switches beyond DeepMDP's own, each against a value worked out another way."""

import math

import numpy as np
import pytest
import torch
from helpers import TINY, make_learner, random_batch, read_metrics
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

import atari
import deepmdp
from atari.config import AtariConfig
from atari.heads import ConvolutionalTransition, Painter
from deepmdp.cli import main
from deepmdp.objectives import geometry, losses, pictures
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.objectives.heads import WideLinear
from deepmdp.objectives.losses import Gaussian
from deepmdp.objectives.objective import Objective, Step
from deepmdp.objectives.presets import AGENTS
from deepmdp.runs.hardware import Hardware


class Fixed(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def terms(settings, latents, *steps, models=None, **more):
    config = ObjectiveConfig.resolve({"agent": "c51", **settings})
    objective = Objective(config, {name: Fixed(model) for name, model in (models or {}).items()}, discount=0.5)
    steps = [Step(*(torch.tensor(part) if isinstance(part, list) else part for part in step)) for step in steps]
    return {name: values.tolist() for name, values in objective(torch.tensor(latents), *steps, **more).items()}


def huber(value):
    return value**2 / 2 if abs(value) < 1 else abs(value) - 0.5


def test_cosine():
    found = losses.cosine(
        torch.tensor([[2.0, 0], [1, 1], [1, 0], [0, 0]]), torch.tensor([[5.0, 0], [1, 0], [-1, 0], [1, 0]])
    )
    assert found.tolist() == pytest.approx([0, 2 - math.sqrt(2), 4, 2])


@pytest.mark.parametrize("gaussian_target", [False, True])
@pytest.mark.parametrize("kind", ["forward-kl", "reverse-kl"])
def test_the_kls_match_torchs(kind, gaussian_target):
    raw, mean = torch.randn(3, 8), torch.randn(3, 4)
    std = torch.rand(3, 4) + 0.2 if gaussian_target else torch.full((3, 4), 0.3)
    step = ([0] * 3, [0.0] * 3, Gaussian(mean, std) if gaussian_target else mean, [1] * 3)
    settings = {"transition_weight": 1, "transition_loss": kind, "min_std": 0.3}
    found = terms(settings, [[0.0] * 4] * 3, step, models={"transition": lambda *_: raw})
    model, encoder = Normal(raw[:, :4], raw[:, 4:].exp().log1p() + 0.3), Normal(mean, std)
    expected = kl_divergence(encoder, model) if kind == "forward-kl" else kl_divergence(model, encoder)
    assert found["transition"] == pytest.approx(expected.mean(1).tolist(), rel=1e-5)


def test_later_steps_weigh_less_and_the_reward_can_be_read_from_the_prediction():
    settings = {"reward_weight": 1, "transition_weight": 1, "reward_input": "predicted", "horizon": 2}
    models = {"transition": lambda z, a: z + 1, "reward": lambda z, a: z[:, 0]}
    steps = [([0], [0.0], [[4.0]], [1]), ([0], [0.0], [[2.0]], [1])]
    found = terms({**settings, "horizon_decay": 0.5}, [[0.0]], *steps, models=models)
    assert found == {"reward": [(1 + 0.5 * 4) / 1.5], "transition": [3 / 1.5]}


def test_the_predictor_is_on_the_online_side_only():
    models = {"transition": lambda z, a: z, "projector": lambda z: 2 * z, "predictor": lambda z: z + 1}
    found = terms({"transition_weight": 1, "projection": 1}, [[1.0]], ([0], [0.0], [[5.0]], [1]), models=models)
    assert found == {"transition": [10 - 3]}


def test_observation_terms():
    settings = {"observation_weight": 1, "reconstruction_weight": 1}
    models = {"observation": lambda z, a: z + a[:, None], "reconstruction": lambda z: 2 * z}
    step = ([1, 1], [0.0, 0], [[0.0, 0]] * 2, [1, 0], [[2.0, 6], [9, 9]])
    found = terms(settings, [[1.0, 2], [0, 0]], step, models=models, observations=torch.ones(2, 2))
    assert found == {"observation": [9 / 2, 0], "reconstruction": [(1 + 9) / 2, 1]}
    with pytest.raises(deepmdp.UsageError, match="need observations"):
        terms(settings, [[1.0, 2], [0, 0]], step, models=models)


def test_successor_features():
    models = {"successor": lambda z, a: z * (3 if a is None else a[:, None])}
    found = terms({"successor_weight": 1}, [[1.0], [1]], ([4, 4], [0.0, 0], [[4.0], [4]], [1, 0]), models=models)
    assert found == {"successor": [(4 - (1 + 0.5 * 12)) ** 2, (4 - 1) ** 2]}


def test_the_convolution_without_actions_is_the_mean_over_them():
    model, latents = ConvolutionalTransition(3, 64), torch.randn(2, 11, 11, 64)
    model.bias.data.normal_()
    each = [model(latents, torch.full((2,), action)) for action in range(3)]
    torch.testing.assert_close(model(latents, None), sum(each) / 3)


def test_dbc_matches_a_loop():
    latents, means, stds, rewards = *(2 * torch.rand(3, 4, 5)), torch.randn(4)

    def error(i, j, k):
        apart = math.hypot(means[i, k] - means[j, k], stds[i, k] - stds[j, k])
        return huber(latents[i, k] - latents[j, k]) - huber(rewards[i] - rewards[j]) - 0.9 * apart

    expected = [np.mean([error(i, i - 1, k) ** 2 for k in range(5)]) for i in range(4)]
    assert geometry.dbc(latents, rewards, Gaussian(means, stds), 0.9).tolist() == pytest.approx(expected, rel=1e-5)


def test_mico_matches_a_loop_and_has_a_gradient_at_equal_and_at_zero_latents():
    latents, slow, following, rewards = *torch.randn(3, 4, 5).double().numpy(), np.array([0, 1, 0, -1.0])

    def distance(u, v):
        return (u @ u + v @ v) / 2 + 0.1 * math.acos(min(u @ v / math.sqrt((u @ u) * (v @ v)), 1))

    def error(i, j):
        return distance(latents[i], slow[j]) - abs(rewards[i] - rewards[j]) - 0.9 * distance(following[i], following[j])

    found = geometry.mico(*map(torch.FloatTensor, (latents, slow, rewards, following)), 0.9)
    assert found.tolist() == pytest.approx(
        [np.mean([huber(error(i, j)) for j in range(4)]) for i in range(4)], abs=1e-3
    )
    same = torch.tensor([[1.0, 0], [0, 0]], requires_grad=True)
    geometry.mico(same, same.detach(), torch.zeros(2), same.detach(), 0.9).sum().backward()
    assert same.grad.abs().max() < 10


def test_crar():
    found = geometry.crar(
        torch.tensor([[2.0, 0], [2, 0.2]]), torch.tensor([[2.0, 0.1], [2, 0.2]]), torch.tensor([1, 0])
    )
    assert found.tolist() == pytest.approx([math.exp(-1) + 0.2 * math.exp(-0.5) + 3, math.exp(-1) + 3])


def test_contrast_picks_the_matching_view():
    models = {"projector": lambda z: z, "contrastive": lambda z: 2 * z}
    step, views = ([0, 0], [0.0, 0], [[0.0], [0]], [1, 1]), torch.tensor([[1.0], [0]])
    found = terms({"contrastive_weight": 1, "projection": 1}, [[1.0], [2]], step, models=models, view_latents=views)
    assert found["contrastive"] == pytest.approx([math.log(1 + math.exp(-2)), math.log(1 + math.exp(4))])


def test_a_view_moves_all_frames_of_a_stack_alike_by_up_to_four_pixels():
    stacks = torch.zeros(600, 4, 12, 12, dtype=torch.uint8)
    stacks[:, :, 5, 6] = 255
    places = pictures.shifted(stacks).nonzero()[:, 2:].view(600, 4, 2)
    assert (places == places[:, :1]).all()
    assert [places[:, 0, axis].unique().tolist() for axis in (0, 1)] == [list(range(1, 10)), list(range(2, 11))]


def test_the_painter_is_a_transposed_convolution():
    painter, latents = Painter(nn.Linear(64, 64, bias=False)), torch.randn(2, 11, 11, 64)
    kernel = painter.model.weight.T.reshape(64, 1, 8, 8)
    expected = F.conv_transpose2d(latents.permute(0, 3, 1, 2), kernel, stride=8, padding=2)
    torch.testing.assert_close(painter(latents), expected.flatten(1))


@pytest.mark.parametrize(("batch", "outputs"), [(0, 16), (1, 7), (5, 48)])
def test_the_wide_layer_is_a_linear_one(batch, outputs):
    layer, inputs = WideLinear(30, outputs), torch.randn(batch, 30)
    torch.testing.assert_close(layer(inputs), F.linear(inputs, layer.weight, layer.bias))


RL = "encoder hidden output"
TRAINED = {
    "zp-fkl": {"c51": RL, "transition": "encoder transition"},
    "zp-rkl": {"c51": RL, "transition": "encoder transition"},
    "op": {"c51": RL, "observation": "encoder observation"},
    "reconstruction": {"c51": RL, "reconstruction": "encoder reconstruction"},
    "spr": {"c51": RL, "transition": "encoder transition projector predictor"},
    "dbc": {"c51": RL, "reward": "encoder transition reward", "transition": "encoder transition", "dbc": "encoder"},
    "mico": {"c51": RL, "mico": "encoder"},
    "crar": {"c51": RL, "reward": "encoder reward", "transition": "encoder transition", "crar": "encoder"},
    "curl": {"c51": RL, "contrastive": "encoder projector contrastive"},
    "lsfm": {"c51": RL, "reward": "encoder reward", "successor": "encoder successor"},
    "ais": {"c51": "hidden output", "reward": "encoder reward", "transition": "encoder transition"},
}


@pytest.mark.parametrize("agent", TRAINED)
def test_which_parameters_each_term_trains(agent):
    learner = make_learner(agent=agent)
    names, parameters = zip(*[pair for pair in learner.named_parameters() if pair[1].requires_grad], strict=True)
    reached = {}
    for term, values in learner.losses(*random_batch(horizon=learner.objective.config.horizon)).items():
        gradients = torch.autograd.grad(values.sum(), parameters, retain_graph=True, allow_unused=True)
        moved = [name for name, grad in zip(names, gradients, strict=True) if grad is not None and grad.any()]
        reached[term] = {name.replace(".models", "").split(".")[1] for name in moved}
    assert reached == {term: set(parts.split()) for term, parts in TRAINED[agent].items()}


@pytest.mark.parametrize(
    ("agent", "passes"), [("c51", 2), ("deepmdp", 2), ("op", 2), ("zp", 3), ("mico", 3), ("curl", 3), ("alm", 5)]
)
def test_no_encoder_pass_is_wasted(agent, passes):
    learner, calls = make_learner(agent=agent), []
    for module in learner.modules():
        if type(module) is type(learner.online.encoder):
            module.register_forward_hook(lambda *_: calls.append(1))
    learner.losses(*random_batch(horizon=learner.objective.config.horizon))
    assert len(calls) == passes


@pytest.mark.parametrize("agent", AGENTS)
def test_every_preset_trains_on_the_dense_latent_in_bfloat16_and_on_a_users_encoder(agent):
    learner = make_learner(Hardware(dtype=torch.bfloat16), agent=agent, transition_model="dense1")
    learner.update(*random_batch(2, learner.objective.config.horizon))
    assert all(parameter.grad.isfinite().all() for parameter in learner.objective.parameters())
    objective = deepmdp.make_objective(6, 3, observation_size=5, agent=agent)
    latents, others, observations = torch.randn(4, 6), torch.randn(4, 6), torch.randn(4, 5)
    steps = [Step(torch.randint(3, (4,)), torch.randn(4), others, torch.ones(4), observations)]
    found = objective(
        latents, *steps * objective.config.horizon, observations=observations, slow_latents=others, view_latents=others
    )
    assert {name: values.shape for name, values in found.items()} == dict.fromkeys(objective.weights, (4,))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("c51 --phased", "nothing to train the encoder"),
        ("c51 --transition-loss cosine", "--transition-loss has no effect without a --transition-weight"),
        ("deepmdp --ema-rate 0.1", "no effect without --target ema"),
        ("op --target ema", "--target has no effect"),
        ("zp-fkl --projection 8", "predicts a Gaussian"),
        ("zp-fkl --standardise", "--standardise has no effect"),
        ("deepmdp --batch-size 1", "--batch-size must be at least 2"),
        ("mico --dbc-weight 1", "--dbc-weight compares predicted latents"),
        ("reward --reward-input predicted", "needs a --transition-weight"),
        ("curl --projection 0", "needs a --projection"),
        ("curl --batch-size 1", "--batch-size must be at least 2"),
        ("c51 --custom-weight 1", "go together"),
        ("c51 --custom-weight 1 --custom-loss mine.py", "must look like"),
        ("c51 --custom-weight 1 --custom-loss absent_module:Loss", "cannot find absent_module"),
        ("c51 --custom-weight 1 --custom-loss math:Loss --steps 8", "cannot be loaded"),
        ("c51 --custom-weight 1 --custom-loss math:pow --steps 8", "subclass of torch.nn.Module"),
    ],
)
def test_a_meaningless_combination_is_refused(flags, cause, refused, tmp_path):
    assert cause in refused("train", "--game", "Pong", "--out", tmp_path / "run", "--agent", *flags.split())
    assert not any(tmp_path.iterdir())


def test_a_run_keeps_its_settings_when_its_preset_changes(tmp_path, monkeypatch):
    atari.train(out=tmp_path, agent="spr", **{**TINY, "steps": 220, "keep_replay": True})
    monkeypatch.delitem(AtariConfig.presets, "spr")
    atari.resume(tmp_path, steps=240)
    assert read_metrics(tmp_path)[-1]["loss/transition"] > 0
    assert atari.load_agent(tmp_path).config.horizon == 5


def test_the_agents_table(capsys):
    assert main(["agents"]) == 0
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in capsys.readouterr().out.splitlines()[1:]}
    assert rows.keys() == AGENTS.keys()
    assert rows["deepmdp"] == (
        "RL + reward + 0.03 transition l2 target-network 1 --standardise --transition-model conv-identity"
    )
    assert rows["ais"].startswith("reward + ")
