"""`deepmdp sweep`: check every run, then start those that are neither finished nor under way."""

import contextlib
import heapq
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock

from deepmdp import text
from deepmdp.errors import UsageError
from deepmdp.runs.config import RunConfig
from deepmdp.runs.folder import FolderInUse, RunFolder
from deepmdp.sweeps import local, slurm
from deepmdp.sweeps.config import SweepOptions
from deepmdp.sweeps.plan import Plan, Run, read_plan

# Orders of magnitude, used and labelled as guesses until a speed is known.
GUESSED_CPU_SPEED, GUESSED_GPU_SPEED = 100, 3_000


def sweep(file: Path, out: Path, suites: Mapping[str, type[RunConfig]], options: SweepOptions) -> None:
    plan = read_plan(file, out, suites).only(options)
    if RunFolder(out).exists():
        raise UsageError(f"{out} is a run folder; choose another --out for the sweep")
    runs = _to_start(plan)
    skipped = len(plan.runs) - len(runs)
    print(f"{text.plural(len(plan.runs), 'run')}: {skipped:,} finished or under way, {len(runs):,} to start.")
    if not runs:
        return
    if options.dry_run:
        _describe(plan, runs, options)
    elif options.launcher == "local":
        slots = local.slots_here(runs, options.jobs)
        local.require_room(slots, runs)
        local.launch(_prepare(runs), slots)
    else:
        slurm.require_slurm()
        out.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(out / ".submitting"):  # Or two commands at once would both submit.
            slurm.launch(_prepare(_to_start(plan)), plan.slurm, out, options.jobs)


def _to_start(plan: Plan) -> list[Run]:
    unfinished = [run for run in plan.runs if run.folder.needs_training(run.config)]
    queued = slurm.queued([run.folder for run in unfinished])
    return [run for run in unfinished if run.folder not in queued and not run.folder.in_use()]


def _prepare(runs: Sequence[Run]) -> list[Run]:
    prepared = []
    for run in runs:
        with contextlib.suppress(FolderInUse), run.folder.claimed():
            run.folder.write_config(run.config)
            status = run.folder.read_status()
            if status.state in ("failed", "finished"):  # It is about to be tried again, or extended.
                status.state, status.error = "interrupted" if status.checkpoint_step else "new", None
                run.folder.write_status(status)
            prepared.append(run)
    return prepared


def _describe(plan: Plan, runs: Sequence[Run], options: SweepOptions) -> None:
    if options.launcher == "slurm":
        at_once = min(len(runs), (options.jobs or len(runs)) * plan.slurm.runs_per_job)
        on_gpu = plan.slurm.gpus > 0
        memory = slurm.job_memory(plan.slurm, runs)
        where = f"{at_once:,} at a time, in jobs of {plan.slurm.runs_per_job} that ask for {memory}"
    else:
        slots = local.slots_here(runs, options.jobs)
        at_once, on_gpu = max(len(slots), 1), any(slot.gpu for slot in slots)
        where = f"{at_once} at a time" if slots else "one at a time, but not on this machine, which lacks the memory"
    speed, basis = _speed(plan, options.speed, on_gpu)
    process = local.GPU_PROCESS_BYTES if on_gpu else local.CPU_PROCESS_BYTES
    rows, ends = [], [0.0] * at_once
    for run in runs:
        needs, steps = run.config.needs(), run.config.steps - run.folder.read_status().checkpoint_step
        heapq.heapreplace(ends, ends[0] + steps / speed)
        sizes = map(text.gigabytes, (needs.replay + process, needs.disk_while_training))
        rows.append([str(run.folder.path), text.count(steps), *sizes, text.duration(steps / speed)])
    print(text.table(["run", "steps", "memory", "disk", "time"], rows, right=range(1, 5)))
    kept = sum(run.config.needs().disk_when_finished for run in runs)
    peak = kept + at_once * max(run.config.needs().disk_while_training for run in runs)
    print(f"\nDisk: about {text.gigabytes(peak)} at the peak, and {text.gigabytes(kept)} at the end.")
    print(f"Time: about {text.duration(max(ends))}, {where}.")
    print(f"That is at {speed:,.0f} steps/s a run, {basis}.")


def _speed(plan: Plan, given: float, on_gpu: bool) -> tuple[float, str]:
    if given:
        return given, "as given"
    if seen := [speed for run in plan.runs if (speed := run.folder.read_status().steps_per_second)]:
        return statistics.median(seen), "the median of this sweep so far"
    guess = GUESSED_GPU_SPEED if on_gpu else GUESSED_CPU_SPEED
    return guess, "which is a guess: measure it with `deepmdp bench` and pass --speed"
