"""The settings of an Atari run. The defaults are Dopamine's c51.gin."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from deepmdp.agents.config import C51Config
from deepmdp.errors import UsageError
from deepmdp.games import GAME_SETS, canonical_game
from deepmdp.objectives.presets import AGENTS
from deepmdp.runs.config import HardwareConfig, Needs, RunConfig
from deepmdp.settings import REQUIRED, parse_count, preset, setting

FRAME_SIDE = 84
FRAME_SKIP = 4
HOLD_STEPS = 128  # Makes a greedy action last about as long as it does on Dopamine's single emulator.
_CHECKPOINT_BYTES = 100_000_000
_RESULT_BYTES = 25_000_000
_LEAST_USUAL_COMPRESSION = 20

PROTOCOLS: dict[str, dict[str, Any]] = {
    "dopamine": {},
    "original": {
        "warmup_steps": 50_000,
        "target_period": 10_000,
        "epsilon_decay_steps": 1_000_000,
        "sticky_actions": 0.0,
        "life_loss_terminal": True,
    },
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariConfig(RunConfig, C51Config):
    """Atari"""

    suite = "atari"
    environment_settings = ("game",)
    environment_sets = GAME_SETS
    frames_per_step = FRAME_SKIP
    presets = AGENTS | {"deepmdp": AGENTS["deepmdp"] | {"transition_model": "conv-identity"}}

    game: str = setting(REQUIRED, "such as Pong, ms_pacman or ALE/MsPacman-v5")
    protocol: str = setting("dopamine", "preset for the emulator and the schedule: dopamine or original")
    envs: int = setting(8, "emulators that play side by side", low=1, high=256)
    hold_steps: int = setting(1, "steps that each emulator plays with one copy of the network; 1 with --envs 1", low=1)
    replay_capacity: int = setting(1_000_000, "steps that the replay holds, at 7 kB each", low=1, high=10**9)
    sticky_actions: float = setting(0.25, "chance that a frame repeats the previous action", low=0, high=1)
    life_loss_terminal: bool = setting(False, "let the learner treat a lost life as the end of an episode")
    max_episode_frames: int = setting(108_000, "frames after which an episode is cut", low=40, high=10**9)
    transition_model: Literal["conv", "conv-identity", "dense1", "dense2"] = setting(
        "conv",
        "a 2×2 convolution on the 11×11×64 latent, the same starting from no change, "
        "or one or two dense layers on the 512-unit layer",
    )

    @classmethod
    def starting_values(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        protocol = preset("protocol", given.get("protocol", cls.protocol), PROTOCOLS)
        hold = {"hold_steps": HOLD_STEPS} if parse_count(given.get("envs", cls.envs), "envs") > 1 else {}
        return super().starting_values(given) | protocol | hold

    def check(self) -> None:
        super().check()
        object.__setattr__(self, "game", canonical_game(self.game))
        if self.batch_size < 2 and self.compares_samples:
            raise UsageError("these losses compare the samples of a batch, so --batch-size must be at least 2")
        least = self.envs * (self.horizon + 2)
        for name, value in (("--warmup-steps", self.warmup_steps), ("--replay-capacity", self.replay_capacity)):
            if value < least:
                raise UsageError(f"{name} must be at least {least} with --envs {self.envs}, to have steps to sample")

    @property
    def dense_latent(self) -> bool:
        return self.transition_model.startswith("dense")

    @property
    def replay_bytes(self) -> int:
        return min(self.replay_capacity, self.steps) * FRAME_SIDE**2

    def needs(self) -> Needs:
        # Two checkpoints are kept and a third is being written; their frames reach back one checkpoint interval.
        frames = min(self.replay_capacity + 2 * self.checkpoint_steps, self.steps) * FRAME_SIDE**2
        training = 3 * _CHECKPOINT_BYTES + frames // _LEAST_USUAL_COMPRESSION
        return Needs(self.replay_bytes, training, _RESULT_BYTES + (training if self.keep_replay else 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BenchConfig(HardwareConfig):
    """Benchmark"""

    game: str = setting("pong", "the game")
    agent: str = setting("deepmdp", "the agent preset")
    envs: int = setting(AtariConfig.envs, "emulators that play side by side", low=1, high=256)
    runs: int = setting(1, "runs at once, as in a sweep; they share the cores", low=1, high=64)
    seconds: float = setting(15.0, "how long to measure", low=0.1, high=3_600)
