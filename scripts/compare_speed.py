"""Time other C51 implementations and ours in turns, and print our speed as a ratio to each.

Usage: python scripts/compare_speed.py [--game Pong] [--rounds 3] NAME=COMMAND…
Each COMMAND gets the game as its last argument and prints its steady-state steps per second.
"""

import argparse
import shlex
import statistics
import subprocess
import sys

OURS = {
    "c51": "--agent c51",
    "deepmdp": "--agent deepmdp",
    "c51 × 2": "--agent c51 --runs 2",
    "c51 float32": "--agent c51 --precision float32",
}


def speed(command: list[str]) -> float:
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", metavar="NAME=COMMAND")
    parser.add_argument("--game", default="Pong")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    peers = {name: shlex.split(command) for name, command in (peer.split("=", 1) for peer in options.peers)}
    bench = [sys.executable, "-m", "deepmdp", "bench", "--seconds", "8"]
    ours = {name: [*bench, *flags.split(), "--game"] for name, flags in OURS.items()}
    commands = peers | ours
    rounds = [
        {name: speed([*command, options.game]) for name, command in commands.items()} for _ in range(options.rounds)
    ]
    medians = {name: statistics.median(speeds[name] for speeds in rounds) for name in commands}
    for name, median in medians.items():
        ratios = "".join(f"  {median / medians[peer]:.2f}× {peer}" for peer in peers if name in ours)
        print(f"{name:<12}{median:8.1f} steps/s {[speeds[name] for speeds in rounds]}{ratios}")
