"""An episode in colour, made by playing its actions again."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atari.config import FRAME_SKIP, AtariConfig
from atari.emulator import make_vector_env
from deepmdp.errors import DeepMDPError, UsageError

CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
SCREEN_HEIGHT, SCREEN_WIDTH = 210, 160
VIDEO_SIZE = (640, 420)  # The console's pixels were about twice as wide as they were tall.
CONSOLE_HERTZ = 60


class Recording(NamedTuple):
    emulator_seed: int
    actions: bytes


def check_path(path: Path) -> None:
    if path.suffix.lower() not in CODECS:
        raise UsageError(f"--video must end in {' or '.join(CODECS)}, not {path.name!r}")
    path.parent.mkdir(parents=True, exist_ok=True)


def replay(config: AtariConfig, recording: Recording) -> Iterator[tuple[NDArray[np.uint8], int]]:
    """The RGB screen at each decision, and the reward that the decision earned."""
    env = make_vector_env(config, 1, 1, grayscale=False, img_height=SCREEN_HEIGHT, img_width=SCREEN_WIDTH)
    screens: NDArray[np.uint8]
    screens, _ = env.reset(seed=np.array([recording.emulator_seed]))
    for action in recording.actions:
        shown = screens[0, 0]
        screens, rewards, *_ = env.step(np.array([action]))
        yield shown, int(rewards[0])


def write(path: Path, config: AtariConfig, recording: Recording) -> None:
    import cv2  # Slow to import, and training never needs it.

    codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()])
    writer = cv2.VideoWriter(str(path), codec, CONSOLE_HERTZ / FRAME_SKIP, VIDEO_SIZE)
    if not writer.isOpened():
        raise DeepMDPError(f"cannot write the video to {path}; the scores are saved")
    try:
        for screen, _ in replay(config, recording):
            writer.write(cv2.resize(screen[:, :, ::-1], VIDEO_SIZE, interpolation=cv2.INTER_NEAREST))
    finally:
        writer.release()
