"""What must hold for every agent."""

import importlib.util
import json

import numpy as np
import pytest
import torch
from helpers import SMALL_RUNS, as_flags, assert_same, make_trainer, read_metrics

import deepmdp
from deepmdp.cli import SUITES, main
from deepmdp.runs import checkpoints, playing
from deepmdp.runs.folder import RunFolder
from deepmdp.suites.minigrid.env import FlatTask

TASK_SUITES = ["mujoco", "minigrid"]


def train(suite, out, **changes):
    command = "train" if suite == "atari" else suite
    assert main([command, "--keep-replay", *as_flags({**SMALL_RUNS[suite], "out": out, **changes})]) == 0
    return out


def everything(out):
    folder = RunFolder(out)
    state = checkpoints.load(folder.checkpoint_path(folder.checkpoint_steps()[0]))
    return [state["trainer"], state["weights"], state["numpy_rng"], folder.episodes_path.read_text()]


@pytest.mark.parametrize("suite", SUITES)
def test_a_resumed_run_equals_an_unbroken_one_and_another_seed_does_not(suite, tmp_path):
    steps, noisy = SMALL_RUNS[suite]["steps"], {"agent": "zp-fkl"} if suite == "mujoco" else {}
    unbroken = train(suite, tmp_path / "unbroken", **noisy)
    train(suite, tmp_path / "broken", steps=steps - 74, eval_steps=steps - 90, eval_episodes=1, log_steps=50, **noisy)
    moved = (tmp_path / "broken").rename(tmp_path / "moved")
    assert main(["resume", str(moved), "--steps", str(steps), "--eval-steps", "0"]) == 0
    assert_same(everything(moved), everything(unbroken))
    assert {"latent/rank", "latent/spread"} <= read_metrics(moved)[-1].keys()
    other = train(suite, tmp_path / "other", seed=1, steps=steps - 74, **noisy)
    first_episodes = [(out / "episodes.csv").read_text().splitlines()[1:3] for out in (unbroken, other)]
    assert first_episodes[0] != first_episodes[1]
    assert main(["evaluate", str(other), "--episodes", "2", "--threads", "1"]) == 0
    assert len((other / "evaluations.csv").read_text().splitlines()) == 3


def test_a_time_out_on_mujoco_bootstraps_from_its_own_successor(tmp_path):
    trainer = make_trainer("mujoco", tmp_path, task="Reacher", warmup_steps=1000)
    played = trainer.player.trajectory
    episodes = [episode for _ in range(60) for episode in trainer.advance()]
    assert [(episode.length, episode.truncated) for episode in episodes] == [(50, True)]
    batch = trainer.replay.sample(np.random.default_rng(0), 1000)
    last = (batch.observations == torch.tensor(played.observations[-2])).all(1)
    assert last.any() and batch.continues.all()
    assert (batch.next_observations[last] == torch.tensor(played.observations[-1])).all()


def test_a_fall_on_mujoco_is_terminal_once(tmp_path):
    trainer = make_trainer("mujoco", tmp_path, task="InvertedPendulum", warmup_steps=1000)
    falls = [episode for _ in range(60) for episode in trainer.advance()]
    batch = trainer.replay.sample(np.random.default_rng(0), 2000)
    assert len(batch.observations[batch.continues == 0].unique(dim=0)) == len(falls) > 1


def test_a_time_out_on_minigrid_bootstraps(tmp_path):
    trainer = make_trainer("minigrid", tmp_path, task="MultiRoom-N6", warmup_steps=1000)
    assert [episode.truncated for _ in range(130) for episode in trainer.advance()] == [True]
    batch = trainer.replay.sample(np.random.default_rng(0), 500)
    assert (batch.discounts[batch.valid > 0] > 0.9).all()


class Seeds:
    """An episode lasts as long as its seed says, and scores that seed."""

    def reset(self, seed):
        self.seed, self.left = seed, 1 + seed % 7
        return np.zeros(1), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1), self.seed * (not self.left), not self.left, False, {}


def test_no_two_episodes_share_a_seed_and_evaluation_finishes_all_that_it_begins():
    players = [playing.Player(Seeds(), seed) for seed in range(3)]
    trained = [episode.score for player in players for _ in range(100) if (episode := player.step(0).episode)]
    evaluated = playing.play(Seeds, lambda: lambda observations: observations, 37, seed=0)
    assert [episode.score for episode in evaluated] == [
        playing.Player(Seeds(), 0, True, n)._env.seed for n in range(37)
    ]
    assert len({*trained, *(episode.score for episode in evaluated)}) == len(trained) + 37


def test_an_episode_that_does_not_repeat_is_dropped_rather_than_joined(tmp_path):
    trainer = make_trainer("minigrid", tmp_path, task="Unlock")
    for _ in range(5):
        trainer.advance()
    player = playing.Player(FlatTask(trainer.config), trainer.config.seed)
    player.load_state_dict({**trainer.player.state_dict(), "checksum": 0})
    assert (player.state_dict()["episode"], player.trajectory.actions) == (1, [])


def test_sweep_status_and_report_on_tasks(tmp_path, capsys):
    settings = {key: value for key, value in SMALL_RUNS["mujoco"].items() if key != "task"}
    lines = ['suite = "mujoco"', 'tasks = [{task = "hopper", distractors = 3}]', 'agents = ["td3", "op"]', "[train]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in {**settings, "eval_steps": settings["steps"]}.items()]
    (tmp_path / "sweep.toml").write_text("\n".join(lines))
    assert main(["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "runs")]) == 0
    assert main(["status", str(tmp_path / "runs")]) == 0
    assert "2 runs: 2 finished" in capsys.readouterr().out
    comparison = deepmdp.report(tmp_path / "runs", tmp_path / "report", episodes="evaluation")
    (row,) = comparison.per_game
    scores = np.loadtxt(tmp_path / "runs/op/hopper-v5+3/seed0/evaluations.csv", delimiter=",", skiprows=1)[:, 2]
    assert (comparison.baseline, row.game, row.agent_score) == ("td3", "hopper-v5+3", pytest.approx(scores.mean()))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("minigrid --task DoorKey-5x6", "did you mean 'MiniGrid-DoorKey-"),
        ("mujoco --task HalfCheetah-v2", "did you mean 'HalfCheetah-v5'"),
        ("mujoco --task Ant --agent spr", "choose from td3, zp"),
        ("mujoco --task Ant --horizon 3", "unknown flag '--horizon'"),
        ("minigrid --task Unlock --replay-capacity 10", "whole episodes"),
        ("mujoco --task Humanoid --replay-capacity 1000M", "GB of memory"),
    ],
)
def test_mistakes(flags, cause, refused, tmp_path):
    assert cause in refused(*flags.split(), "--out", tmp_path / "run")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suite", TASK_SUITES)
def test_a_missing_extra_names_its_install_command(suite, refused, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert f'pip install ".[{suite}]"' in refused(suite, "--task", SMALL_RUNS[suite]["task"], "--out", tmp_path)
