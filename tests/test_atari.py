"""Training, resuming and evaluating on real games."""

import json
import signal

import cv2
import numpy as np
import pytest
import torch
from helpers import TINY, as_flags, assert_same, read_metrics, start_python

import atari
from atari import evaluation, training, video
from atari.config import AtariConfig
from atari.emulator import Outcome
from deepmdp.cli import main
from deepmdp.errors import UsageError
from deepmdp.runs import checkpoints
from deepmdp.runs.folder import RunFolder
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Episode

SETTINGS = {
    **TINY,
    "lipschitz_weight": 0.01,
    "free_slope": 0,
}  # The penalty draws from torch's generator, so that is tested too.


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return atari.train(out=tmp_path_factory.mktemp("runs") / "unbroken", keep_replay=True, **SETTINGS)


def everything(out):
    state = checkpoints.load(RunFolder(out).checkpoint_path(TINY["steps"]))
    newest_chunks = sorted((out / "checkpoint" / "frames").glob("*.zst"))[-18:]
    learner = {name: value for name, value in state["learner"].items() if not name.startswith("meter.")}
    return [
        state["trainer"],
        learner,
        [path.read_bytes() for path in newest_chunks],
        (out / "episodes.csv").read_text(),
    ]


def test_killed_moved_and_resumed_equals_unbroken(finished, tmp_path):
    flags = as_flags({**SETTINGS, "out": tmp_path / "run", "checkpoint_steps": 110, "log_steps": 370})
    with start_python("-u", "-m", "deepmdp", "train", "--keep-replay", *flags) as process:
        next(line for line in process.stdout if line.startswith("370/480 steps (1.48k frames)"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert atari.load_agent(moved).step == 330
    # Logging and evaluating at other intervals must change nothing either.
    assert main(["resume", str(moved), "--eval-steps", "400", "--eval-episodes", "1", "--log-steps", "1k"]) == 0
    assert_same(everything(moved), everything(finished))
    assert [point["epsilon"] for point in read_metrics(moved)] == pytest.approx([1 - 0.99 * 280 / 400])


def test_the_run_folder_is_as_documented(finished):
    header, *rows = [line.split(",") for line in (finished / "episodes.csv").read_text().splitlines()]
    assert header == ["step", "frames", "score", "length", "truncated"]
    assert rows
    assert all(
        int(frames) == 4 * int(step) and (length == "140") == (cut == "1") for step, frames, _, length, cut in rows
    )
    expected = {"steps_per_second", "loss/c51", "loss/reward", "loss/transition", "latent/spread", "latent/rank"}
    assert expected <= read_metrics(finished)[-1].keys()
    record = json.loads((finished / "config.json").read_text())
    assert (record["game"], record["transition_weight"], record["format_version"]) == ("breakout", 0.03, 1)
    assert record["precision"] in ("float32", "bfloat16")
    assert record["libraries"]["torch"].startswith(torch.__version__.split("+")[0])
    assert torch.load(finished / "model.pt", weights_only=True)["encoder.first.weight"].shape == (32, 4, 8, 8)


def test_a_loaded_agent_encodes_any_batch_shape(finished):
    agent, stacks = (
        atari.load_agent(finished),
        np.random.default_rng(0).integers(256, size=(2, 3, 4, 84, 84), dtype="u1"),
    )
    assert agent.encode(stacks).shape == (2, 3, 11, 11, 64)
    torch.testing.assert_close(agent.encode(stacks[1, 2]), agent.encode(stacks)[1, 2])
    assert (agent.q_values(stacks[0]).shape, agent.act(stacks[0, 0]).shape) == ((3, 4), ())
    with pytest.raises(UsageError, match="uint8"):
        agent.encode(stacks / 255)


def test_evaluate_records_new_games_and_films_the_first(finished, tmp_path, capsys):
    assert (
        main(["evaluate", str(finished), "--episodes", "2", "--threads", "1", "--video", str(tmp_path / "a.mp4")]) == 0
    )
    header, *rows = [line.split(",") for line in (finished / "evaluations.csv").read_text().splitlines()]
    assert (header, [row[:2] for row in rows]) == (["step", "frames", "score", "length"], [["480", "1920"]] * 2)
    assert f"Mean score {np.mean([float(row[2]) for row in rows]):.1f}" in capsys.readouterr().out
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == int(rows[0][3])


def test_the_video_shows_the_game_that_was_scored():
    config = AtariConfig.resolve({"game": "ms_pacman", "eval_epsilon": 1, "max_episode_frames": 1000})
    weights = training.networks.make_network(config, 9).state_dict()
    (episode,), recording = evaluation.play(config, weights, Hardware(), 1, seed=3)
    assert sum(reward for _, reward in video.replay(config, recording)) == episode.score > 0


class Scripted:
    """Emulator 0 scores 1 in 10 steps, and the others 100 in 1,000."""

    action_count = 2

    def __init__(self, config, count, *_, **__):
        self.count, self.time, self.frames, self.histories = count, 0, np.zeros((count, 84, 84), np.uint8), [b""]
        self.lengths = np.where(np.arange(count) == 0, 10, 1000)

    def seed_of(self, index):
        return index

    def send(self, actions):
        self.time += 1

    def receive(self):
        ended = self.time % self.lengths == 0
        episodes = {
            index: Episode(self.lengths[index] / 10, self.lengths[index], False) for index in ended.nonzero()[0]
        }
        return Outcome(np.zeros(self.count), ended, ended, self.frames, episodes)


def test_parallel_evaluation_does_not_favour_short_episodes(monkeypatch):
    monkeypatch.setattr(evaluation, "Emulators", Scripted)
    monkeypatch.setattr(evaluation, "MOST_EMULATORS", 2)
    config = AtariConfig.resolve({"game": "pong", "eval_epsilon": 1})
    episodes, _ = evaluation.play(config, training.networks.make_network(config, 2).state_dict(), Hardware(), 4, seed=0)
    assert np.mean([episode.score for episode in episodes]) == 50.5


@pytest.mark.parametrize("envs", [1, 3, 8])
def test_periods_are_exact_with_any_number_of_emulators(envs, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "Emulators", Scripted)
    settings = {"warmup_steps": 120, "target_period": 501, "final_epsilon": 1, "batch_size": 1, "replay_capacity": 2000}
    config = AtariConfig.resolve({"game": "pong", "agent": "c51", "envs": envs, **settings})
    trainer = training.Trainer(config, Hardware(), tmp_path)
    calls = []
    trainer._update = lambda *batch: calls.append("update")
    trainer.learner.copy_to_target = lambda: calls.append("copy")
    trainer.archive.keep_up = lambda rows: None
    while trainer.step < 12_120:
        trainer.advance()
    assert (calls.count("update"), calls.count("copy"), calls.index("copy")) == (3000, 23, 125)


@pytest.mark.parametrize(("settings", "held"), [({}, 128), ({"envs": 1}, 1), ({"envs": 3, "hold_steps": 50}, 50)])
def test_emulators_side_by_side_keep_one_policy_for_a_while(settings, held, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "Emulators", Scripted)
    monkeypatch.setattr(Scripted, "action_count", 7)
    monkeypatch.setattr(AtariConfig, "epsilon", lambda self, step: 0)
    config = AtariConfig.resolve({"game": "pong", "agent": "c51", "replay_capacity": 2000, **settings})
    trainer, played = training.Trainer(config, Hardware(), tmp_path), []
    trainer.archive.keep_up = lambda rows: None
    trainer.emulators.send = lambda actions: played.append(set(actions))
    for time in range(131):
        trainer.learner.online.output.bias.data.zero_().view(7, 51)[time % 7, -1] = 9  # A new favourite at each step.
        trainer.advance()
    assert played == [{time // held * held % 7} for time in range(131)]


@pytest.mark.parametrize(
    ("settings", "survives"),
    [
        ({}, True),
        ({"target": "online", "transition_weight": 1, "standardise": False, "transition_model": "conv"}, False),
    ],
    ids=["default", "literal"],
)
def test_the_default_latent_survives_real_frames_and_the_literal_loss_does_not(settings, survives, tmp_path):
    small = {"steps": 400 + 300, "warmup_steps": 400, "update_period": 1, "batch_size": 4, "envs": 2, "threads": 1}
    last = read_metrics(atari.train("MsPacman", tmp_path, final_epsilon=1, **small, **settings))[-1]
    assert last["latent/live_fraction"] > 0.3 and last["latent/rank"] > 50 if survives else last["latent/norm"] < 0.1
