"""The outer loop of every suite: resume, train, log, evaluate, checkpoint, finish."""

import contextlib
import math
import os
import shlex
import shutil
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from deepmdp import text
from deepmdp.errors import DeepMDPError, Interrupted
from deepmdp.runs import checkpoints, seeding, signals
from deepmdp.runs.checkpoints import DamagedCheckpoint
from deepmdp.runs.config import RunConfig
from deepmdp.runs.folder import RunFolder
from deepmdp.runs.hardware import Hardware
from deepmdp.runs.logs import Logs, append_evaluation
from deepmdp.runs.progress import REDRAW_SECONDS, Progress
from deepmdp.runs.provenance import provenance
from deepmdp.runs.trainer import Trainer

RECENT_EPISODES = 100
STATUS_SECONDS = 15.0


def train[Config: RunConfig](
    config: Config,
    out: str | os.PathLike[str],
    make_trainer: Callable[[Config, Hardware, Path], Trainer],
    quiet: bool = False,
) -> Path:
    """Bring the run in `out` to `config.steps`, from wherever it is."""
    folder = RunFolder(out)
    progress = Progress(config.steps, quiet)
    if folder.needs_training(config):
        config.check_installed()
        with folder.claimed():
            if folder.needs_training(config):  # Another job may have moved it on before we had the lock.
                _train(config, folder, make_trainer, progress)
    progress.say(f"{folder.path} is finished, at {folder.read_status().step:,} steps.")
    return folder.path


def resume[Config: RunConfig](
    run: str | os.PathLike[str],
    kind: type[Config],
    changes: Mapping[str, Any],
    make_trainer: Callable[[Config, Hardware, Path], Trainer],
    quiet: bool = False,
) -> Path:
    return train(RunFolder(run).read_config(kind, changes), run, make_trainer, quiet)


def _train[Config: RunConfig](
    config: Config, folder: RunFolder, make_trainer: Callable[[Config, Hardware, Path], Trainer], progress: Progress
) -> None:
    with _failure_recorded(folder):
        hardware = Hardware.choose(config)
        with hardware.activated():
            torch.manual_seed(seeding.derive(config.seed, "torch"))
            with contextlib.closing(make_trainer(config, hardware, folder.checkpoint_dir)) as trainer:
                _Run(config, folder, trainer, hardware, progress).complete()
    if not config.keep_replay:
        shutil.rmtree(folder.checkpoint_dir, ignore_errors=True)


@contextlib.contextmanager
def _failure_recorded(folder: RunFolder) -> Iterator[None]:
    try:
        try:
            yield
        except OSError as error:
            raise DeepMDPError(
                f"cannot go on in {folder.path}: {error.strerror or error}. "
                "Any earlier checkpoint is intact; fix that and repeat the command"
            ) from error
        except torch.OutOfMemoryError as error:
            raise DeepMDPError(
                "the GPU is out of memory. Any earlier checkpoint is intact; free some and repeat the command"
            ) from error
    except Exception as error:
        with contextlib.suppress(OSError):  # The disk may be what failed.
            status = folder.read_status()
            if folder.exists() and status.state != "finished":
                status.state = "failed"
                status.error = str(error) if isinstance(error, DeepMDPError) else repr(error)
                folder.write_status(status)
        raise


