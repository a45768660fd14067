"""The CUDA path. `scripts/gpu_check` runs these."""

import copy
import functools

import numpy as np
import pytest
import torch
from helpers import TINY, make_learner, make_trainer, random_batch, read_metrics
from torch import nn

import atari
from deepmdp.agents.c51 import greedy_actions
from deepmdp.objectives.presets import AGENTS
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs.graphs import Graphed
from deepmdp.runs.hardware import CPU, Hardware

pytestmark = pytest.mark.cuda
CUDA = torch.device("cuda", 0)


def filled_replay(device, storage):
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(40, 2, 84, 84), dtype=np.uint8)
    replay = FrameReplay(frames[0], 50, device, storage)
    for row in frames[1:]:
        replay.add(rng.integers(4, size=2), rng.integers(-1, 2, 2), *(rng.random((2, 2)) < 0.1), row)
    return replay


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("agent", ["c51", "deepmdp"])
def test_captured_updates_match_plain_ones(agent, dtype):
    plain, captured = (make_learner(Hardware(CUDA, dtype), agent=agent) for _ in range(2))
    start, update = copy.deepcopy(plain.online.state_dict()), Graphed(captured.update, captured)
    for seed in range(3):
        batch = random_batch(32, seed=seed, device=CUDA)
        plain.update(*batch)
        update(*batch)
    assert captured.optimiser.steps_0 == captured.meter.count == 3
    for name, expected in plain.online.state_dict().items():
        assert (captured.online.state_dict()[name] - expected).norm() < 0.05 * (expected - start[name]).norm(), name


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_can_be_captured(agent):
    learner = make_learner(Hardware(CUDA), agent=agent)
    Graphed(learner.update, learner)(*random_batch(32, learner.objective.config.horizon, device=CUDA))
    assert np.isfinite(list(learner.meter.drain().values())).all()


def test_the_gpu_gradients_agree_with_the_cpu():
    on_cpu, on_gpu = make_learner(), make_learner(Hardware(CUDA))
    on_cpu.update(*random_batch(32))
    with on_gpu.hardware.activated():
        Graphed(on_gpu.update, on_gpu)(*random_batch(32, device=CUDA))
    for expected, found in zip(on_cpu.online.parameters(), on_gpu.online.parameters(), strict=True):
        assert (found.grad.cpu() - expected.grad).norm() < 0.05 * expected.grad.norm()


def test_replays_draw_new_random_numbers():
    noise, zeros = Graphed(torch.randn_like, nn.Identity()), torch.zeros(8, device=CUDA)
    assert noise(zeros).tolist() != noise(zeros).tolist()


def test_a_graph_sees_a_target_copy_and_a_loaded_checkpoint():
    learner, batch = make_learner(Hardware(CUDA)), random_batch(device=CUDA)
    saved = {name: tensor.cpu() for name, tensor in learner.state_dict().items()}
    loss = Graphed(torch.no_grad()(lambda *parts: learner.losses(*parts)["transition"]), learner)
    first = loss(*batch).clone()
    learner.update(*batch)
    trained = loss(*batch).clone()
    learner.copy_to_target()
    assert not torch.equal(loss(*batch), trained)
    learner.load_state_dict(saved)
    torch.testing.assert_close(loss(*batch), first)
    greedy = Graphed(functools.partial(greedy_actions, learner.online, learner.hardware), learner.online)
    for action in (1, 2):
        learner.online.output.bias.data.zero_()[action * 51 + 50] = 100
        assert greedy(batch.states[0]).tolist() == [action] * 3


@pytest.mark.parametrize("storage", [CUDA, CPU])
def test_sampling_matches_the_cpu_and_an_update_never_waits_for_the_gpu(storage):
    replay, learner = filled_replay(CUDA, storage), make_learner(Hardware(CUDA))
    batch = replay.sample(np.random.default_rng(0), 32)
    for found, expected in zip(batch, filled_replay(CPU, CPU).sample(np.random.default_rng(0), 32), strict=True):
        assert torch.equal(found.cpu(), expected)
    update = Graphed(learner.update, learner)
    update(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        update(*replay.sample(np.random.default_rng(1), 32))
        learner.copy_to_target()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("suite", ["mujoco", "minigrid"])
def test_the_other_agents_can_be_captured(suite, tmp_path):
    pytest.importorskip(suite)
    trainer = make_trainer(suite, tmp_path, Hardware(CUDA), agent="zp")
    while trainer.step < 300:
        trainer.advance()
    assert 0 < trainer.measure()["loss/transition"] < np.inf


def test_a_run_moves_between_the_gpu_and_the_cpu(tmp_path):
    atari.train(out=tmp_path, **{**TINY, "device": "cuda", "steps": 300, "keep_replay": True})
    atari.resume(tmp_path, device="cpu", steps=400)
    atari.resume(tmp_path, device="cuda", steps=500)
    assert [point["step"] for point in read_metrics(tmp_path)] == [300, 400, 500]
    assert len(atari.evaluate(tmp_path, episodes=2, device="cuda")) == 2
    assert atari.load_agent(tmp_path).encode(np.zeros((4, 84, 84), np.uint8)).device == CPU
