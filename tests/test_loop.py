"""The outer loop's promises, on a toy suite."""

import errno
import functools
import io
import json
import multiprocessing
import os
import shutil
import signal
import sys

import pytest
import torch
from helpers import ToyConfig, ToyTrainer, assert_same, read_metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from deepmdp.errors import DeepMDPError, Interrupted, UsageError
from deepmdp.runs import folder as folders
from deepmdp.runs import loop
from deepmdp.runs.folder import RunFolder


def train(out, hook=None, quiet=True, **settings):
    base = {"steps": 40, "checkpoint_steps": 10, "log_steps": 4, "eval_steps": 7, "device": "cpu", "threads": 1}
    return loop.train(ToyConfig.resolve(base | settings), out, functools.partial(ToyTrainer, hook=hook), quiet)


def at(step, action):
    return lambda trainer: action(trainer) if trainer.step == step else None


def crash_at(out, step):
    with pytest.raises(ZeroDivisionError):
        train(out, at(step, lambda trainer: 1 / 0))
    return RunFolder(out)


def results(out):
    metrics = [{**point, "steps_per_second": None} for point in read_metrics(out)]
    tables = [(out / name).read_text() for name in ("episodes.csv", "evaluations.csv")]
    return [torch.load(out / "model.pt", weights_only=True), metrics, tables]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(torch.load(path)["torch_rng"].numpy().tobytes()) + 100] ^= 1
    path.write_bytes(data)


