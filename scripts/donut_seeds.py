"""Run Donut World on ten seeds and print the range of each figure.

Usage: python scripts/donut_seeds.py [flags of `deepmdp donut`]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

SEEDS = range(10)


def figures(seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "deepmdp", "donut", "--seed", str(seed), "--out", folder, *sys.argv[1:]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        found = {"seconds": time.perf_counter() - began}
        models = json.loads((Path(folder) / "summary.json").read_text())["models"]
    for model, values in models.items():
        numbers = {**values, **values.get("planning", {})}.items()
        found |= {f"{model} {name}": value for name, value in numbers if isinstance(value, float)}
        if theorems := values.get("theorems"):
            sides = [(theorem["measured"], theorem["bound"]) for theorem in theorems]
            found[f"{model} K_P"] = values["constants"]["K_P"]["value"]
            found[f"{model} bounds broken"] = sum(left > right for left, right in sides if None not in (left, right))
    return found


if __name__ == "__main__":
    columns = defaultdict(list)
    for seed in SEEDS:
        for name, value in figures(seed).items():
            columns[name].append(value)
    for name, values in columns.items():
        print(f"{name:<32}{min(values):8.3f} to {max(values):7.3f}  ", *(f"{value:.3f}" for value in values))
