"""A sweep on this machine."""

import time
from collections.abc import Sequence

from deepmdp import text
from deepmdp.errors import DeepMDPError, Interrupted, UsageError
from deepmdp.runs import machine, signals
from deepmdp.runs.folder import RunFolder
from deepmdp.sweeps import pool
from deepmdp.sweeps.plan import Run
from deepmdp.sweeps.pool import Gpu, Slot

RUNS_PER_GPU = 3
CORES_PER_GPU_RUN = 2
# A process's own needs, beside its replay. CUDA's libraries take far more main memory than the CPU's.
CPU_PROCESS_BYTES = 1_500_000_000
GPU_PROCESS_BYTES = 4_000_000_000
CUDA_CONTEXT_BYTES = 3_000_000_000


def plan_slots(runs: Sequence[Run], jobs: int, cores: int, memory: int, gpus: Sequence[Gpu]) -> list[Slot]:
    """As many places as the cores, the GPUs and the memory allow, or `jobs` of them if those fit. May be none."""
    replay = max(run.config.needs().replay for run in runs)
    threads = max(run.config.threads for run in runs)
    places: list[tuple[str | None, int]] = []  # The GPU, and the main memory taken.
    if gpus and all(run.config.device in ("auto", "cuda") for run in runs):
        wanted = jobs or max(len(gpus), cores // (threads or CORES_PER_GPU_RUN))
        for turn in range(1, (jobs or RUNS_PER_GPU) + 1):
            for gpu in gpus:
                if turn * (replay + CUDA_CONTEXT_BYTES) <= gpu.free_bytes:
                    places.append((gpu.name, GPU_PROCESS_BYTES))
                elif turn == 1:  # The replay goes to main memory instead.
                    places.append((gpu.name, GPU_PROCESS_BYTES + replay))
    else:
        wanted = jobs or max(1, cores // (threads or 1))
        places = [(None, CPU_PROCESS_BYTES + replay)] * wanted
    places = places[: min(wanted, len(runs))]
    while places and sum(size for _, size in places) > memory:
        places.pop()
    return [Slot(max(1, min(cores // len(places), machine.MOST_DEFAULT_THREADS)), gpu) for gpu, _ in places]


def slots_here(runs: Sequence[Run], jobs: int) -> list[Slot]:
    return plan_slots(runs, jobs, machine.cores(), machine.available_memory(), pool.visible_gpus())


def require_room(slots: Sequence[Slot], runs: Sequence[Run]) -> None:
    if not slots:
        needed = max(run.config.needs().replay for run in runs) + CPU_PROCESS_BYTES
        raise UsageError(
            f"a run needs at least {text.gigabytes(needed)} of memory, and "
            f"{text.gigabytes(machine.available_memory())} is available; lower replay_capacity or get more memory"
        )


def launch(runs: Sequence[Run], slots: Sequence[Slot]) -> None:
    titles = {run.folder: text.printable(run.config.title) for run in runs}
    unfinished = []

    def report(folder: RunFolder, event: str) -> None:
        print(f"{time.strftime('%H:%M:%S')}  {titles[folder]} {event}", flush=True)
        if event.startswith(("failed", "was interrupted")):
            unfinished.append(folder)

    print(f"Training {text.plural(len(runs), 'run')}, {len(slots)} at a time.", flush=True)
    with signals.deferred() as stop:
        pool.train_all([run.folder for run in runs], slots, stop, report)
    if stop:
        raise Interrupted("stopped, with every run saved; repeat the command to go on", stop[0])
    if unfinished:
        raise DeepMDPError(
            f"{len(unfinished)} of {text.plural(len(runs), 'run')} did not finish; "
            "`deepmdp status` gives the causes, and repeating the command tries them again"
        )
