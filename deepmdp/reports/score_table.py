"""CSV files of scores, as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deepmdp.errors import UsageError
from deepmdp.files import read_text
from deepmdp.games import find_game
from deepmdp.reports.scores import RunScores

COLUMNS = ("agent", "game", "seed", "frames", "score")
_DELIMITERS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@")
_SPACES = str.maketrans({"−": "-"} | dict.fromkeys(" _'’"))
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?"
# By decimal mark: the pattern of a number, and the mark between its thousands.
_STYLES = {point: (re.compile(_NUMBER.format(point=point, group=group)), group) for point, group in (".,", ",.")}


def as_text(name: str) -> str:
    """`name` as a CSV cell that a spreadsheet will not run as a formula."""
    return "'" + name if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def read_score_table(path: Path) -> list[RunScores]:
    delimiter, lines, rows = _read_rows(path)
    agents, games, seeds, frame_cells, score_cells = zip(*rows, strict=True)
    frames = _numbers(path, "frames", frame_cells, lines, delimiter, whole=True)
    scores = _numbers(path, "score", score_cells, lines, delimiter, whole=False)
    spellings: dict[str, str] = {}
    agent_of = {
        cell: spellings.setdefault(cell.lower().rstrip("."), _from_text(cell)) for cell in dict.fromkeys(agents)
    }
    game_of = {cell: find_game(cell) or _from_text(cell).lower() for cell in set(games)}
    seed_of = {cell: re.sub(r"^0*(\d+?)(?:[.,]0*)?$", r"\1", _from_text(cell)) for cell in set(seeds)}
    groups: dict[tuple[str, str, str], dict[float, int]] = defaultdict(dict)
    for row, (agent, game, seed, frame) in enumerate(zip(agents, games, seeds, frames, strict=True)):
        first = groups[agent_of[agent], game_of[game], seed_of[seed]].setdefault(frame, row)
        if first != row:
            raise UsageError(f"{path}, line {lines[row]}: same agent, game, seed and frames as line {lines[first]}")
    runs = []
    for key, points in groups.items():
        times = sorted(points)
        values = np.array([scores[points[time]] for time in times])
        origin = f"{path}, line {lines[min(points.values())]}"
        runs.append(RunScores(*key, origin, np.array(times, np.int64), values, int(times[-1])))
    return runs


def _read_rows(path: Path) -> tuple[str, list[int], list[list[str]]]:
    """The delimiter, and the line number and five cells of each row."""
    source = io.StringIO(unicodedata.normalize("NFKC", read_text(path)))
    skipped, delimiter, header = _find_header(path, source)
    positions = [header.index(column) for column in COLUMNS]
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    lines, rows = [], []
    try:
        for cells in reader:
            place = skipped + reader.line_num
            row = [cells[position].strip() if position < len(cells) else "" for position in positions]
            if not any(row) or (row[4].lower() == "score" and tuple(map(str.lower, row)) == COLUMNS):
                continue  # An empty row, or the header again where files were joined.
            if "".join(cells[len(header) :]).strip():
                raise UsageError(f"{path}, line {place}: more cells than columns; quote values that hold {delimiter!r}")
            if not all(row):
                raise UsageError(f"{path}, line {place}: {COLUMNS[row.index('')]} is empty")
            lines.append(place)
            rows.append(row)
    except csv.Error as error:
        raise UsageError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    if not rows:
        raise UsageError(f"{path} has no scores below its header on line {skipped}")
    return delimiter, lines, rows


def _find_header(path: Path, source: io.StringIO) -> tuple[int, str, list[str]]:
    nearest: list[str] = list(COLUMNS)
    for number, line in zip(range(1, 101), source, strict=False):
        for delimiter in _DELIMITERS:
            cells = [
                cell.strip().lower()
                for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            ]
            missing = [column for column in COLUMNS if column not in cells]
            if repeated := [column for column in COLUMNS if not missing and cells.count(column) > 1]:
                raise UsageError(f"{path}, line {number}: two columns are named {repeated[0]}")
            if not missing:
                return number, delimiter, cells
            nearest = min(nearest, missing, key=len)
    raise UsageError(f"{path}: no header row with the columns {', '.join(COLUMNS)}; missing {', '.join(nearest)}")


def _numbers(
    path: Path, column: str, cells: Sequence[str], lines: Sequence[int], delimiter: str, whole: bool
) -> list[float]:
    """Read a column under each decimal mark, and accept it where only one reading holds throughout."""
    distinct = list(dict.fromkeys(cells))
    # In a comma-separated file, a decimal comma is in question only once some value holds a comma.
    marks = ".," if delimiter != "," or any("," in cell for cell in distinct) else "."
    readings = [{cell: _number(cell, mark, whole) for cell in distinct} for mark in marks]
    sound = [reading for reading in readings if not any(map(math.isnan, reading.values()))]
    if not sound:
        nearest = min(readings, key=lambda reading: sum(map(math.isnan, reading.values())))
        cell = next(cell for cell, value in nearest.items() if math.isnan(value))
        problem = "is not a whole number of frames" if whole else "is not a number"
    elif sound[0] != sound[-1]:
        cell = next(cell for cell in distinct if sound[0][cell] != sound[-1][cell])
        problem = f"could be {sound[0][cell]:g} or {sound[-1][cell]:g}; save it with no marks between thousands"
    else:
        return [sound[0][cell] for cell in cells]
    raise UsageError(f"{path}, line {lines[cells.index(cell)]}: {column} {cell!r} {problem}")


def _number(cell: str, point: str, whole: bool) -> float:
    pattern, group = _STYLES[point]
    cell = cell.translate(_SPACES)
    value = float(cell.replace(group, "").replace(point, ".")) if pattern.fullmatch(cell) else math.nan
    return value if abs(value) < 1e15 and (not whole or (value >= 0 and value.is_integer())) else math.nan
