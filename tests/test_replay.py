import numpy as np
import pytest
import torch

from deepmdp.replay.archive import RingArchive
from deepmdp.replay.frames import FrameReplay
from deepmdp.runs.checkpoints import DamagedCheckpoint
from deepmdp.runs.hardware import CPU


def frames(*values):
    return np.array(values, np.uint8).reshape(-1, 1, 1)


def play(replay, next_frames, end=None):
    for index, frame in enumerate(next_frames):
        last = end is not None and index == len(next_frames) - 1
        replay.add(
            np.array([0]), np.array([1]), np.array([last and end == "terminal"]), np.array([last]), frames(frame)
        )


def transitions(replay):
    batch = replay.sample(np.random.default_rng(0), 1000)
    states, successors = batch.states.flatten(2).tolist()
    return {(tuple(a), tuple(b), c) for a, b, c in zip(states, successors, batch.continues[0].tolist(), strict=True)}


def test_a_time_out_is_never_sampled_and_the_next_episode_starts_blank():
    replay = FrameReplay(frames(1), 100, CPU)
    play(replay, [2, 3, 4, 5, 11], end="cut")
    assert replay.current_states().flatten().tolist() == [0, 0, 0, 11]
    play(replay, [12])
    assert transitions(replay) == {
        ((0, 0, 0, 1), (0, 0, 1, 2), 1),
        ((0, 0, 1, 2), (0, 1, 2, 3), 1),
        ((0, 1, 2, 3), (1, 2, 3, 4), 1),
        ((1, 2, 3, 4), (2, 3, 4, 5), 1),
        ((0, 0, 0, 11), (0, 0, 11, 12), 1),
    }


def test_an_eight_step_episode_gives_eight_transitions_and_one_terminal():
    replay = FrameReplay(frames(1), 100, CPU)
    play(replay, [2, 3, 4, 5, 6, 7, 8, 11], end="terminal")
    found = transitions(replay)
    assert len(found) == 8
    assert [step for step in found if not step[2]] == [((5, 6, 7, 8), (0, 0, 0, 0), 0)]


@pytest.mark.parametrize(("envs", "horizon"), [(1, 1), (3, 1), (2, 3)])
def test_matches_a_list_of_whole_stacks_across_wrap_around(envs, horizon):
    rng, kept = np.random.default_rng(envs), 12
    replay = FrameReplay(frames(*range(1, envs + 1)), kept * envs, CPU)
    stacks, history = [(0, 0, 0, env + 1) for env in range(envs)], []
    for time in range(1, 70):
        new, actions, rewards = (
            time * envs + 1 + np.arange(envs),
            rng.integers(18, size=envs),
            rng.integers(-1, 2, envs),
        )
        terminals, ended = rng.random((2, envs)) < 0.12
        replay.add(actions, rewards, terminals, ended, frames(*new))
        after = [((0, 0, 0) if ended[env] else stacks[env][1:]) + (new[env],) for env in range(envs)]
        history.append(list(zip(stacks, actions, rewards, terminals, ended, after, strict=True)))
        stacks = after
        assert list(map(tuple, replay.current_states().flatten(1).tolist())) == stacks
        if time < 5:
            continue
        expected = set()
        for first in range(max(0, time - kept), time - horizon + 1):
            for env in range(envs):
                state, _, _, terminal, cut, _ = history[first][env]
                row, alive = [state], True
                for step in history[first : first + horizon]:
                    alive = alive and not any(step[env][3:5])
                    row.append((*step[env][1:3], alive, step[env][5] if alive else (0, 0, 0, 0)))
                if terminal or not cut:
                    expected.add(tuple(row))
        batch = replay.sample(rng, 600, horizon)
        states = [list(map(tuple, rows)) for rows in batch.states.flatten(2).tolist()]
        steps = [zip(*(part[k].tolist() for part in batch[1:]), states[k + 1], strict=True) for k in range(horizon)]
        assert set(zip(states[0], *steps, strict=True)) == expected


def test_a_million_frames_take_under_7_2_gigabytes():
    replay = FrameReplay(np.zeros((8, 84, 84), np.uint8), 1_000_000, CPU)  # Untouched pages cost nothing.
    assert 7.056e9 < replay.frames.untyped_storage().nbytes() + replay._steps.nbytes < 7.2e9


def filled_archive(folder, rows, period=64):
    ring = torch.zeros(period, 2, 3, dtype=torch.uint8)
    archive = RingArchive(ring, period, folder)
    for row in range(rows):
        ring[row % period] = torch.randint(256, (2, 3))
        archive.keep_up(row + 1)
    return ring, archive, archive.state_dict(rows)


@pytest.mark.parametrize("rows", [1, 4, 63, 64, 65, 203])
def test_the_archive_restores_the_ring_and_keeps_only_what_it_needs(tmp_path, rows):
    ring, archive, state = filled_archive(tmp_path, rows)
    archive.prune(rows)
    restored = torch.zeros_like(ring)
    RingArchive(restored, 64, tmp_path).load_state_dict(state)
    assert torch.equal(restored, ring)
    assert len(list(tmp_path.iterdir())) <= 17


def test_the_archive_writes_each_chunk_once(tmp_path):
    _, archive, _ = filled_archive(tmp_path, 30)
    before = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    archive.state_dict(40)
    assert {path: path.stat().st_ino for path in before} == before
    assert (len(before), len(list(tmp_path.iterdir()))) == (7, 10)


@pytest.mark.parametrize(
    "harm",
    [lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:], lambda data: data[:-2], lambda data: b""],
    ids=["flipped", "cut", "empty"],
)
def test_a_damaged_chunk_is_noticed(tmp_path, harm):
    ring, _, state = filled_archive(tmp_path, 30)
    chunk = tmp_path / "00000003.zst"
    chunk.write_bytes(harm(chunk.read_bytes()))
    with pytest.raises(DamagedCheckpoint, match="00000003"):
        RingArchive(ring, 64, tmp_path).load_state_dict(state)
