"""Gymnasium environments, for training that can be resumed exactly and for evaluation."""

import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from deepmdp.runs import seeding
from deepmdp.runs.logs import Episode

if TYPE_CHECKING:
    from gymnasium import Env

MOST_AT_ONCE = 16
# From one observation of each environment to one action for each. It may remember the earlier ones.
type Policy = Callable[[NDArray[Any]], NDArray[Any]]


class Trajectory(NamedTuple):
    observations: list[NDArray[Any]]  # One more than there are actions.
    actions: list[Any]
    rewards: list[float]


class Outcome(NamedTuple):
    trajectory: Trajectory  # The episode up to and including this step.
    terminal: bool  # Nothing follows. A time-out is not terminal.
    episode: Episode | None  # If it ended, either way.


class Player:
    """One environment. Each episode has its own seed, so its number and the actions since are the whole state."""

    def __init__(self, env: Env[Any, Any], seed: int, evaluation: bool = False, episode: int = 0) -> None:
        self._env, self._seed, self._evaluation = env, seed, evaluation
        self._begin(episode)

    @property
    def observation(self) -> NDArray[Any]:
        return self.trajectory.observations[-1]

    def step(self, action: Any) -> Outcome:
        """After an episode's last step the next one begins at once."""
        observation, reward, terminal, cut, _ = self._env.step(action)
        played = self.trajectory
        played.observations.append(observation)
        played.actions.append(action)
        played.rewards.append(float(reward))
        if not (terminal or cut):
            return Outcome(played, False, None)
        self._begin(self._episode + 1)
        return Outcome(played, bool(terminal), Episode(sum(played.rewards), len(played.actions), not terminal))

    def state_dict(self) -> dict[str, Any]:
        actions = torch.tensor(np.array(self.trajectory.actions))
        return {"episode": self._episode, "actions": actions, "checksum": zlib.crc32(self.observation.tobytes())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._begin(state["episode"])
        ended = any(self.step(action).episode for action in state["actions"].numpy())
        if ended or zlib.crc32(self.observation.tobytes()) != state["checksum"]:
            # Physics on another processor can round differently. That must cost one episode, not the run.
            self._begin(state["episode"] + 1)

    def _begin(self, episode: int) -> None:
        self._episode = episode
        # Even in training and odd in evaluation, so that the two never share an episode.
        seed = 2 * seeding.derive(self._seed, "episode", episode) + self._evaluation
        self.trajectory = Trajectory([self._env.reset(seed=seed)[0]], [], [])


def play(
    make_env: Callable[[], Env[Any, Any]], make_policy: Callable[[], Policy], episodes: int, seed: int
) -> list[Episode]:
    """Every episode that is begun is finished and counted, so short ones are not favoured."""
    envs = [make_env() for _ in range(min(episodes, MOST_AT_ONCE))]
    played: dict[int, Episode] = {}
    for first in range(0, episodes, len(envs)):
        players = {number: Player(env, seed, True, number) for number, env in zip(range(first, episodes), envs)}  # noqa: B905
        policy = make_policy()
        while players.keys() - played.keys():
            actions = policy(np.stack([player.observation for player in players.values()]))
            for (number, player), action in zip(players.items(), actions, strict=True):
                if number not in played and (episode := player.step(action).episode):
                    played[number] = episode
    return [played[number] for number in range(episodes)]