class _Run:
    def __init__(
        self, config: RunConfig, folder: RunFolder, trainer: Trainer, hardware: Hardware, progress: Progress
    ) -> None:
        self.hardware = hardware
        self.config, self.folder, self.trainer, self.progress = config, folder, trainer, progress
        self.status = folder.read_status()
        self.scores: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.shown: dict[str, float] = {}

    def complete(self) -> None:
        self._restore()
        step, hardware = self.trainer.step, self.hardware
        if hardware.device.type == "cuda":
            torch.cuda.manual_seed(seeding.derive(self.config.seed, "cuda", step))
        with signals.deferred() as received:
            self.folder.write_config(self.config, {"step": step, **provenance(), **hardware.describe()})
            self.status.state, self.status.checkpoint_step, self.status.error = "running", step, None
            self._write_status()
            self.logs = Logs(self.folder, step, self.config.frames_per_step)
            self.progress.say(f"{'Resuming' if step else 'Training'} {self.config.title} ({hardware})")
            with contextlib.closing(self.logs), self.progress:
                self._loop(received)
                if self.trainer.step < self.config.steps:
                    self._interrupt(received[0])
                self._finish()

    def _restore(self) -> None:
        """Load the newest sound checkpoint. A run that ever had one never starts again from zero."""
        damaged: dict[int, DamagedCheckpoint] = {}
        for step in self.folder.checkpoint_steps():
            self.progress.say(f"Loading the checkpoint of step {step:,}")
            try:
                state = checkpoints.load(self.folder.checkpoint_path(step))
                self.trainer.load_state_dict(state["trainer"])
            except DamagedCheckpoint as error:
                damaged[step] = error
                continue
            self.trainer.learner.load_state_dict(state["learner"])
            self.trainer.step, self.trainer.rng.bit_generator.state = step, state["numpy_rng"]
            torch.set_rng_state(state["torch_rng"])
            self.scores.extend(state["scores"])
            for bad_step, problem in damaged.items():
                self.progress.say(f"{problem}, so the run goes back to step {step:,}")
                bad = self.folder.checkpoint_path(bad_step)
                bad.replace(bad.with_suffix(".damaged"))
            return
        if damaged or self.status.checkpoint_step:
            cause = next(iter(damaged.values()), f"the checkpoint of step {self.status.checkpoint_step:,} is missing")
            raise DeepMDPError(f"cannot resume: {cause}, and no other is sound; restore it or choose another --out")

    def _loop(self, received: list[int]) -> None:
        config, trainer = self.config, self.trainer
        self.logged = (time.perf_counter(), trainer.step)
        self.marks = deque([self.logged], maxlen=40)
        self.checkpoint_time = self.logged[0]
        while trainer.step < config.steps and not received:
            before = trainer.step
            for episode in trainer.advance():
                self.logs.episode(trainer.step, episode)
                self.scores.append(episode.score)
            last = trainer.step >= config.steps
            if last or _passed(config.log_steps, before, trainer.step):
                self._log()
            if _passed(config.eval_steps, before, trainer.step):
                self._evaluate()
            now = time.perf_counter()
            overdue = now - self.checkpoint_time >= 60 * config.checkpoint_minutes
            if not last and (overdue or _passed(config.checkpoint_steps, before, trainer.step)):
                self._checkpoint()
            if now - self.marks[-1][0] >= REDRAW_SECONDS:
                self._show(log=False)
            if now - self.status_time >= STATUS_SECONDS:
                self._write_status()

    def _log(self) -> None:
        self._check_finite()
        measured = self.trainer.measure()
        (then, first_step), self.logged = self.logged, (time.perf_counter(), self.trainer.step)
        speed = (self.trainer.step - first_step) / (self.logged[0] - then)
        self.logs.metrics(self.trainer.step, {"steps_per_second": speed, **self._recent_score(), **measured})
        self.shown = {key: value for key, value in measured.items() if key.startswith(("loss/", "latent/live"))}
        self._show(log=True, speed=speed)

    def _evaluate(self) -> None:
        step = self.trainer.step
        with self.hardware.own_random_state():
            seed = seeding.derive(self.config.seed, "evaluation", step)
            episodes = self.trainer.play(self._weights(), self.config.eval_episodes, seed)
        append_evaluation(self.folder, step, step * self.config.frames_per_step, episodes)
        score = statistics.fmean(episode.score for episode in episodes)
        self.logs.scalars(step, {"evaluation/score": score})
        self.progress.say(f"Evaluation at step {step:,}: {text.number(score)}")

    def _checkpoint(self) -> None:
        if self.trainer.step == self.status.checkpoint_step:
            return
        self._check_finite()
        self.logs.sync()
        state = {
            "trainer": self.trainer.state_dict(),
            "learner": self.trainer.learner.state_dict(),
            "weights": self._weights(),  # Views of the learner's tensors, so they take no space.
            "numpy_rng": self.trainer.rng.bit_generator.state,
            "torch_rng": torch.get_rng_state(),
            "scores": list(self.scores),
        }
        self.trainer.prune(checkpoints.commit(self.folder, self.trainer.step, state))
        self.status.checkpoint_step, self.checkpoint_time = self.trainer.step, time.perf_counter()
        self._write_status()

    def _interrupt(self, signal_number: int) -> None:
        self._checkpoint()
        self.status.state = "interrupted"
        self._write_status()
        command = f"deepmdp resume {shlex.quote(str(self.folder.path))}"
        raise Interrupted(f"stopped and saved at step {self.trainer.step:,}; continue with: {command}", signal_number)

    def _finish(self) -> None:
        if self.config.keep_replay:
            self._checkpoint()
        self.logs.sync()
        weights = {name: tensor.cpu().contiguous() for name, tensor in self._weights().items()}
        checkpoints.save(self.folder.model_path, weights)
        self.status.state = "finished"
        self._write_status()

    def _weights(self) -> dict[str, Tensor]:
        learner = self.trainer.learner
        exact = learner.optimiser.exact_weights
        return dict(exact(learner.online) | exact(learner.objective, prefix="objective."))

    def _check_finite(self) -> None:
        """Comes before every log point and checkpoint, so that a diverged run never replaces a sound one."""
        tensors = [tensor for tensor in self.trainer.learner.state_dict().values() if tensor.is_floating_point()]
        if not math.isfinite(torch.stack([tensor.sum(dtype=torch.float32) for tensor in tensors]).sum()):
            raise DeepMDPError(
                f"the loss is not finite by step {self.trainer.step:,}; any earlier checkpoint is intact. "
                "Try a lower --learning-rate or lower loss weights in a new folder"
            )

    def _recent_score(self) -> dict[str, float]:
        return {"score": statistics.fmean(self.scores)} if self.scores else {}

    def _show(self, log: bool, speed: float | None = None) -> None:
        now, step = time.perf_counter(), self.trainer.step
        self.status.steps_per_second = speed = speed or (step - self.marks[0][1]) / (now - self.marks[0][0])
        self.marks.append((now, step))
        position = f"{text.count(step)}/{text.count(self.config.steps)} steps"
        if self.config.frames_per_step > 1:
            position += f" ({text.count(step * self.config.frames_per_step)} frames)"
        headline = f"{position} | {self.progress.pace(step, speed)}"
        self.progress.show(step, headline, {**self._recent_score(), **self.shown}, log)

    def _write_status(self) -> None:
        self.status.step, self.status.score = self.trainer.step, self._recent_score().get("score")
        self.folder.write_status(self.status)
        self.status_time = time.perf_counter()


def _passed(period: int, before: int, after: int) -> bool:
    """Whether a multiple of `period` lies in (before, after]. Several environments step over exact multiples."""
    return period > 0 and after // period > before // period
