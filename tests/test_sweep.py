import json
import os
import re
import signal
import sys
import time

import pytest
from helpers import ROOT, start_python

from deepmdp.cli import SUITES, main
from deepmdp.errors import UsageError
from deepmdp.runs.folder import RunFolder, Status
from deepmdp.sweeps import local, pool, slurm
from deepmdp.sweeps.config import SlurmConfig
from deepmdp.sweeps.plan import read_plan
from deepmdp.sweeps.pool import Gpu, Slot
from deepmdp.sweeps.status import status

BASIC = 'games = ["Pong", "MsPacman"]\nagents = ["c51", "deepmdp"]\nseeds = [0, 1, 2]\n'
QUICK = "[train]\nsteps = 40\nwarmup_steps = 20\nenvs = 1\nbatch_size = 2\nlog_steps = 40\n"
GB = 10**9


def write(directory, content):
    (directory / "sweep.toml").write_text(content)
    return directory / "sweep.toml"


def plan(directory, content):
    return read_plan(
        write(directory, content), directory / "out", {name: suite.config for name, suite in SUITES.items()}
    )


def fake_commands(directory, monkeypatch, **scripts):
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")


SHIPPED = {"dopamine60": 360, "transition_models": 75, "two_games": 8, "learning": 12, "mujoco": 240}
SHIPPED |= {"mujoco_distractors": 1200, "cheetah_cpu": 9, "minigrid20": 420, "minigrid_cpu": 21, "candidates": 24}
SHIPPED |= {"emulators": 12}


@pytest.mark.parametrize("file", sorted((ROOT / "scripts" / "sweeps").iterdir()), ids=lambda file: file.stem)
def test_the_shipped_sweeps_have_a_dry_run_that_writes_nothing(file, tmp_path, capsys):
    runs = SHIPPED[file.stem]
    assert main(["sweep", str(file), "--out", str(tmp_path / "out"), "--dry-run", "--launcher", "slurm"]) == 0
    assert capsys.readouterr().out.count("/seed") == runs
    assert not any(tmp_path.iterdir())


def test_a_shared_loss_setting_may_be_idle_for_one_agent_but_its_own_may_not(tmp_path):
    header = 'games = "pong"\nagents = ["c51", %s]\n'
    runs = plan(tmp_path, header % '"deepmdp"' + '[train]\ntarget = "ema"').runs
    assert [(run.config.target, run.config.needs_target) for run in runs] == [("ema", False), ("ema", True)]
    with pytest.raises(UsageError, match="agent 2: target has no effect"):
        plan(tmp_path, header % '{name = "x", agent = "op", target = "ema"}')


