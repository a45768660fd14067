"""Add runs to a table of scores, in windows of 100,000 frames, and print their means by million.

A run that the table has already is replaced only by one as long, so a sweep can be shared between machines.
Usage: python scripts/record_scores.py TABLE.csv FOLDER…
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from deepmdp.reports import sources
from deepmdp.reports.score_table import COLUMNS
from deepmdp.reports.scores import MILLION, million_windows

WINDOW = 100_000

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    table, *folders = map(Path, sys.argv[1:])
    recorded = sources.load([table], []) if table.exists() else []
    curves = {(run.agent, run.game, run.seed): dict(zip(run.frames, run.scores, strict=True)) for run in recorded}
    for run in sources.load(folders, []):
        key, edges = (run.agent, run.game, run.seed), np.arange(0, run.reached + 1, WINDOW)
        if edges[-1] >= max(curves.get(key, [WINDOW])):
            curves[key] = dict(zip(edges[1:], run.window_means(edges), strict=True))
        if run.reached >= MILLION:
            print(run, *(f"{mean:,.1f}" for mean in run.window_means(million_windows(run.reached))), sep="  ")
    points = sorted((*key, *point) for key, curve in curves.items() for point in curve.items())
    pd.DataFrame(points, columns=COLUMNS).dropna().round(2).to_csv(table, index=False)
