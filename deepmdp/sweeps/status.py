"""`deepmdp status`."""

from collections import Counter
from pathlib import Path

from deepmdp import text
from deepmdp.errors import DeepMDPError
from deepmdp.runs.folder import RunFolder, find_runs
from deepmdp.sweeps import slurm

_HEADER = ("agent", "game", "seed", "state", "steps", "done", "steps/s", "left", "score", "cause")


def status(root: Path) -> str:
    folders = find_runs(root)
    try:
        queued, warning = slurm.queued(folders), ""
    except DeepMDPError as error:
        queued, warning = set(), f"\nQueued runs show as waiting or stopped: {error}."
    rows = [_row(folder, folder in queued) for folder in folders]
    counts = ", ".join(f"{count:,} {state}" for state, count in Counter(row[3] for row in rows).most_common())
    return (
        f"{text.table(_HEADER, rows, right={2, 4, 5, 6, 7, 8})}\n\n{text.plural(len(rows), 'run')}: {counts}{warning}"
    )


def _row(folder: RunFolder, queued: bool) -> list[str]:
    try:
        record, current = folder.read_record(), folder.read_status()
    except (DeepMDPError, OSError) as error:
        return [str(folder.path), "", "", "unreadable", "", "", "", "", "", str(error)]
    state: str = current.state
    if state != "finished" and folder.in_use():
        state = "running"
    elif state not in ("finished", "failed"):
        state = "queued" if queued else "waiting" if state == "new" else "stopped"
    speed = current.steps_per_second if state == "running" else None
    died = state == "stopped" and current.state == "running"
    return [
        record["name"] or record["agent"],
        record["environment"],
        str(record["seed"]),
        state,
        f"{text.count(current.step)}/{text.count(record['steps'])}",
        f"{min(100 * current.step // record['steps'], 100)}%",
        f"{speed:,.0f}" if speed else "",
        text.duration(max(record["steps"] - current.step, 0) / speed) if speed else "",
        "" if current.score is None else text.number(current.score),
        f"killed; it will resume from step {current.checkpoint_step:,}" if died else current.error or "",
    ]
