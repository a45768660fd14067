"""File operations that a crash cannot leave half done."""

import json
import os
from pathlib import Path
from typing import Any

from deepmdp.errors import UsageError


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    """After this returns the new content is on disk. Until then the old content is."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error})") from error


def read_log(path: Path) -> bytes:
    """A log without the line that its job may be in the middle of. A missing log is empty."""
    data = path.read_bytes() if path.exists() else b""
    return data[: data.rfind(b"\n") + 1]


def read_text(path: Path) -> str:
    """A file that a person saved."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text; save it with that encoding") from error