@pytest.fixture
def unbroken(tmp_path):
    return results(train(tmp_path / "unbroken"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_the_present_step_and_a_moved_folder_resumes(tmp_path, unbroken, number):
    handler = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    signal.signal(number, handler)
    with pytest.raises(Interrupted, match="step 17") as stop:
        train(tmp_path / "run", at(17, lambda trainer: signal.raise_signal(number)))
    assert (stop.value.exit_status, signal.getsignal(number)) == (128 + number, handler)
    assert RunFolder(tmp_path / "run").checkpoint_steps() == [17, 10]
    assert_same(results(train((tmp_path / "run").rename(tmp_path / "moved"))), unbroken)
    assert not (tmp_path / "moved" / "checkpoint").exists()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_kill_at_any_stage_of_any_save_loses_nothing(tmp_path, unbroken):
    for fatal_sync in range(1, 200):
        out = tmp_path / str(fatal_sync)
        if (child := os.fork()) == 0:
            # Every save syncs just before and just after its rename.
            calls = iter(range(1, 1000))
            os.fsync = lambda _, calls=calls, fatal=fatal_sync: next(calls) == fatal and signal.raise_signal(9)
            try:
                train(out)
            finally:
                os._exit(0)
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            break
        assert_same(results(train(out)), unbroken)
    assert 25 < fatal_sync < 199


def test_garbled_log_tails_are_dropped(tmp_path, unbroken):
    folder = crash_at(tmp_path / "run", 27)
    for path in (folder.episodes_path, folder.metrics_path):
        path.write_bytes(path.read_bytes() + b"\0\0\xff\n2")
    assert_same(results(train(folder.path)), unbroken)


def test_tensorboard_shows_each_point_once_after_a_resume(tmp_path):
    train(crash_at(tmp_path / "run", 29).path)
    points = EventAccumulator(str(tmp_path / "run")).Reload().Scalars("loss/toy")
    assert [point.step for point in points] == list(range(4, 41, 4))
    assert [point.value for point in points] == pytest.approx([m["loss/toy"] for m in read_metrics(tmp_path / "run")])


def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_says_so(tmp_path, unbroken, capsys):
    folder = crash_at(tmp_path / "run", 35)
    flip_a_bit(folder.checkpoint_path(30))
    assert_same(results(train(folder.path, quiet=False)), unbroken)
    assert "is damaged, so the run goes back to step 20" in capsys.readouterr().out


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_without_a_sound_checkpoint_the_run_never_restarts(tmp_path, harm):
    folder = crash_at(tmp_path / "run", 35)
    flip_a_bit(folder.checkpoint_path(30))
    folder.checkpoint_path(20).write_bytes(b"")
    if harm == "missing":
        shutil.rmtree(folder.checkpoint_dir)
    episodes = folder.episodes_path.read_text()
    for _ in range(2):
        with pytest.raises(DeepMDPError, match=f"cannot resume.*is {harm}"):
            train(folder.path)
    assert folder.episodes_path.read_text() == episodes


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, unbroken, monkeypatch):
    def fail(descriptor):
        if os.fstat(descriptor).st_size > 5000:  # Only a checkpoint is this large.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(DeepMDPError, match="No space left on device"):
        train(tmp_path / "run", at(25, lambda trainer: monkeypatch.setattr(os, "fsync", fail)))
    monkeypatch.undo()
    assert sorted(path.name[-5:] for path in (tmp_path / "run" / "checkpoint").iterdir()) == ["10.pt", "20.pt"]
    assert_same(results(train(tmp_path / "run")), unbroken)


def test_a_non_finite_loss_is_never_saved(tmp_path, unbroken):
    with pytest.raises(DeepMDPError, match="not finite by step 30"):
        train(tmp_path / "run", at(29, lambda trainer: trainer.learner.online.bias.data.fill_(torch.nan)))
    status = RunFolder(tmp_path / "run").read_status()
    assert (status.state, status.checkpoint_step) == ("failed", 20)
    assert_same(results(train(tmp_path / "run")), unbroken)


def test_a_second_job_is_refused_and_harms_nothing(tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(folders, "LOCK_WAIT_SECONDS", 0.05)

    def intrude(trainer):
        assert RunFolder(tmp_path / "run").in_use()
        with pytest.raises(UsageError, match="another job"):
            train(tmp_path / "run")

    assert_same(results(train(tmp_path / "run", at(15, intrude))), unbroken)
    assert not RunFolder(tmp_path / "run").in_use()


def test_repeating_extending_and_changing(tmp_path, unbroken):
    out = train(tmp_path / "run", steps=24, keep_replay=True)
    with pytest.raises(UsageError, match=r"--seed 0 \(not 1\), --rate 0.1 \(not 0.2\)"):
        train(out, rate=0.2, seed=1)
    assert_same(results(train(out, threads=2)), unbroken)
    record = json.loads((out / "config.json").read_text())
    assert [(start["step"], start["threads"]) for start in record["starts"]] == [(0, 1), (24, 2)]
    train(out, at(1, pytest.fail), steps=24)
    with pytest.raises(UsageError, match="cannot be extended"):
        train(out, steps=50)
    assert json.loads((out / "config.json").read_text()) == record


def test_an_unfinished_run_cannot_be_shortened(tmp_path):
    with pytest.raises(UsageError, match="can only grow"):
        train(crash_at(tmp_path / "run", 25).path, steps=15)


def test_checkpoints_also_come_by_the_clock(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", at(6, lambda trainer: 1 / 0), checkpoint_minutes=0)
    assert RunFolder(tmp_path / "run").checkpoint_steps() == [5, 4]


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="not a run folder"):
        train(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "thesis.tex"]


def test_training_leaves_the_callers_torch_as_it_was(tmp_path):
    before = torch.get_rng_state()
    train(tmp_path / "run", threads=2)
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.get_num_threads() == 1


def test_denormals_are_flushed_on_every_thread_and_only_while_training(tmp_path):
    def denormals():
        return int((torch.full([1 << 18], 1e-30) * 1e-10).view(torch.int32).count_nonzero())

    seen = []
    torch.set_num_threads(2)
    try:
        seen.append(denormals())
        train(tmp_path / "run", at(5, lambda _: seen.append(denormals())), threads=2)
        seen.append(denormals())
    finally:
        torch.set_num_threads(1)
    assert seen == [1 << 18, 0, 1 << 18]


def test_one_thread_trains_in_a_process_forked_from_one_with_workers(tmp_path):
    torch.set_num_threads(2)
    torch.ones(1 << 18).sum()
    torch.set_num_threads(1)
    child = multiprocessing.get_context("fork").Process(target=train, args=[tmp_path / "run"])
    child.start()
    child.join(60)
    child.kill()
    assert RunFolder(tmp_path / "run").read_status().state == "finished"


def test_under_nohup_a_hang_up_is_ignored(tmp_path, unbroken):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert_same(results(train(tmp_path / "run", at(5, lambda _: signal.raise_signal(signal.SIGHUP)))), unbroken)
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("code", [errno.EPIPE, errno.EIO])
def test_output_that_fails_does_not_stop_a_run(tmp_path, unbroken, monkeypatch, code):
    class Closed(io.StringIO):
        def write(self, text):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(sys, "stdout", Closed())
    assert_same(results(train(tmp_path / "run", quiet=False)), unbroken)


def test_a_copy_of_only_the_results_is_not_trained_over(tmp_path, unbroken):
    (tmp_path / "unbroken" / "status.json").unlink()
    assert_same(results(train(tmp_path / "unbroken", at(1, pytest.fail))), unbroken)
