"""The rules of Donut World, as functions of whole batches of points."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

INNER, OUTER = 3.0, 6.0
SIDE = 32  # Cells along one track's picture.
CELL = 2 * OUTER / SIDE
ACTIONS = 16
HEADINGS = np.exp(2j * np.pi * np.arange(ACTIONS) / ACTIONS)

# A point (x, y) is the complex number x + iy.
type Points = NDArray[np.complex128]


def _ground() -> Floats:
    rows, cols = np.indices((SIDE, SIDE))
    radius = CELL * np.hypot(rows - SIDE // 2, cols - SIDE // 2)
    return np.select([(radius < INNER) | (radius > OUTER), (radius > 4) & (radius < 5)], [0.0, 0.5], 0.25)


GROUND = _ground()
RING_ROWS, RING_COLS = np.nonzero(GROUND)
CENTRES: Points = CELL * ((RING_COLS + 0.5 - SIDE // 2) - 1j * (RING_ROWS + 0.5 - SIDE // 2))


def start(rng: np.random.Generator, count: int) -> Points:
    """Points at a uniform angle and a uniform radius."""
    return rng.uniform(INNER, OUTER, count) * np.exp(1j * rng.uniform(0, 2 * np.pi, count))


def gusts(rng: np.random.Generator, noise: float, shape: tuple[int, ...]) -> Points:
    """Gaussian pushes whose standard deviation along each axis is `noise` times the step's length."""
    return noise * rng.standard_normal((*shape, 2)).view(np.complex128)[..., 0]


def move(points: Points, actions: Ints, gust: Points | complex = 0j) -> tuple[Points, Floats]:
    """The next points, and the clockwise angle that each move gains."""
    radius = np.abs(points)
    speed = np.clip(np.minimum(radius - INNER, OUTER - radius), 0, 1)
    heading = HEADINGS[actions] + gust
    # A step is never longer than the way to the nearer edge, so no gust can blow the agent off the ring.
    moved = points + speed * heading / np.maximum(np.abs(heading), 1)
    return moved, np.angle(points * moved.conj())


def picture_side(tracks: int) -> int:
    return SIDE if tracks == 1 else 2 * SIDE


def pixel_of(points: Points, track: Ints, tracks: int) -> Ints:
    """The flat index of the pixel that shows each point. Tracks are numbered in reading order."""
    rows = np.clip(np.floor(SIDE // 2 - points.imag / CELL), 0, SIDE - 1).astype(np.int64)
    cols = np.clip(np.floor(SIDE // 2 + points.real / CELL), 0, SIDE - 1).astype(np.int64)
    return (rows + SIDE * (track // 2)) * picture_side(tracks) + cols + SIDE * (track % 2)


def render(pixels: Ints, tracks: int) -> NDArray[np.float32]:
    """One picture for each of the agent's pixels: [count, side, side]."""
    side = picture_side(tracks)
    ground = np.tile(GROUND.astype(np.float32), (side // SIDE, side // SIDE))
    pictures = np.tile(ground.ravel(), (len(pixels), 1))
    pictures[np.arange(len(pixels)), pixels] = 1
    return pictures.reshape(-1, side, side)


def state_pixels(tracks: int) -> Ints:
    """The pixel of each state of the finite version: the on-ring cells of track 0, then of track 1, and so on."""
    return pixel_of(CENTRES, np.arange(tracks)[:, None], tracks).ravel()
