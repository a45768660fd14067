"""What a report knows about one run."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
MILLION = 1_000_000
DOPAMINE_PREFIX = "dopamine-"


@dataclasses.dataclass
class RunScores:
    agent: str
    game: str
    seed: str
    origin: str  # Where it was read, for messages.
    frames: NDArray[np.int64]  # Ascending.
    scores: Floats
    reached: int
    is_episodes: bool = False
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that affect learning, where known.
    diagnostics: dict[str, tuple[Floats, Floats]] = dataclasses.field(default_factory=dict)  # Frames and values.

    def __str__(self) -> str:
        return f"{self.agent} on {self.game}, seed {self.seed}"

    @property
    def is_dopamines(self) -> bool:
        """Then each point is a mean over the million frames before it. The name says so in a CSV file too."""
        return self.agent.startswith(DOPAMINE_PREFIX)

    def window_means(self, edges: NDArray[Any], values: Floats | None = None) -> Floats:
        """The mean score, or value, of the points with edges[i] < frames ≤ edges[i + 1]; NaN where there is none."""
        values = self.scores if values is None else values
        cuts = np.searchsorted(self.frames, edges, side="right")
        counts = np.diff(cuts)
        means = np.full(len(counts), np.nan)
        if counts.any():
            means[counts > 0] = np.add.reduceat(values[: cuts[-1]], cuts[:-1][counts > 0]) / counts[counts > 0]
        return means

    def last_score(self, budget: int) -> float:
        return float(self.scores[np.searchsorted(self.frames, budget, side="right") - 1])


def final_window(budget: int, grain: int) -> NDArray[np.int64]:
    """The last tenth, widened to start at a multiple of `grain`."""
    return np.array([9 * budget // 10 // grain * grain, budget])


def million_windows(budget: int) -> NDArray[np.int64]:
    """Whole millions only: a short last window would be the noisiest, and so too often the best."""
    return np.append(-1, np.arange(MILLION, budget + 1, MILLION) if budget >= MILLION else budget)


def even_windows(end: int, count: int) -> NDArray[np.int64]:
    return np.append(-1, np.unique(np.arange(1, count + 1) * end // count))