@pytest.mark.parametrize(
    ("content", "flags", "folders"),
    [
        (
            BASIC,
            ["--games", "ALE/MsPacman-v5", "--agents", "DeepMDP", "--seeds", "2, 0"],
            ["deepmdp/ms_pacman/seed0", "deepmdp/ms_pacman/seed2"],
        ),
        (
            BASIC,
            ["--games", "pong,MsPacman", "--agents", "c51,c51,", "--seeds", "1"],
            ["c51/pong/seed1", "c51/ms_pacman/seed1"],
        ),
        (
            'suite = "mujoco"\ntasks = ["Ant-v5", "Hopper-v5"]\nagents = "zp"',
            ["--games", "Ant-v5"],
            ["zp/ant-v5/seed0"],
        ),
    ],
)
def test_a_part_of_a_sweep_keeps_its_folders(content, flags, folders, tmp_path, capsys):
    assert main(["sweep", str(write(tmp_path, content)), "--out", "part", "--dry-run", *flags]) == 0
    assert re.findall(r"part/(\S+)", capsys.readouterr().out) == folders


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--games", "Pong,Breakout"], "no game 'breakout', only pong, ms_pacman"),
        (["--agents", "spr"], "no agent 'spr', only c51, deepmdp"),
        (["--seeds", "0-2"], "no seed '0-2', only 0, 1, 2"),
    ],
)
def test_a_part_that_the_sweep_lacks_is_refused(flags, message, tmp_path, refused):
    assert message in refused("sweep", write(tmp_path, BASIC), "--out", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_adds_up_the_time(tmp_path, capsys):
    flags = ["--out", "x", "--dry-run", "--launcher", "slurm", "--jobs", "4", "--speed", "1000"]
    main(["sweep", str(write(tmp_path, BASIC + '[train]\nsteps = "36M"')), *flags])
    output = capsys.readouterr().out
    assert (output.count("10.0 h"), output.count("11.1 GB"), "Time: about 30.0 h, 4 at a time" in output) == (
        12,
        12,
        True,
    )


def test_an_agent_is_a_preset_with_overrides(tmp_path):
    agents = 'agents = [{name = "../$(Light) one", agent = "deepmdp", transition-weight = 0.01, envs = 2}]\n'
    (run,) = plan(tmp_path, 'games = "Pong"\n' + agents + "[train]\nenvs = 4\nbatch_size = 8").runs
    assert (run.config.term_weights(), run.config.envs, run.config.batch_size) == (
        {"reward": 1, "transition": 0.01},
        2,
        8,
    )
    assert run.folder.path.relative_to(tmp_path / "out").parts[0].startswith("light-one-")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASIC.replace("seeds", "sedes"), "sweep.toml: unknown key 'sedes'; did you mean 'seeds'?"),
        (BASIC + "[train]\nstpes = 5", "sweep.toml, [train]: unknown setting 'stpes'; did you mean 'steps'?"),
        (BASIC + "[train]\nbatch_size = 0", "[train]: batch_size must be at least 1"),
        (BASIC + "[train]\nseed = 1", "list it under seeds"),
        (BASIC + "[train]\ntransition_weight = 1", "agent 1: [train] would add auxiliary losses to c51"),
        (BASIC + "[slurm]\npartiton = 'a'", "[slurm]: unknown setting 'partiton'"),
        (BASIC + '[slurm]\npartition = "a\\nrm x"', "one line of text"),
        (BASIC + "[slurm]\ntime = 2", "longer than warning_seconds"),
        (BASIC.replace("Pong", "ms_pacman"), "games: 'ms_pacman' is listed twice"),
        (BASIC.replace("Pong", "Pnog"), "games: unknown game 'Pnog'"),
        (
            BASIC.replace('"deepmdp"', '{agent = "deepmdp", envs = 2}'),
            "agent 2: an agent with settings of its own needs a name",
        ),
        (BASIC.replace('"deepmdp"', '"C51"'), "agents: 'c51' is listed twice"),
        (BASIC + "steps = 50M", "line 4"),
        ("agents = 'c51'", "games: missing or empty"),
    ],
)
def test_a_bad_sweep_file_is_named_with_the_place_and_starts_nothing(content, message, tmp_path, refused):
    assert message in refused("sweep", write(tmp_path, content), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("written", "minutes"), [(90, 90), ("90:30", 91), ("12:00:00", 720), ("2-0", 2880), ("1-01:05", 1505)]
)
def test_time_limits_read_as_sbatch_reads_them(written, minutes):
    assert SlurmConfig(time=written).minutes == minutes


@pytest.mark.parametrize(
    ("jobs", "cores", "memory", "gpus", "expected"),
    [
        (0, 4, 100, [], [Slot(1)] * 4),
        (0, 8, 20, [], [Slot(4)] * 2),
        (5, 8, 20, [], [Slot(4)] * 2),
        (0, 8, 5, [], []),
        (0, 16, 100, [80, 22], [Slot(3, gpu) for gpu in "01010"]),
        (0, 16, 12, [6, 6], [Slot(8, "0")]),
    ],
)
def test_runs_are_spread_within_the_cores_and_the_memory(jobs, cores, memory, gpus, expected, tmp_path):
    cards = [Gpu(str(index), free * GB) for index, free in enumerate(gpus)]
    assert local.plan_slots(plan(tmp_path, BASIC).runs, jobs, cores, memory * GB, cards) == expected


