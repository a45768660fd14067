"""The logs of a run: episodes.csv, evaluations.csv, metrics.jsonl and TensorBoard's events."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from deepmdp.files import read_log, write_atomically
from deepmdp.runs.folder import RunFolder


class Episode(NamedTuple):
    score: float
    length: int
    truncated: bool


def append_evaluation(folder: RunFolder, step: int, frames: int, episodes: Iterable[Episode]) -> None:
    with folder.evaluations_path.open("a") as file:
        header = "" if file.tell() else "step,frames,score,length\n"
        file.write(header + "".join(f"{step},{frames},{e.score:.10g},{e.length}\n" for e in episodes))
        _sync(file)


def count_evaluations(folder: RunFolder) -> int:
    return len(read_log(folder.evaluations_path).splitlines()[1:])


class Logs:
    """Opens the logs at `step`, dropping whatever a killed job wrote after it."""

    def __init__(self, folder: RunFolder, step: int, frames_per_step: int) -> None:
        self._frames_per_step = frames_per_step
        for table in (folder.episodes_path, folder.evaluations_path):
            _rewind(table, step, lambda line: 0 if line.startswith("step,") else int(line.partition(",")[0]))
        _rewind(folder.metrics_path, step, lambda line: json.loads(line)["step"])
        self._episodes = folder.episodes_path.open("a", buffering=1)
        self._metrics = folder.metrics_path.open("a", buffering=1)
        if not self._episodes.tell():
            self._episodes.write("step,frames,score,length,truncated\n")
        # Written from this thread, so that a full disk is an ordinary error.
        self._events = RecordWriter((folder.path / f"events.out.tfevents.{time.time_ns()}").open("wb"))
        self._event(file_version="brain.Event:2")
        self._event(step=step + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def episode(self, step: int, episode: Episode) -> None:
        frames = step * self._frames_per_step
        self._episodes.write(f"{step},{frames},{episode.score:.10g},{episode.length},{int(episode.truncated)}\n")

    def metrics(self, step: int, values: Mapping[str, float]) -> None:
        self._metrics.write(json.dumps({"step": step, "frames": step * self._frames_per_step, **values}) + "\n")
        self.scalars(step, values)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        points = [summary_pb2.Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._event(step=step, summary=summary_pb2.Summary(value=points))

    def sync(self) -> None:
        _sync(self._episodes)
        _sync(self._metrics)

    def close(self) -> None:
        for file in (self._episodes, self._metrics, self._events):
            with contextlib.suppress(OSError):  # Only a write that already failed can be left to flush.
                file.close()

    def _event(self, **fields: Any) -> None:
        self._events.write(event_pb2.Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()


def _sync(file: IO[str]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _rewind(path: Path, step: int, step_of: Callable[[str], int]) -> None:
    def keep(line: bytes) -> bool:
        try:
            return step_of(line.decode()) <= step
        except ValueError:  # A power cut can garble what was written after the last checkpoint.
            return False

    if path.exists():
        lines = [line for line in read_log(path).splitlines(keepends=True) if keep(line)]
        write_atomically(path, b"".join(lines))
