"""Atomic, checksummed files of tensors, and the two newest checkpoints of a run."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from deepmdp.errors import DeepMDPError
from deepmdp.files import write_atomically
from deepmdp.runs.folder import RunFolder

KEPT = 2


class DamagedCheckpoint(DeepMDPError):
    pass


def save(path: Path, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # Given a file, torch reports a full disk as an obscure RuntimeError.
    torch.save(state, buffer)
    write_atomically(path, buffer.getbuffer())


def load(path: Path) -> dict[str, Any]:
    data = io.BytesIO(path.read_bytes())
    try:
        # torch writes checksums but does not verify them.
        if entry := zipfile.ZipFile(data).testzip():
            raise zipfile.BadZipFile(entry)
        data.seek(0)
        return torch.load(data, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # Damaged bytes can raise nearly anything in a parser.
        raise DamagedCheckpoint(f"{path} is damaged") from error


def commit(folder: RunFolder, step: int, state: dict[str, Any]) -> int:
    """Save a checkpoint, drop the old ones, and return the step of the oldest that remains."""
    folder.checkpoint_dir.mkdir(exist_ok=True)
    save(folder.checkpoint_path(step), state)
    steps = folder.checkpoint_steps()
    for old in steps[KEPT:]:
        folder.checkpoint_path(old).unlink()
    return steps[:KEPT][-1]


def filled[Module: torch.nn.Module](module: Module, weights: Mapping[str, torch.Tensor], prefix: str = "") -> Module:
    """`module`, loaded with its part of a run's weights."""
    module.load_state_dict({name: weights[prefix + name] for name in module.state_dict()})
    return module


def load_weights(folder: RunFolder) -> tuple[int, dict[str, torch.Tensor]]:
    """The step and weights of a finished run or, for another, of its newest sound checkpoint."""
    status = folder.read_status()
    if status.state == "finished" or (folder.model_path.exists() and not folder.checkpoint_steps()):
        return status.step, load(folder.model_path)
    problem = "it has no checkpoint yet"
    for step in folder.checkpoint_steps():
        try:
            return step, load(folder.checkpoint_path(step))["weights"]
        except DamagedCheckpoint as error:
            problem = str(error)
    raise DeepMDPError(f"cannot load an agent from {folder.path}: {problem}")
