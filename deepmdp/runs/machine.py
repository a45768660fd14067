"""What this process may use, found without torch."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

MOST_DEFAULT_THREADS = 8  # A batch of 32 cannot keep more busy.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    """Bytes that can still be taken, within any limit that a container or a cluster job sets."""
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - own for limit in _control_group_limits())])


def _control_group_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, version 2.
        for level in (Path(group), *Path(group).parents):
            file = root / controllers / level.relative_to("/") / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                yield int(text)


def has_nvidia_gpu() -> bool:
    """Whether the driver shows a GPU that the user has not hidden."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(Path("/dev").glob("nvidia[0-9]*"))