def test_hidden_gpus_stay_hidden(tmp_path, monkeypatch):
    fake_commands(tmp_path, monkeypatch, **{"nvidia-smi": "echo '0, GPU-a, 1'; echo '1, GPU-b, 2'"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert pool.visible_gpus() == [Gpu("1", 2 << 20)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pool.visible_gpus() == []


def test_one_failure_stops_no_other_and_repeating_starts_only_what_is_left(tmp_path, capsys):
    agents = 'agents = [{name = "wild", agent = "deepmdp", learning_rate = 1e30}, "c51"]\n'
    command = ["sweep", str(write(tmp_path, 'games = "Pong"\n' + agents + QUICK)), "--out", str(tmp_path / "out")]
    assert main([*command, "--jobs", "1"]) == 1
    good, bad = status(tmp_path / "out").splitlines()[1:3]
    assert good.split() == ["c51", "pong", "0", "finished", "40/40", "100%"]
    assert "failed" in bad
    assert "the loss is not finite" in bad
    with RunFolder(tmp_path / "out" / "wild" / "pong" / "seed0").claimed():
        assert main(command) == 0
    assert "2 finished or under way, 0 to start" in capsys.readouterr().out


def test_stopping_a_sweep_saves_its_runs(tmp_path):
    file = write(tmp_path, 'games = "Pong"\nagents = "c51"\n' + QUICK.replace("steps = 40\nw", "steps = 9000\nw"))
    folder = RunFolder(tmp_path / "out" / "c51" / "pong" / "seed0")
    with start_python("-m", "deepmdp", "sweep", file, "--out", tmp_path / "out") as process:
        while process.poll() is None and not (folder.metrics_path.exists() and folder.metrics_path.stat().st_size):
            time.sleep(0.1)
        assert "1 running" in status(tmp_path / "out")
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert folder.checkpoint_steps() == [folder.read_status().step]
    assert "1 stopped" in status(tmp_path / "out")


def test_status_shows_speed_time_left_and_a_killed_job(tmp_path):
    folder, config = plan(tmp_path, BASIC).runs[0]
    with folder.claimed():
        folder.write_config(config)
        folder.write_status(Status("running", 14_000_000, 13_000_000, 1000.0, 20.5))
        assert status(tmp_path).splitlines()[1].split()[3:] == [
            "running",
            "14M/50M",
            "28%",
            "1,000",
            "10.0",
            "h",
            "20.5",
        ]
    assert "killed; it will resume from step 13,000,000" in status(tmp_path)


def test_slurm_gets_one_array_with_no_user_text_and_nothing_twice(tmp_path, monkeypatch):
    sbatch = f'cat "$1" >> {tmp_path}/submitted; echo Submitted batch job 7'
    fake_commands(tmp_path, monkeypatch, sbatch=sbatch, srun="", sacct="", squeue=f"cat {tmp_path}/queue")
    content = BASIC.replace('"deepmdp"', '{name = "$(boom)", agent = "deepmdp"}') + "[slurm]\nruns_per_gpu = 3"
    command = ["sweep", str(write(tmp_path, content)), "--out", str(tmp_path / "my runs"), "--launcher", "slurm"]
    assert main(command) == 0
    script = (tmp_path / "submitted").read_text()
    for flag in ("--array=0-3%4", "--gres=gpu:1", "--requeue", "--mem=31G", "--cpus-per-task=12", "--time=240"):
        assert f"#SBATCH {flag}\n" in script
    assert "boom" not in script
    assert sys.executable in script
    (tmp_path / "queue").write_text("7_0\n7_1\n7_2\n7_3\n")
    assert main(command) == 0
    assert (tmp_path / "submitted").read_text() == script
    (tmp_path / "queue").write_text("7_0\n7_3\n")
    assert status(tmp_path / "my runs").endswith(("6 queued, 6 waiting", "6 waiting, 6 queued"))
    assert main(command) == 0
    assert "--array=0-1%2" in (tmp_path / "submitted").read_text()
    assert (
        json.loads(next((tmp_path / "my runs").glob("boom*/pong/seed0/config.json")).read_text())["name"] == "$(boom)"
    )


@pytest.mark.parametrize(
    ("state", "requeued"),
    [("RUNNING None", True), ("COMPLETING TimeLimit", True), ("COMPLETING None", False), ("PENDING BeginTime", False)],
)
def test_a_stopped_job_requeues_itself_unless_slurm_ended_it(state, requeued, tmp_path, monkeypatch):
    fake_commands(tmp_path, monkeypatch, squeue=f"echo {state}", scontrol=f'echo "$@" > {tmp_path}/asked')
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "7")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    monkeypatch.setattr(pool, "train_all", lambda *_: signal.raise_signal(signal.SIGTERM))
    slurm.run_job([tmp_path / "run"], threads=1)
    assert [path.read_text() for path in tmp_path.glob("asked")] == ["requeue 7_2\n"] * requeued
