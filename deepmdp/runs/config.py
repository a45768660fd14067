"""The settings that every training run has."""

import dataclasses
import re
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

from deepmdp.errors import UsageError
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.settings import Settings, setting


class Needs(NamedTuple):
    """A run's estimated bytes."""

    replay: int
    disk_while_training: int
    disk_when_finished: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class HardwareConfig(Settings):
    """Hardware"""

    device: str = setting("auto", "auto, cpu, cuda or cuda:N", affects_learning=False)
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "auto is bfloat16 on a CPU that has it, and float32 elsewhere", affects_learning=False
    )
    threads: int = setting(
        0, "CPU threads; 0 for the available cores, up to 8", low=0, high=512, affects_learning=False
    )

    def check(self) -> None:
        super().check()
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", self.device):
            raise UsageError(f"--device must be auto, cpu, cuda or cuda:N, not {self.device!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationConfig(HardwareConfig):
    """Evaluation"""

    episodes: int = setting(10, "whole games to play", low=1, high=100_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(HardwareConfig, ObjectiveConfig):
    """Run"""

    suite: ClassVar[str]
    environment_settings: ClassVar[tuple[str, ...]]  # They say what is played, not who plays. The first names it.
    environment_sets: ClassVar[Mapping[str, list[str]]] = {}
    frames_per_step: ClassVar[int] = 1

    steps: int = setting(50_000_000, "agent decisions to train for", low=1, high=10**12, affects_learning=False)
    seed: int = setting(0, "seed of every random choice", low=0)
    name: str = setting("", "the agent's name in reports, if not that of its preset", affects_learning=False)
    log_steps: int = setting(10_000, "steps between log points", low=1, affects_learning=False)
    checkpoint_steps: int = setting(500_000, "most steps between checkpoints", low=1, affects_learning=False)
    checkpoint_minutes: float = setting(10.0, "most minutes between checkpoints", low=0, affects_learning=False)
    keep_replay: bool = setting(False, "keep the checkpoint at the end, to extend the run", affects_learning=False)
    eval_steps: int = setting(0, "steps between evaluations; 0 for none", low=0, affects_learning=False)
    eval_episodes: int = setting(10, "episodes per evaluation", low=1, high=100_000, affects_learning=False)

    @property
    def environment(self) -> str:
        """What reports compare agents on."""
        return str(getattr(self, self.environment_settings[0])).lower()

    @property
    def title(self) -> str:
        return f"{self.name or self.agent} on {self.environment}, seed {self.seed}"

    def needs(self) -> Needs:
        return Needs(0, 0, 0)
