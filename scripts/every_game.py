"""Train each of the 60 benchmark games for a few updates, stop, resume, and check that the losses are finite."""

import json
import math
import sys
import tempfile

import atari
from deepmdp.games import GAME_SETS

SMALL = {"envs": 1, "warmup_steps": 100, "batch_size": 4, "update_period": 8, "threads": 1, "quiet": True}


def last_metrics(game: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        atari.train(game, folder, steps=124, keep_replay=True, **SMALL)
        run = atari.resume(folder, steps=148, keep_replay=False, quiet=True)
        return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])


if __name__ == "__main__":
    games, failures = sys.argv[1:] or GAME_SETS["dopamine60"], 0
    for game in games:
        losses = {name: value for name, value in last_metrics(game).items() if name.startswith("loss/")}
        failures += len(losses) != 3 or not all(map(math.isfinite, losses.values()))
        print(f"{game:<20}", *(f"{name} {value:.3f}" for name, value in losses.items()), flush=True)
    print(f"{len(games) - failures} passed, {failures} failed")
    sys.exit(failures > 0)
