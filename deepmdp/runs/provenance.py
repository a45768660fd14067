"""Which code trained a run."""

import json
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = ("torch", "numpy", "ale-py", "gymnasium", "mujoco", "minigrid")
_SOURCE = Path(__file__).resolve().parents[2]


def provenance() -> dict[str, Any]:
    libraries = {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
    return {"version": version("deepmdp"), "commit": _commit(), "libraries": libraries}


def version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _commit() -> str | None:
    """From the checkout, or from pip's record of an install from git. A plain wheel has none."""
    if (_SOURCE / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(_SOURCE), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    for distribution in metadata.distributions(name="deepmdp"):
        return json.loads(distribution.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    return None
