"""Independent random streams from one run seed."""

import zlib

import numpy as np


def _sequence(seed: int, purpose: str, indices: tuple[int, ...]) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices))


def generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose, indices))


def derive(seed: int, purpose: str, *indices: int) -> int:
    """A seed below 2³⁰, for a library that takes an integer."""
    return int(_sequence(seed, purpose, indices).generate_state(1)[0]) >> 2
