"""A sweep as Slurm job arrays."""

import getpass
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepmdp import text
from deepmdp.errors import DeepMDPError, UsageError
from deepmdp.runs import signals
from deepmdp.runs.folder import RunFolder
from deepmdp.sweeps import local, pool
from deepmdp.sweeps.config import SlurmConfig
from deepmdp.sweeps.plan import Run
from deepmdp.sweeps.pool import Slot

LARGEST_ARRAY = 1_000  # Slurm's default MaxArraySize is 1,001.


def job_memory(config: SlurmConfig, runs: Sequence[Run]) -> str:
    """Enough for the replays too, since a GPU of unknown size may not hold them."""
    process = local.GPU_PROCESS_BYTES if config.gpus else local.CPU_PROCESS_BYTES
    needed = config.runs_per_job * (process + max(run.config.needs().replay for run in runs))
    return config.memory or f"{-(-needed >> 30)}G"


def require_slurm() -> Any:
    """The submitit module."""
    if not shutil.which("sbatch"):
        raise UsageError("--launcher slurm needs sbatch, which is not on this machine; run it on a login node")
    try:
        import submitit
    except ImportError:
        raise UsageError('--launcher slurm needs submitit; install it with: pip install "submitit>=1.5"') from None
    return submitit


def queued(folders: Sequence[RunFolder]) -> set[RunFolder]:
    """The runs whose job Slurm still holds, waiting or running."""
    jobs = {folder: folder.job_path.read_text().strip() for folder in folders if folder.job_path.exists()}
    if not jobs or not shutil.which("squeue"):
        return set()
    active = set(
        _slurm("squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={getpass.getuser()}").split()
    )
    return {folder for folder, job in jobs.items() if job in active}


def launch(runs: Sequence[Run], config: SlurmConfig, out: Path, most_jobs: int) -> None:
    if not runs:
        return
    submitit = require_slurm()
    executor = submitit.SlurmExecutor(out.resolve() / "slurm")
    optional = {name: getattr(config, name) or None for name in ("partition", "account", "qos", "constraint")}
    gpus = ":".join(filter(None, ("gpu", config.gpu_type, str(config.gpus))))
    executor.update_parameters(
        job_name="deepmdp",
        time=config.minutes,
        mem=job_memory(config, runs),
        cpus_per_task=config.cpus_per_run * config.runs_per_job,
        gres=gpus if config.gpus else None,
        array_parallelism=most_jobs or LARGEST_ARRAY,
        signal_delay_s=config.warning_seconds,
        setup=[config.setup],
        stderr_to_stdout=True,
        # Some versions of srun do not inherit the job's cores.
        srun_args=[f"--cpus-per-task={config.cpus_per_run * config.runs_per_job}"],
        additional_parameters={"requeue": True},
        **optional,
    )
    groups = _chunks([run.folder for run in runs], config.runs_per_job)
    for array in _chunks(groups, LARGEST_ARRAY):
        paths = [[folder.path.resolve() for folder in group] for group in array]
        try:
            jobs = executor.map_array(run_job, paths, [config.cpus_per_run] * len(paths))
        except submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm refused the jobs ({' '.join(str(error).split())}); check [slurm]") from error
        for job, group in zip(jobs, array, strict=True):
            for folder in group:
                folder.job_path.write_text(job.job_id + "\n")
        print(f"Submitted {text.plural(len(jobs), 'job')} as {jobs[0].job_id.partition('_')[0]}.")


def run_job(paths: list[Path], threads: int) -> None:
    """What a job runs: train its runs side by side, and come back if it is stopped early.

    This replaces submitit's signal handlers, which ignore SIGTERM and give up after a few requeues.
    """
    with signals.deferred(signal.SIGUSR2) as stop:
        folders = [RunFolder(path) for path in paths]
        gpus = [gpu.name for gpu in pool.visible_gpus()]
        slots = [Slot(threads, gpus[index % len(gpus)] if gpus else None) for index in range(len(folders))]
        pool.train_all(folders, slots, stop, lambda folder, event: print(folder.path, event, flush=True))
        if stop and not all(folder.read_status().state == "finished" for folder in folders):
            _requeue_unless_cancelled()


def _requeue_unless_cancelled() -> None:
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    job = f"{array}_{task}" if array else os.environ["SLURM_JOB_ID"]
    state, reason = _slurm("squeue", "--noheader", "--states=all", "--format=%T %r", f"--jobs={job}").split(maxsplit=1)
    # After scancel, or a requeue by Slurm itself, the job is no longer RUNNING. After a mere warning it is.
    if state == "RUNNING" or reason.strip() == "TimeLimit":
        print(f"Requeueing job {job}", flush=True)
        _slurm("scontrol", "requeue", job)


def _slurm(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise DeepMDPError(f"{command[0]} failed ({' '.join(answer.stderr.split())}); try again when Slurm answers")
    return answer.stdout


def _chunks(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
