"""A run folder: its settings, its state and its lock. No torch here, since sweeps and reports read these too."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import filelock

from deepmdp.errors import UsageError
from deepmdp.files import read_json, write_json
from deepmdp.runs.config import HardwareConfig, RunConfig
from deepmdp.settings import refuse_changes

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 2.0  # `deepmdp status` holds the lock for a moment when it looks.


class FolderInUse(UsageError):
    pass


@dataclasses.dataclass
class Status:
    state: Literal["new", "running", "interrupted", "failed", "finished"] = "new"
    step: int = 0
    checkpoint_step: int = 0
    steps_per_second: float | None = None
    score: float | None = None
    error: str | None = None


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config_path = self.path / "config.json"
        self.status_path = self.path / "status.json"
        self.model_path = self.path / "model.pt"
        self.episodes_path = self.path / "episodes.csv"
        self.evaluations_path = self.path / "evaluations.csv"
        self.metrics_path = self.path / "metrics.jsonl"
        self.checkpoint_dir = self.path / "checkpoint"
        self.log_path = self.path / "train.log"
        self.job_path = self.path / "slurm_job"
        self._lock_path = self.path / ".lock"

    def exists(self) -> bool:
        return self.config_path.is_file()

    def checkpoint_path(self, step: int) -> Path:
        return self.checkpoint_dir / f"{step:012d}.pt"

    def checkpoint_steps(self) -> list[int]:
        """Newest first."""
        return sorted((int(path.stem) for path in self.checkpoint_dir.glob("[0-9]" * 12 + ".pt")), reverse=True)

    def read_record(self) -> dict[str, Any]:
        """The content of config.json."""
        if not self.exists():
            raise UsageError(f"{self.path} is not a run folder: it has no config.json")
        record = read_json(self.config_path)
        if not isinstance(record, dict) or not {"format_version", "suite"} <= record.keys():
            raise UsageError(f"{self.path} is not a run folder: its config.json was not written by deepmdp")
        if record["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{self.path} was written by a newer deepmdp; upgrade to open it")
        return record

    def read_config[Config: RunConfig](self, kind: type[Config], changes: Mapping[str, Any] | None = None) -> Config:
        record = self.read_record()
        if record["suite"] != kind.suite:
            raise UsageError(f"{self.path} holds a run of {record['suite']}, not of {kind.suite}")
        stored = {name: value for name, value in record.items() if name in kind.types()}
        return kind.restore({**stored, **record["requested"], **(changes or {})})

    def write_config(self, config: RunConfig, start: Mapping[str, Any] | None = None) -> None:
        """`start` describes the software and hardware that are about to train. Each different one is kept."""
        settings = dataclasses.asdict(config)
        starts = self.read_record()["starts"] if self.exists() else []
        if start and (not starts or {**starts[-1], "step": start["step"]} != start):
            starts.append(start)
        latest = {key: value for key, value in (starts[-1] if starts else {}).items() if key != "step"}
        requested = {name: settings[name] for name in HardwareConfig.types()}
        header = {"format_version": FORMAT_VERSION, "suite": config.suite, "frames_per_step": config.frames_per_step}
        of_agent = [name for name in config.learning_settings() if name not in ("seed", *config.environment_settings)]
        footer = {"environment": config.environment, "requested": requested, "starts": starts}
        footer["agent_settings"] = of_agent
        write_json(self.config_path, {**header, **settings, **latest, **footer})

    def read_status(self) -> Status:
        if self.status_path.exists():
            return Status(**read_json(self.status_path))
        if self.exists() and self.model_path.exists():  # A copy of a run's results must not be trained over.
            return Status("finished", self.read_record()["steps"])
        return Status()

    def write_status(self, status: Status) -> None:
        write_json(self.status_path, dataclasses.asdict(status))

    def needs_training(self, config: RunConfig) -> bool:
        """Whether `config` asks for steps that this folder lacks. Refuses one that it cannot continue."""
        if not self.exists():
            ours = {self._lock_path.name, "config.json.partial"}
            if self.path.exists() and (not self.path.is_dir() or {p.name for p in self.path.iterdir()} - ours):
                raise UsageError(f"{self.path} exists and is not a run folder; choose another --out")
            return True
        stored, status = self.read_config(type(config)), self.read_status()
        refuse_changes(self.path, stored, config)
        if status.state == "finished":
            if config.steps > status.step and not self.checkpoint_steps():
                raise UsageError(
                    f"{self.path} finished at {status.step:,} steps without --keep-replay, so it cannot be extended; "
                    "choose another --out"
                )
            return config.steps > status.step
        if config.steps < stored.steps and status.checkpoint_step:
            raise UsageError(f"{self.path} was started with --steps {stored.steps:,}, which can only grow")
        return True

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only writer. A folder made here is removed again if no run starts in it."""
        made = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock_path).acquire(timeout=LOCK_WAIT_SECONDS)
        except filelock.Timeout:
            raise FolderInUse(f"another job is training in {self.path}; stop it or choose another --out") from None
        try:
            with lock:
                yield
        finally:
            if not self.exists():
                self._lock_path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # Another run may have moved into a parent since.
                    for path in made:
                        path.rmdir()

    def in_use(self) -> bool:
        """Whether a live job holds this folder. The system frees the lock however a job dies."""
        if not self.exists():
            return False
        try:
            with filelock.FileLock(self._lock_path, timeout=0):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # Someone else's folder: we cannot try the lock, so its job's word has to do.
            return self.read_status().state == "running"


def find_runs(root: Path) -> list[RunFolder]:
    """The run folders at or below `root`. It is an error if there is none."""
    found = []
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        subdirectories.sort(key=lambda name: (name.rstrip("0123456789"), len(name), name))
        if "config.json" in files:
            found.append(RunFolder(directory))
            subdirectories.clear()
    if not found:
        raise UsageError(f"{root} holds no run" if root.exists() else f"{root} does not exist")
    return found
