"""Time `deepmdp status` and `deepmdp report` on made-up run folders of a full sweep's size.

Usage: python scripts/time_report.py DIR [SEEDS]. Three seeds make 360 runs, which take 1.1 GB.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from atari.config import AtariConfig
from deepmdp.games import GAME_SETS
from deepmdp.runs.folder import RunFolder, Status

EPISODES, STEPS, VARIANTS = 50_000, 50_000_000, 7


def logs(rng: np.random.Generator) -> tuple[str, str]:
    steps = np.sort(rng.integers(STEPS, size=EPISODES))
    scores = rng.poisson(rng.uniform(2_000, 6_000) * np.sqrt(steps / STEPS))
    rows = "".join(f"{step},{4 * step},{score},1000,0\n" for step, score in zip(steps, scores, strict=True))
    names = ["steps_per_second", "score", "epsilon", "loss/c51", "loss/reward", "loss/transition", "latent/norm"]
    names += ["latent/spread", "latent/live_fraction", "latent/rank"]
    points = (
        {"step": step, "frames": 4 * step} | {name: rng.uniform(0.6, 0.7) for name in names}
        for step in range(10_000, STEPS + 1, 10_000)
    )
    return "step,frames,score,length,truncated\n" + rows, "".join(json.dumps(point) + "\n" for point in points)


if __name__ == "__main__":
    root, seeds = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3
    rng = np.random.default_rng(0)
    variants = [logs(rng) for _ in range(VARIANTS)]
    for agent, game, seed in (
        (a, g, s) for a in ("c51", "deepmdp") for g in GAME_SETS["dopamine60"] for s in range(seeds)
    ):
        folder, (episodes, metrics) = (
            RunFolder(root / "runs" / agent / game / f"seed{seed}"),
            variants[rng.integers(VARIANTS)],
        )
        if not folder.exists():
            with folder.claimed():
                folder.write_config(AtariConfig.resolve({"game": game, "agent": agent, "seed": seed}))
                folder.write_status(Status("running", STEPS, STEPS, 5000.0, 1.0))
                folder.episodes_path.write_text(episodes)
                folder.metrics_path.write_text(metrics)
    for command in (["status", root / "runs"], ["report", root / "runs", "--out", root / "report"]):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "deepmdp", *command], check=True, stdout=subprocess.DEVNULL)
        print(f"{command[0]} on {120 * seeds} runs: {time.perf_counter() - began:.1f} s", flush=True)
