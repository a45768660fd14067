"""What the runs on Gymnasium tasks have in common."""

import dataclasses
import importlib.util
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from deepmdp.errors import UsageError, unknown
from deepmdp.runs.config import RunConfig
from deepmdp.settings import REQUIRED, preset, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskConfig(RunConfig):
    """Task"""

    tasks: ClassVar[Collection[str]]
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]]
    starting: ClassVar[Mapping[str, Any]]  # Where this suite's defaults are not Atari's.
    packages: ClassVar[tuple[str, ...]]
    environment_settings: ClassVar[tuple[str, ...]] = ("task",)
    unavailable = (
        *("horizon", "horizon_decay", "projection", "successor_weight", "lipschitz_weight", "free_slope"),
        *("dbc_weight", "mico_weight", "crar_weight", "contrastive_weight"),
    )

    task: str = setting(REQUIRED, "the task's Gymnasium id")
    size: str = setting("cpu", "preset for the networks and the schedule: cpu or paper")
    replay_capacity: int = setting(100_000, "steps that the replay holds", low=1, high=10**9)

    @classmethod
    def starting_values(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        presets = super().starting_values({"agent": cls.starting["agent"], **given})
        return {**cls.starting, **presets, **preset("size", given.get("size", cls.size), cls.sizes)}

    def check(self) -> None:
        super().check()
        spellings = {_letters(name): name for name in self.tasks}
        spellings |= {_letters(name.rpartition("-")[0]): name for name in self.tasks}
        if _letters(self.task) not in spellings:
            raise unknown("task", self.task, self.tasks)
        object.__setattr__(self, "task", spellings[_letters(self.task)])

    def idle_settings(self) -> dict[str, str]:
        # The TD target is a moving average, whatever the objective's target is.
        return {name: lack for name, lack in super().idle_settings().items() if name != "ema_rate"}

    def check_installed(self) -> None:
        super().check_installed()
        if not all(map(importlib.util.find_spec, self.packages)):
            raise UsageError(f'this needs the {self.suite} extra; in the deepmdp folder: pip install ".[{self.suite}]"')


def _letters(name: str) -> str:
    return name.lower().removeprefix("minigrid-").replace("-", "").replace("_", "")
