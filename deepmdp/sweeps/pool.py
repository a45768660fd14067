"""Train run folders as child processes, a few at a time. Both launchers end up here."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from deepmdp.runs.folder import RunFolder

POLL_SECONDS = 0.2


class Slot(NamedTuple):
    """A place for one run at a time."""

    threads: int
    gpu: str | None = None  # As CUDA_VISIBLE_DEVICES names it.


class Gpu(NamedTuple):
    name: str
    free_bytes: int


def visible_gpus() -> list[Gpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    cards = [line.split(", ") for line in answer.stdout.splitlines()] if answer.returncode == 0 else []
    free = {key: int(card[2]) << 20 for card in cards if card[2].isdigit() for key in card[:2]}
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(card[0] for card in cards)).split(",")
    return [Gpu(name, free.get(name, 0)) for name in names if cards and name not in ("", "-1")]


def train_all(
    folders: Sequence[RunFolder], slots: Sequence[Slot], stop: list[int], report: Callable[[RunFolder, str], None]
) -> None:
    """Train until every run has ended, or until `stop` holds a signal and every child has saved and left."""
    waiting, free = deque(folders), deque(slots)
    children: dict[subprocess.Popen[bytes], tuple[RunFolder, Slot]] = {}
    try:
        while (waiting or children) and not stop:
            while waiting and free:
                folder = waiting.popleft()
                if folder.in_use():
                    report(folder, "is running elsewhere")
                else:
                    slot = free.popleft()
                    children[_start(folder, slot)] = (folder, slot)
                    report(folder, "started")
            time.sleep(POLL_SECONDS)
            for child in [child for child in children if child.poll() is not None and not stop]:
                folder, slot = children.pop(child)
                free.append(slot)
                report(folder, _outcome(folder, child.returncode))
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.wait()


def _start(folder: RunFolder, slot: Slot) -> subprocess.Popen[bytes]:
    threads = folder.read_record()["requested"]["threads"] or slot.threads
    command = [sys.executable, "-u", "-m", "deepmdp", "resume", str(folder.path.resolve()), "--threads", str(threads)]
    # The children import this very copy of the code, whatever their working directory holds.
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = [str(Path(__file__).resolve().parents[2]), *map(os.path.abspath, inherited)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    if slot.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
    with folder.log_path.open("ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder.path,
            env=environment,
            # Slurm's time-limit warning reaches every process of a job, and is meant for the parent alone.
            preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN),
        )


def _outcome(folder: RunFolder, exit_status: int) -> str:
    if folder.in_use():
        return "is running elsewhere"
    status = folder.read_status()
    if exit_status == 0:
        return "finished"
    if status.state == "interrupted" and exit_status > 128:
        return "was interrupted"
    if exit_status < 0:
        hint = ", perhaps for want of memory" if exit_status == -signal.SIGKILL else ""
        status.error = f"killed by {signal.Signals(-exit_status).name}{hint}"
    else:
        status.error = folder.log_path.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("deepmdp: ")
    status.state = "failed"
    folder.write_status(status)
    return f"failed: {status.error}"
