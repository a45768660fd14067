"""ale-py's vector environment at Dopamine's protocol, with a state that can be saved."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from numpy.typing import NDArray

from atari.config import FRAME_SIDE, FRAME_SKIP, AtariConfig
from deepmdp.errors import DeepMDPError
from deepmdp.runs import seeding
from deepmdp.runs.logs import Episode

# A reseed reloads the ROM, which takes as long as 300 steps; a resume replays every step since the last one.
RESEED_STEPS = 16_384


class Outcome(NamedTuple):
    """One step of every emulator."""

    rewards: NDArray[np.int32]  # Clipped to [−1, 1].
    terminals: NDArray[np.bool_]  # Nothing follows, as far as the learner is concerned.
    ended: NDArray[np.bool_]  # The game is over or was cut, and `frames` starts the next one.
    frames: NDArray[np.uint8]
    episodes: dict[int, Episode]  # By emulator, with unclipped scores.


def make_vector_env(config: AtariConfig, count: int, threads: int, **picture: Any) -> AtariVectorEnv:
    return AtariVectorEnv(
        config.game,
        count,
        num_threads=min(threads, count),
        max_num_frames_per_episode=config.max_episode_frames,
        repeat_action_probability=config.sticky_actions,
        autoreset_mode="SameStep",
        frameskip=FRAME_SKIP,
        stack_num=1,
        noop_max=0,
        use_fire_reset=False,
        reward_clipping=False,
        **{"img_height": FRAME_SIDE, "img_width": FRAME_SIDE, **picture},
    )


def emulator_seed(run_seed: int, evaluation: bool, *indices: int) -> int:
    """Even in training and odd in evaluation, so that the two never share a stream."""
    return 2 * seeding.derive(run_seed, "emulator", *indices) + evaluation


class Emulators:
    """Several copies of one game.

    ALE cannot save a vector environment, and its single-emulator snapshots omit the sticky action. So the state is
    each emulator's seed and the actions since, and loading it plays them again.
    """

    def __init__(self, config: AtariConfig, count: int, threads: int, seed: int, evaluation: bool = False) -> None:
        self.count = count
        self._life_loss_terminal = config.life_loss_terminal
        self._run_seed, self._evaluation = seed, evaluation
        self._env = make_vector_env(config, count, threads)
        self.action_count = len(self._env.ale.get_action_set())
        self._reseeds = np.zeros(count, np.int64)
        self._scores = np.zeros(count, np.int64)
        self._lengths = np.zeros(count, np.int64)
        self.histories = [bytearray() for _ in range(count)]
        self._sent = False
        self._reset(np.ones(count, bool))

    def seed_of(self, index: int) -> int:
        """The seed from which `histories[index]` leads to that emulator's present state."""
        return emulator_seed(self._run_seed, self._evaluation, index, int(self._reseeds[index]))

    def send(self, actions: NDArray[np.int64]) -> None:
        """Start a step on the emulators' own threads."""
        taken = actions.tolist()
        # ALE would hang on these rather than raise.
        if self._sent or min(taken) < 0 or max(taken) >= self.action_count:
            raise ValueError(f"send one action below {self.action_count} for each emulator, then receive")
        self._env.send(actions)
        self._sent = True
        for history, action in zip(self.histories, taken, strict=True):
            history.append(action)

    def receive(self) -> Outcome:
        if not self._sent:
            raise ValueError("send actions before receiving")
        self._sent = False
        lives_before = self._lives
        stacks, rewards, game_over, cut, info = self._env.recv()
        self._observe(stacks, info)
        self._scores += rewards
        self._lengths += 1
        ended = game_over | cut
        terminals = game_over | (~ended & (self._lives < lives_before)) if self._life_loss_terminal else game_over
        episodes = {int(index): self._end_episode(index, not game_over[index]) for index in np.flatnonzero(ended)}
        return Outcome(np.sign(rewards), terminals, ended, self.frames, episodes)

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": torch.tensor(np.array([self._reseeds, self._scores, self._lengths])),
            "histories": [torch.tensor(np.frombuffer(history, np.uint8)) for history in self.histories],
            "checksum": zlib.crc32(self.frames.tobytes()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._reseeds, self._scores, self._lengths = state["counters"].numpy().copy()
        self.histories = [bytearray(history.numpy().tobytes()) for history in state["histories"]]
        # The emulators can only step together, so each is reset at the moment that makes all the histories end at once.
        lengths = np.array([len(history) for history in self.histories])
        starts = lengths.max() - lengths
        actions = np.zeros((lengths.max(), self.count), np.int64)
        for index, history in enumerate(self.histories):
            actions[starts[index] :, index] = history
        for time in range(len(actions) + 1):
            if (starts == time).any():
                self._reset(starts == time)
            if time < len(actions):
                stacks, *_, info = self._env.step(actions[time])
                self._observe(stacks, info)
        if zlib.crc32(self.frames.tobytes()) != state["checksum"]:
            raise DeepMDPError("the emulators do not repeat this run's play; install the ale-py that config.json names")

    def _end_episode(self, index: np.intp, truncated: bool) -> Episode:
        episode = Episode(float(self._scores[index]), int(self._lengths[index]), truncated)
        self._scores[index] = self._lengths[index] = 0
        if len(self.histories[index]) >= RESEED_STEPS and not self._evaluation:
            self._reseeds[index] += 1
            self.histories[index].clear()
            self._reset(np.arange(self.count) == index)
        return episode

    def _reset(self, mask: NDArray[np.bool_]) -> None:
        seeds = np.array([self.seed_of(int(index)) for index in np.flatnonzero(mask)])
        self._observe(*self._env.reset(seed=seeds, options={"reset_mask": mask}))

    def _observe(self, stacks: Any, info: dict[str, Any]) -> None:
        self.frames: NDArray[np.uint8] = stacks[:, 0]
        self._lives: NDArray[np.int32] = info["lives"]
