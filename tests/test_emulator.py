import ale_py
import cv2
import numpy as np
import pytest
from ale_py import roms

from atari import emulator
from atari.config import AtariConfig
from atari.emulator import Emulators, emulator_seed
from deepmdp import games
from deepmdp.errors import DeepMDPError


def make(game, count=1, **settings):
    return Emulators(AtariConfig.resolve({"game": game, **settings}), count, threads=1, seed=0)


def step(emulators, *actions):
    emulators.send(np.array(actions))
    return emulators.receive()


@pytest.mark.parametrize("game", ["ms_pacman", "air_raid"])
def test_frames_equal_a_reference_on_the_bare_emulator(game):
    ours, bare = make(game), ale_py.ALEInterface()
    bare.setInt("random_seed", ours.seed_of(0))
    bare.setFloat("repeat_action_probability", 0.25)
    bare.loadROM(roms.get_rom_path(game))
    bare.reset_game()
    start = bare.getEpisodeFrameNumber()
    for action in np.random.default_rng(0).integers(ours.action_count, size=100):
        screens = []
        for _ in range(4):
            bare.act(bare.getMinimalActionSet()[action])
            screens.append(bare.getScreenGrayscale())
        expected = cv2.resize(np.maximum(*screens[2:]), (84, 84), interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(step(ours, action).frames[0], expected)
    assert ours._env.step(np.array([0]))[4]["episode_frame_number"] == start + 404


def test_the_cap_counts_frames_and_cuts_without_a_terminal_or_a_dummy_step():
    emulators = make("pong", max_episode_frames=400)
    outcomes = [step(emulators, 0) for _ in range(200)]
    assert [time for time, outcome in enumerate(outcomes, 1) if outcome.ended[0]] == [100, 200]
    assert not any(outcome.terminals[0] for outcome in outcomes)
    assert [outcomes[time].episodes[0][1:] for time in (99, 199)] == [(100, True), (100, True)]


@pytest.mark.parametrize(("protocol", "terminals"), [("dopamine", 1), ("original", 5)])
def test_losing_a_life_does_not_restart_the_game(protocol, terminals):
    emulators, lives, outcomes = make("breakout", protocol=protocol), set(), []
    while not (outcomes and outcomes[-1].ended[0]):
        lives.add(int(emulators._lives[0]))
        outcomes.append(step(emulators, 1))
    assert lives == {5, 4, 3, 2, 1}
    assert sum(outcome.terminals[0] for outcome in outcomes) == terminals
    assert [outcome.episodes[0][1:] for outcome in outcomes if outcome.episodes] == [(len(outcomes), False)]


def test_scores_are_raw_and_stop_at_a_cut_while_the_learner_sees_clipped_rewards(monkeypatch):
    emulators = make("pong")
    script = iter([(25, False, False), (0, False, False), (100, False, True), (5, True, False)])
    receive = emulators._env.recv

    def scripted():
        stacks, *_, info = receive()
        return stacks, *(np.array([value]) for value in next(script)), info

    monkeypatch.setattr(emulators._env, "recv", scripted)
    outcomes = [step(emulators, 0) for _ in range(4)]
    assert [outcome.rewards[0] for outcome in outcomes] == [1, 0, 1, 1]
    assert [outcome.episodes[0] for outcome in outcomes if outcome.episodes] == [(125, 3, True), (5, 1, False)]


def test_a_restored_state_plays_on_identically_across_reseeds(monkeypatch):
    monkeypatch.setattr(emulator, "RESEED_STEPS", 200)
    rng, original, restored = np.random.default_rng(1), make("qbert", 2), make("qbert", 2)
    while original._reseeds.min() < 1:
        step(original, *rng.integers(6, size=2))
    for actions in rng.integers(6, size=(50, 2)):
        step(original, *actions)
    assert len(original.histories[0]) != len(original.histories[1])
    restored.load_state_dict(original.state_dict())
    episodes = 0
    for actions in rng.integers(6, size=(350, 2)):
        expected = step(original, *actions)
        np.testing.assert_equal(step(restored, *actions), expected)
        episodes += len(expected.episodes)
    assert episodes
    with pytest.raises(DeepMDPError, match="do not repeat"):
        restored.load_state_dict({**original.state_dict(), "checksum": 0})


def test_calls_that_would_hang_the_emulator_raise():
    emulators = make("pong")
    with pytest.raises(ValueError, match="below 6"):
        emulators.send(np.array([6]))
    with pytest.raises(ValueError, match="before receiving"):
        emulators.receive()


def test_neighbouring_seeds_and_evaluation_share_no_stream():
    seeds = {emulator_seed(run, mode, env, 0) for run in range(3) for env in range(8) for mode in (False, True)}
    assert len(seeds) == 48
    assert max(seeds) < 2**31


def test_every_game_has_a_rom():
    assert {name: len(members) for name, members in games.GAME_SETS.items()} == {
        "dopamine60": 60,
        "atari57": 57,
        "atari5": 5,
    }
    assert set(games.GAMES) <= set(roms.get_all_rom_ids())
