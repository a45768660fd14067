"""The settings of a MuJoCo run."""

import dataclasses
from typing import Any

from deepmdp.agents.config import TD3Config
from deepmdp.runs.config import Needs
from deepmdp.runs.task_config import TaskConfig
from deepmdp.settings import setting

# The sizes of an observation and an action.
TASKS = {
    "HalfCheetah-v5": (17, 6),
    "Hopper-v5": (11, 3),
    "Walker2d-v5": (17, 6),
    "Ant-v5": (105, 8),
    "Humanoid-v5": (348, 17),
    "Swimmer-v5": (8, 2),
    "Reacher-v5": (10, 2),
    "Pusher-v5": (23, 7),
    "HumanoidStandup-v5": (348, 17),
    "InvertedPendulum-v5": (4, 1),
    "InvertedDoublePendulum-v5": (9, 1),
}
# The paper sums over the latent's 50 entries, with weights 10 and 1. Our losses are means.
AGENTS: dict[str, dict[str, Any]] = {
    "td3": {},
    "zp": {"transition_weight": 500.0, "transition_loss": "squared-l2", "target": "ema"},
    "zp-fkl": {"transition_weight": 50.0, "transition_loss": "forward-kl", "target": "ema", "min_std": 0.1},
    "zp-rkl": {"transition_weight": 50.0, "transition_loss": "reverse-kl", "target": "ema", "min_std": 0.1},
    "op": {"observation_weight": 170.0},
}
SIZES: dict[str, dict[str, Any]] = {
    "cpu": {"hidden": 256, "model_hidden": 256, "batch_size": 128, "learning_rate": 3e-4, "noise_decay_steps": 30_000},
    "paper": {},
}
STARTING = {"agent": "zp", "steps": 500_000, "eval_steps": 5_000, "log_steps": 5_000}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MujocoConfig(TaskConfig, TD3Config):
    """MuJoCo"""

    suite = "mujoco"
    tasks, presets, sizes, starting = TASKS, AGENTS, SIZES, STARTING
    packages = ("mujoco", "imageio", "packaging")
    environment_settings = ("task", "distractors")

    distractors: int = setting(0, "standard normal entries added to each observation", low=0, high=10_000)

    @property
    def environment(self) -> str:
        return super().environment + (f"+{self.distractors}" if self.distractors else "")

    @property
    def shapes(self) -> tuple[int, int]:
        observation_size, action_size = TASKS[self.task]
        return observation_size + self.distractors, action_size

    def needs(self) -> Needs:
        replay = 4 * (2 * self.shapes[0] + self.shapes[1] + 2) * self.replay_capacity
        weights = 4 * (8 * self.hidden**2 + 2 * self.model_hidden**2)
        training = 2 * replay + 12 * weights
        return Needs(replay, training, weights + (training if self.keep_replay else 0))
