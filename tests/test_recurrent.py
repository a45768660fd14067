import numpy as np
import pytest
import torch
from helpers import make_trainer

from deepmdp.agents.config import LONGEST_EPISODE, RecurrentQConfig
from deepmdp.replay.sequences import SequenceReplay
from deepmdp.runs.hardware import CPU
from deepmdp.runs.playing import Trajectory
from deepmdp.suites.minigrid.config import OBSERVATION_SIZE, VIEW_SIZE, MinigridConfig
from deepmdp.suites.minigrid.env import FlatTask

SHAPE = {"window": 4, "burn_in": 6, "n_step": 3, "discount": 0.9}


def fill(replay, count, memory_size):
    """Random episodes whose observations start with the episode's number and the step."""
    rng, episodes = np.random.default_rng(0), []
    for number in range(count):
        length = int(rng.integers(1, 18))
        observations = rng.integers(3, size=(length + 1, OBSERVATION_SIZE), dtype="u1")
        observations[:, 0], observations[:, 1] = number, range(length + 1)
        played = Trajectory(list(observations), rng.integers(7, size=length).tolist(), rng.random(length).tolist())
        memories = rng.normal(size=(length + 1, memory_size)).astype("f4") * (np.arange(length + 1) > 0)[:, None]
        episodes.append((played, memories, bool(number % 2)))
        replay.add(*episodes[-1])
    return episodes


def windows_of(batch):
    return batch.observations[SHAPE["burn_in"], :, :2].tolist()


def test_every_window_of_the_episodes_still_stored_is_sampled_alike(tmp_path):
    replay = SequenceReplay(RecurrentQConfig(**SHAPE), 200, (OBSERVATION_SIZE, 2), CPU, tmp_path)
    lengths = [len(played.actions) for played, *_ in fill(replay, 60, 2)]
    stored = [number for number in range(60) if sum(length + 1 for length in lengths[number:]) <= 200]
    found, counts = np.unique(windows_of(replay.sample(np.random.default_rng(0), 8000)), axis=0, return_counts=True)
    assert found.tolist() == [[number, start] for number in stored for start in range(0, lengths[number], 4)]
    assert counts.max() < 1.7 * counts.min()
    replay.close()


@pytest.mark.parametrize("agent", ["zp", "op", "zp-phased"])
def test_windows_burn_in_and_losses_match_a_slow_reference(agent, tmp_path):
    trainer = make_trainer("minigrid", tmp_path, agent=agent, **SHAPE)
    learner, online, slow = trainer.learner, trainer.learner.online, trainer.learner.slow.network
    for weight in slow.parameters():
        weight += 0.1 * torch.randn_like(weight)
    episodes = fill(trainer.replay, 8, online.memory_size)
    batch = trainer.replay.sample(np.random.default_rng(0), 30)

    def latents(networks, observations, memory, first):
        output, cell = torch.tensor(memory).chunk(2)
        lstm, found = networks.encoder.lstm, {}
        for time in range(first, len(observations)):
            features = networks.encoder.layers(torch.tensor(observations[time]).float())
            gates = lstm.weight_ih_l0[:, :-1] @ features + lstm.weight_ih_l0[:, -1] + lstm.weight_hh_l0 @ output
            admit, keep, news, show = gates.chunk(4)
            cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
            found[time] = output = show.sigmoid() * cell.tanh()
        return found

    expected = {name: [] for name in learner.meter.names}
    for number, start in windows_of(batch):
        (observations, actions, rewards), memories, terminal = episodes[number]
        first = max(start - 6, 0)
        ours, theirs = (latents(networks, observations, memories[first], first) for networks in (online, slow))
        for time in range(start, min(start + 4, len(actions))):
            end, inputs = min(time + 3, len(actions)), (ours[time][None], torch.tensor([actions[time]]))
            target = sum(0.9**k * reward for k, reward in enumerate(rewards[time:end]))
            if not (terminal and end == len(actions)):
                read = ours if agent == "zp-phased" else theirs
                target += 0.9 ** (end - time) * slow.values(read[end])[online.values(ours[end]).argmax()]
            expected["q"].append((online.values(ours[time])[actions[time]] - target) ** 2)
            view = torch.tensor(observations[time + 1][:VIEW_SIZE])
            goals = {"transition": theirs[time + 1], "observation": view, "reward": rewards[time]}
            for name, model in learner.objective.models.items():
                expected[name].append((model(*inputs)[0] - goals[name]).square().mean())
    found = {name: values.mean() for name, values in learner.losses(batch).items()}
    torch.testing.assert_close(found, {name: torch.stack(values).mean() for name, values in expected.items()})
    (to_encoder,) = torch.autograd.grad(found["q"], online.encoder.lstm.weight_hh_l0, allow_unused=True)
    assert (to_encoder is None) == (agent == "zp-phased")


def test_acting_step_by_step_builds_the_memory_that_learning_unrolls(tmp_path):
    trainer = make_trainer("minigrid", tmp_path, task="Unlock")
    for _ in range(6):
        trainer.advance()
    seen = torch.tensor(np.array(trainer.player.trajectory.observations[:-1]))[:, None]
    _, memories = trainer.learner.online.encoder(seen, torch.ones(6, 1), torch.zeros(1, 32))
    torch.testing.assert_close(torch.tensor(trainer.memories[-1]), memories[0])


def test_every_listed_task_exists_and_fits_the_replay():
    for task in MinigridConfig.tasks:
        env = FlatTask(MinigridConfig.resolve({"task": task}))
        assert not env.reset(seed=0)[0][VIEW_SIZE:].any()
        assert env.step(2)[0][VIEW_SIZE:].tolist() == [0, 0, 1, 0, 0, 0, 0]
        assert env.unwrapped.max_steps < LONGEST_EPISODE
