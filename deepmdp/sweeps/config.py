"""The options of `deepmdp sweep`, and the [slurm] table of a sweep file."""

import dataclasses
import re
from typing import Literal

from deepmdp.errors import UsageError
from deepmdp.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepOptions(Settings):
    """Sweep"""

    games: str = setting("", "only these of the file's games or tasks, separated by commas")
    agents: str = setting("", "only these of its agents")
    seeds: str = setting("", "only these of its seeds")
    launcher: Literal["local", "slurm"] = setting("local", "where the runs go")
    jobs: int = setting(0, "most runs (local) or jobs (slurm) at once; 0 for as many as fit", low=0, high=10_000)
    dry_run: bool = setting(False, "print the runs and what they need, and start none")
    speed: float = setting(0.0, "steps/s of one run, for the time that --dry-run prints; see `deepmdp bench`", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlurmConfig(Settings):
    partition: str = setting("", "")
    account: str = setting("", "")
    qos: str = setting("", "")
    constraint: str = setting("", "")
    time: str = setting("4:00:00", "a job's time limit, as sbatch takes it")
    memory: str = setting("", "a job's memory, such as 32G; empty for what its runs need")
    gpus: int = setting(1, "GPUs per job", low=0, high=64)
    gpu_type: str = setting("", "")
    runs_per_gpu: int = setting(1, "runs on each GPU, or in each job if there is none", low=1, high=64)
    cpus_per_run: int = setting(4, "", low=1, high=512)
    warning_seconds: int = setting(120, "how long before its time limit a job saves and requeues", low=10, high=3_600)
    setup: str = setting("", "shell lines to run first, such as `module load`")

    def check(self) -> None:
        for name in ("partition", "account", "qos", "constraint", "gpu_type"):
            if not getattr(self, name).isprintable():
                raise UsageError(f"{name} must be one line of text")
        if not re.fullmatch(r"(\d+[KMGT]?)?", self.memory, re.IGNORECASE):
            raise UsageError(f'memory must look like "32G" or "32000M", not {self.memory!r}')
        # Slurm may send the warning a minute early, and a job that gets it at once never trains.
        if 60 * self.minutes <= self.warning_seconds + 60:
            raise UsageError(f"time ({self.time}) must be over a minute longer than warning_seconds")

    @property
    def runs_per_job(self) -> int:
        return max(self.gpus, 1) * self.runs_per_gpu

    @property
    def minutes(self) -> int:
        match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", self.time)
        if not match:
            raise UsageError(f'time must look like "90", "12:00:00" or "2-00:00:00", not {self.time!r}')
        parts = [int(part) for part in match[2].split(":")]
        starts_with_hours = match[1] or len(parts) == 3
        hours, minutes, seconds = [*([] if starts_with_hours else [0]), *parts, 0, 0][:3]
        return (24 * int(match[1] or 0) + hours) * 60 + minutes + (seconds > 0)
