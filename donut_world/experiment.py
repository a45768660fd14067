"""`deepmdp donut`: train unless the folder holds the models already, then analyse and draw."""

import os
from pathlib import Path
from typing import Any

import torch

from deepmdp.errors import UsageError
from deepmdp.runs import checkpoints, seeding
from deepmdp.runs.hardware import Hardware
from deepmdp.settings import refuse_changes
from donut_world import outputs, training
from donut_world.analysis import TITLES, analyse
from donut_world.config import DonutConfig
from donut_world.experience import collect
from donut_world.training import Snapshots

FORMAT_VERSION = 1


def run(out: str | os.PathLike[str], *, quiet: bool = False, **settings: Any) -> dict[str, Any]:
    """`deepmdp donut`, with its flags as keyword arguments. Returns the content of summary.json."""
    folder = Path(out)
    saved = folder / "models.pt"
    if folder.exists() and not saved.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not a Donut World folder; choose another --out")
    # These tensors are so small that a second thread only adds overhead.
    with Hardware(threads=1).activated():
        if saved.exists():
            config, trained = _load(saved, settings)
        else:
            config = DonutConfig.resolve(settings)
            trained = _train(config, quiet)
            _save(saved, config, trained)
        for name, objective in config.presets().items():
            if name not in trained:
                torch.manual_seed(seeding.derive(config.seed, "torch"))
                trained[name] = _last(training.train_preset(objective, config, quiet))
                _save(saved, config, trained)
        # Without --agent, every saved model is drawn.
        trained = {name: trained[name] for name in trained if not config.agent or name in {*TITLES, *config.presets()}}
        if not quiet:
            print(f"Analysing and drawing the models in {saved}", flush=True)
        torch.manual_seed(seeding.derive(config.seed, "analysis"))
        analysis = analyse(config, trained)
    outputs.write_all(analysis, folder)
    if not quiet:
        print(f"\n{outputs.for_terminal(analysis)}\n\nOpen {folder / 'index.html'}")
    return analysis.summary()


def _train(config: DonutConfig, quiet: bool) -> dict[str, Snapshots]:
    experience = collect(config)
    torch.manual_seed(seeding.derive(config.seed, "torch"))
    trained = {"deepmdp": training.train_deepmdp(experience, config, stochastic=False, quiet=quiet)}
    if config.noise:
        trained["stochastic"] = training.train_deepmdp(experience, config, stochastic=True, quiet=quiet)
    return {**trained, "autoencoder": _last(training.train_autoencoder(experience, config, quiet))}


def _last(snapshots: Snapshots) -> Snapshots:
    return {max(snapshots): snapshots[max(snapshots)]}


def _save(path: Path, config: DonutConfig, trained: dict[str, Snapshots]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    checkpoints.save(
        path, {"format_version": FORMAT_VERSION, "settings": config.learning_settings(), "models": trained}
    )


def _load(path: Path, given: dict[str, Any]) -> tuple[DonutConfig, dict[str, Snapshots]]:
    stored = checkpoints.load(path)
    if stored["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer deepmdp; upgrade to open it")
    config = DonutConfig.resolve({**stored["settings"], **given})
    refuse_changes(path.parent, DonutConfig.resolve(stored["settings"]), config)
    return config, stored["models"]
