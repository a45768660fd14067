"""Each agent's settings, and the schedules that follow from them."""

import dataclasses
import math

from deepmdp.errors import UsageError
from deepmdp.settings import Settings, setting

LONGEST_EPISODE = 5_000  # That the recurrent agent can store.


@dataclasses.dataclass(frozen=True, kw_only=True)
class C51Config(Settings):
    """C51"""

    atoms: int = setting(51, "atoms of the return distribution", low=2, high=1_000)
    v_min: float = setting(-10.0, "the lowest atom")
    v_max: float = setting(10.0, "the highest atom")
    discount: float = setting(0.99, "discount per step", low=0, high=1)
    learning_rate: float = setting(2.5e-4, "Adam's step size", low=1e-12)
    adam_epsilon: float = setting(3.125e-4, "Adam's epsilon", low=1e-16)
    batch_size: int = setting(32, "transitions per update", low=1, high=8_192)
    update_period: int = setting(4, "steps per update", low=1)
    target_period: int = setting(8_000, "steps between copies to the target network", low=1)
    warmup_steps: int = setting(20_000, "steps of random play before the first update", low=1)
    epsilon_decay_steps: int = setting(250_000, "steps after the warm-up over which exploration falls", low=1)
    final_epsilon: float = setting(0.01, "exploration after the decay", low=0, high=1)
    eval_epsilon: float = setting(0.001, "exploration in evaluation", low=0, high=1, affects_learning=False)

    def check(self) -> None:
        super().check()
        if self.v_min >= self.v_max:
            raise UsageError(f"--v-min ({self.v_min:g}) must be below --v-max ({self.v_max:g})")

    def epsilon(self, step: int) -> float:
        decayed = min(max((step - self.warmup_steps) / self.epsilon_decay_steps, 0.0), 1.0)
        return 1 - decayed * (1 - self.final_epsilon)

    def updates_at(self, step: int) -> bool:
        """Whether an update goes with the step-th step, counting from 1."""
        return step > self.warmup_steps and (step - self.warmup_steps) % self.update_period == 0

    def copies_target_at(self, step: int) -> bool:
        return step > self.warmup_steps and (step - self.warmup_steps) % self.target_period == 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD3Config(Settings):
    """TD3"""

    latent_size: int = setting(50, "size of the latent", low=1, high=4_096)
    hidden: int = setting(512, "width of the encoder, the critics and the actor", low=1, high=8_192)
    model_hidden: int = setting(1_024, "width of the auxiliary models", low=1, high=8_192)
    discount: float = setting(0.99, "discount per step", low=0, high=1)
    learning_rate: float = setting(1e-4, "Adam's step size", low=1e-12)
    batch_size: int = setting(512, "transitions in each of an update's two batches", low=1, high=65_536)
    warmup_steps: int = setting(5_000, "steps of random play before the first update", low=1)
    noise_decay_steps: int = setting(100_000, "steps after the warm-up over which noise falls from 1 to 0.1", low=1)

    def noise(self, step: int) -> float:
        return 1 - 0.9 * min(max((step - self.warmup_steps) / self.noise_decay_steps, 0.0), 1.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecurrentQConfig(Settings):
    """Recurrent Q-learning"""

    hidden: int = setting(128, "width of the layers and of the latent", low=2, high=4_096)
    discount: float = setting(0.99, "discount per step", low=0, high=1)
    learning_rate: float = setting(1e-3, "Adam's step size", low=1e-12)
    batch_size: int = setting(256, "windows per update", low=1, high=8_192)
    window: int = setting(10, "training steps in a window", low=1, high=1_000)
    burn_in: int = setting(50, "earlier steps that refresh the stored memory, without gradient", low=0, high=1_000)
    n_step: int = setting(5, "rewards in a TD target", low=1, high=100)
    update_period: int = setting(10, "steps per update", low=1)
    warmup_steps: int = setting(2_500, "steps before the first update", low=1)
    epsilon_decay_steps: int = setting(400_000, "steps in which exploration above 0.05 falls by a factor e", low=1)

    def epsilon(self, step: int) -> float:
        return 0.05 + 0.95 * math.exp(-step / self.epsilon_decay_steps)
