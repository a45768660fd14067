"""Run a sweep on a real one-node Slurm, disturb it, and compare its weights with those of an unbroken sweep.

One job is requeued while it runs, and the other meets its time limit. Needs root, and Debian's slurmctld, slurmd,
slurm-client and munge. The daemons use a private configuration and listen on 127.0.0.1 only. It takes about 4 minutes.
"""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from deepmdp.runs.folder import RunFolder

CONFIGURATION = """
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={root}/munge.socket,cred_expire=15
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
"""

SWEEP = """
games = "Breakout"
agents = ["c51", "deepmdp"]

[train]
steps = {steps}
warmup_steps = 200
envs = 2
threads = 1

[slurm]
time = 10
warning_seconds = 50
gpus = 0
cpus_per_run = 1
"""
SECONDS_OF_TRAINING = 70  # Slurm looks at time limits every 30 seconds.


def deepmdp(*arguments: object) -> str:
    command = [sys.executable, "-m", "deepmdp", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(output, flush=True)
    return output


def wait_for(what: str, condition: Callable[[], object], seconds: int = 900) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(1)


def ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@contextlib.contextmanager
def private_slurm(root: Path) -> Iterator[None]:
    (root / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().partition(".")[0], root=root))
    (root / "munge.key").touch(0o600)
    (root / "munge.key").write_bytes(secrets.token_bytes(128))
    os.environ["SLURM_CONF"] = str(root / "slurm.conf")
    files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed")]
    munge = ["munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files]
    with contextlib.ExitStack() as stack:
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            log = stack.enter_context((root / f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)
            wait_for("munge", (root / "munge.socket").exists, 30)
        stack.callback(ask, "scancel", "--name=deepmdp")
        wait_for("the node", lambda: "idle" in ask("sinfo", "--noheader"), 60)
        yield


def check(root: Path) -> None:
    speed = float(deepmdp("bench", "--agent", "c51", "--envs", 2, "--threads", 1, "--seconds", 5).split()[0])
    (root / "sweep.toml").write_text(SWEEP.format(steps=int(speed * SECONDS_OF_TRAINING)))
    submit = ["sweep", root / "sweep.toml", "--out", root / "disturbed", "--launcher", "slurm"]
    requeued, timed_out = (RunFolder(root / "disturbed" / agent / "breakout" / "seed0") for agent in ("c51", "deepmdp"))
    with private_slurm(root):
        deepmdp(*submit)
        assert "0 to start" in deepmdp(*submit)
        wait_for("training to start", lambda: requeued.read_status().state == "running")
        time.sleep(5)
        subprocess.run(["scontrol", "requeue", requeued.job_path.read_text().strip()], check=True)
        change_limit = ["scontrol", "update", f"JobId={timed_out.job_path.read_text().strip()}"]
        subprocess.run([*change_limit, "TimeLimit=1"], check=True)
        wait_for(
            "the checkpoints", lambda: all(run.read_status().checkpoint_step for run in (requeued, timed_out)), 120
        )
        subprocess.run([*change_limit, "TimeLimit=10"], check=True)
        deepmdp("status", root / "disturbed")
        wait_for("the jobs to end", lambda: not ask("squeue", "--noheader"))
        assert "2 finished" in deepmdp("status", root / "disturbed")
    assert "Requeueing job" in next((root / "disturbed" / "slurm").glob("*_1_0_log.out")).read_text()
    deepmdp("sweep", root / "sweep.toml", "--out", root / "unbroken")
    for folder in (requeued, timed_out):
        twin = RunFolder(root / "unbroken" / folder.path.relative_to(root / "disturbed"))
        resumes = folder.log_path.read_text().count("Resuming")
        torch.testing.assert_close(torch.load(folder.model_path), torch.load(twin.model_path), rtol=0, atol=0)
        assert resumes and folder.episodes_path.read_text() == twin.episodes_path.read_text()
        print(f"{folder.path.parts[-3]}: resumed {resumes} times, with the weights and episodes of the unbroken run")


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp(prefix="deepmdp-slurm-"))
    print(f"Logs are in {scratch}", flush=True)
    check(scratch)
