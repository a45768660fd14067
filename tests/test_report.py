import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, in_browser, start_python

import deepmdp
from atari.config import AtariConfig
from deepmdp.errors import UsageError
from deepmdp.reports import curves, figures, sources, tables
from deepmdp.reports.comparison import compare
from deepmdp.reports.config import ReportOptions
from deepmdp.runs.folder import RunFolder, Status

CLEAN = """agent,game,seed,frames,score
c51,ms_pacman,0,1000000,1307.3
c51,ms_pacman,1,1000000,1407.3
deepmdp,ms_pacman,0,1000000,2021.73
deepmdp,ms_pacman,1,1000000,2021.73
"""


def compared(*paths, **options):
    notes = []
    return compare(sources.load(paths, notes), ReportOptions.resolve(options), notes)


def table(directory, content, name="scores.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def make_run(root, episodes, step, agent="c51", seed=0, game="pong", **settings):
    """`episodes` are (frames, score)."""
    folder = RunFolder(root / agent / game / str(seed))
    folder.path.mkdir(parents=True)
    folder.write_config(AtariConfig.resolve({"game": game, "agent": agent, "seed": seed, **settings}))
    folder.write_status(Status("running", step))
    rows = "".join(f"{frames // 4},{frames},{score},9,0\n" for frames, score in episodes)
    folder.episodes_path.write_text("step,frames,score,length,truncated\n" + rows + "99999999,3999")
    points = [{"step": at, "frames": 4 * at, "latent/rank": at % 7} for at in (step // 2, step)]
    folder.metrics_path.write_text("".join(json.dumps(point) + "\n" for point in points))


SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1000000", "1.000.000"),
    "thousands": CLEAN.replace("1000000", '"1,000,000"').replace("1307.3", '"1,307.3"'),
    "title and empty rows": "Results, March,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    "upper case": CLEAN.upper().replace("MS_PACMAN", "MsPacman").replace(",", ", "),
    "floats": CLEAN.replace("1000000", "1.00E+06").replace(",0,", ",0.0,"),
    "other columns": "".join(",".join(["x", *line.split(",")[::-1]]) + "\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_spreadsheets_save_it(form, tmp_path):
    (row,) = compared(table(tmp_path, SAVED_AS[form])).per_game
    assert (row.game, row.agent, row.seeds) == ("ms_pacman", "deepmdp", (2, 2))
    assert (row.baseline_score, row.improvement.value) == pytest.approx((1357.3, 10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "C51,MsPacman,1,1e6,3\n", "scores.csv, line 6: same agent, game, seed and frames as line 3"),
        (CLEAN.replace("1407.3", "n/a"), "scores.csv, line 3: score 'n/a' is not a number"),
        (CLEAN.replace("1407.3", "nan"), "line 3: score 'nan' is not a number"),
        (CLEAN.replace("1407.3", ""), "line 3: score is empty"),
        (CLEAN.replace("1407.3", "1407,3"), "line 3: more cells than columns"),
        (CLEAN.replace("1,1000000", "1,-5"), "line 3: frames '-5' is not a whole number"),
        ("agent;game;seed;frames;score\nc51;pong;0;5;1.234\n", "line 2: score '1.234' could be 1.234 or 1234"),
        (CLEAN.replace("seed", "run"), "missing seed"),
        (
            CLEAN.replace("c51", "dqn"),
            "no run of the baseline 'c51' in .*scores.csv, where the agents are deepmdp, dqn",
        ),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_bad_table_is_named_with_the_place_and_writes_nothing(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        deepmdp.report(table(tmp_path, content), tmp_path / "report")
    assert not (tmp_path / "report").exists()


def test_a_running_sweep_is_compared_at_the_common_budget(tmp_path):
    make_run(tmp_path, [(900, 99), (904, 1), (904, 2), (1000, 6), (1200, 99)], 500)
    make_run(tmp_path, [(400, 99), (800, 5)], 250, seed=1)
    make_run(tmp_path, [(960, 14.6)], 300, "deepmdp")
    make_run(tmp_path, [], 10, "deepmdp", seed=1)
    make_run(tmp_path, [(8, 1)], 2, "deepmdp", game="qbert")
    found = compared(tmp_path, tmp_path / "c51")
    assert (found.budget, found.per_game) == (
        1000,
        [("pong", "deepmdp", 14.6, 4, (1, 2), (pytest.approx(30.028, abs=1e-3), None, None))],
    )
    for note in (
        "no finished episode yet: deepmdp on pong, seed 1",
        "no run of c51 to compare with: qbert",
        "deepmdp is missing runs: pong (seed 1)",
        "budget is set by c51 on pong, seed 1",
        "none in the scoring window: c51 on pong, seed 1",
    ):
        assert note in " ".join(found.notes)
    assert "short of 1,200 frames: c51 on pong, seed 1" in " ".join(compared(tmp_path, budget="1.2k").notes)


def test_a_run_on_dopamines_own_curve_is_not_ahead_of_it(tmp_path):
    # Both score their frames in millions. Dopamine gives each million's mean, and we give every tenth of one.
    rows = [f"dopamine-c51,pong,0,{million}000000,{million - 0.5}" for million in range(1, 6)]
    rows += [f"c51,pong,0,{tenth}00000,{tenth / 10 - 0.05:.2f}" for tenth in range(1, 36)]
    found = compared(table(tmp_path, "\n".join(["agent,game,seed,frames,score", *rows])), baseline="dopamine-c51")
    assert (found.budget, *found.per_game[0][2:4]) == pytest.approx((3_000_000, 2.5, 2.5))
    assert "last 1M frames" in found.basis


def test_the_best_million_frames(tmp_path):
    make_run(tmp_path, [(500_000, 1), (1_200_000, 4), (2_000_000, 8), (2_900_000, 3), (3_100_000, 50)], 800_000)
    make_run(tmp_path, [(100, 0)], 800_000, "deepmdp")
    assert compared(tmp_path, score="best").per_game[0].baseline_score == 6


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"agent": "deepmdp", "sticky_actions": 0}, "sticky_actions is 0.25 in .* but 0.0 in .*different protocols"),
        ({"seed": 1, "learning_rate": 1}, "learning_rate is .* cannot be pooled as c51"),
        ({}, "c51 on pong, seed 0 is in both"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused(second, message, tmp_path):
    make_run(tmp_path / "a", [(4, 1)], 1)
    make_run(tmp_path / "b", [(4, 1)], 1, **second)
    with pytest.raises(UsageError, match=message):
        compared(tmp_path)


def test_games_without_reference_scores_and_missing_seeds_are_named(tmp_path):
    more = [CLEAN.replace("ms_pacman", game) for game in ("Carnival", "Tetris 3D")]
    found = compared(table(tmp_path, CLEAN + more[0] + more[1].rpartition("deepmdp")[0]))
    assert [(row.game, row.improvement and round(row.improvement.value)) for row in found.per_game] == [
        ("carnival", 113),
        ("ms_pacman", 10),
        ("tetris 3d", None),
    ]
    assert found.aggregate_games == ["ms_pacman"]
    for note in ("in no aggregate: carnival", "without normalisation: tetris 3d", "missing runs: tetris 3d (seed 1)"):
        assert note in " ".join(found.notes)


def test_dopamines_json(tmp_path):
    records = [{"Iteration": i, "Value": 10 * run + i, "Agent": "C51"} for run in range(3) for i in range(2)]
    (tmp_path / "json").mkdir()
    for name in ("mspacman.json", "mspacman_CNN.json", "mspacman.vg.json", "mspacman_CNN.vg.json"):
        table(tmp_path / "json", json.dumps({} if "vg" in name else records), name)
    found = compared(tmp_path / "json", table(tmp_path, CLEAN), baseline="dopamine-c51")
    assert [(row.agent, row.baseline_score, row.seeds) for row in found.per_game] == [
        ("c51", 10, (2, 3)),
        ("deepmdp", 10, (2, 3)),
    ]
    assert "mspacman_CNN.json" in found.notes[0]
    assert "missing" not in " ".join(found.notes)
    make_run(tmp_path / "runs", [(4, 1)], 1, protocol="original")
    with pytest.raises(UsageError, match="different protocols"):
        compared(tmp_path / "json", tmp_path / "runs")


@pytest.mark.parametrize("score", ["final", "best"])
def test_scores_csv_rebuilds_the_same_numbers(score, tmp_path):
    rng = np.random.default_rng(0)
    for agent in ("c51", "deepmdp"):
        for seed, count in enumerate((3, 900, 900)):
            frames = np.sort(rng.integers(1, 3_000_000 if seed == 0 else 3_400_000, count))
            make_run(tmp_path / "runs", zip(frames, rng.normal(size=count), strict=True), 850_001 + seed, agent, seed)
    first = compared(tmp_path / "runs", score=score)
    again = compared(table(tmp_path, tables.scores_csv(first)), score=score)
    assert (again.aggregates, again.per_game) == (first.aggregates, first.per_game)


def test_recording_scores_adds_runs_and_never_shortens_one(tmp_path):
    recorded = table(
        tmp_path, "agent,game,seed,frames,score\nc51,pong,0,300000,7\nc51,pong,1,100000,7\nzp,pong,0,5,7\n"
    )
    for seed in (0, 1):
        make_run(tmp_path / "runs", [(40_000, 1), (100_000, 2), (150_000, 5), (210_000, 9)], 55_000, seed=seed)
    subprocess.run([sys.executable, ROOT / "scripts" / "record_scores.py", recorded, tmp_path / "runs"], check=True)
    rows = ["c51,pong,0,300000,7.0", "c51,pong,1,100000,1.5", "c51,pong,1,200000,5.0", "zp,pong,0,5,7.0"]
    assert recorded.read_text().splitlines()[1:] == rows


NAME = '=<img src=x onerror="document.title=1">$\\frac{_%&#$'


def test_the_whole_report_needs_no_torch_and_keeps_names_as_text(tmp_path):
    for seed in range(2):
        make_run(tmp_path / "runs", [(400, seed)], 100, seed=seed)
        make_run(tmp_path / "runs", [(400, 5 + seed)], 100, "deepmdp", seed, name=NAME)
    script = "import sys; from deepmdp.cli import main; failed = main(sys.argv[1:]) or main(['status', sys.argv[2]])"
    script += "; sys.exit(failed or 'torch' in sys.modules)"
    with start_python("-c", script, "report", tmp_path / "runs", "--out", tmp_path / "out") as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert "+14.2%" in output
    out = tmp_path / "out"
    (row,) = csv.DictReader((out / "per_game.csv").read_text().splitlines())
    assert ",".join(row) == "game,agent,baseline,agent_score,baseline_score,improvement_pct,ci_low,ci_high"
    assert row["agent"] == "'" + NAME
    assert compared(out / "scores.csv").agents == ["c51", NAME]
    assert r"\$\textbackslash{}frac\{\_\%\&\#\$" in (out / "per_game.tex").read_text()
    summary = json.loads((out / "summary.json").read_text())["agents"]
    assert (summary[NAME]["probability_of_improvement"]["value"], list(summary["c51"]["iqm"])) == (
        1,
        ["value", "low", "high"],
    )
    drawn = {"improvement", "aggregates", "profiles", "curves", "latent_rank"}
    assert {path.stem for path in out.glob("*.pdf")} == {path.stem for path in out.glob("*.png")} == drawn
    page = (out / "index.html").rename(tmp_path / "alone.html")
    seen = in_browser(page, "return [document.title, [...document.images].map(image => image.naturalWidth > 500)]")
    assert seen == [f"{NAME} against c51", [True] * 5]


def test_a_steady_climb_is_drawn_as_one_line_however_it_was_averaged(tmp_path):
    make_run(tmp_path, [(frames, frames / 1e6) for frames in range(4_000, 3_000_001, 4_000)], 750_000)
    make_run(tmp_path, [(f, f / 1e6) for f in range(300_000, 3_000_001, 300_000) for _ in range(10)], 750_000, seed=1)
    records = [{"Agent": "C51", "Iteration": million, "Value": million + 0.5} for million in range(3)]
    runs = sources.load([tmp_path / "c51", table(tmp_path, json.dumps(records), "pong.json")], [])
    assert len(runs) == 3
    rows = [f"dopamine-c51,pong,0,{million}000000,{million - 0.5}" for million in range(1, 4)]
    runs += sources.load([table(tmp_path, "\n".join(["agent,game,seed,frames,score", *rows]))], [])
    for run in runs:
        frames, scores = curves.score_curve(run, 3_000_000)
        assert len(scores) >= 3 and scores == pytest.approx(frames / 1e6)


def test_one_seed_gives_no_interval_and_rebuilding_in_place_keeps_the_source(tmp_path):
    content = "".join(line + "\n" for line in CLEAN.splitlines() if ",1," not in line) + "other,pong,0,5,1\n"
    found = deepmdp.report(table(tmp_path, content), tmp_path)
    assert (tmp_path / "scores.csv").read_text() == content
    assert (tmp_path / "per_game.csv").read_text().endswith(",,\n")
    assert {estimate.low for estimates in found.aggregates.values() for estimate in estimates.values()} == {None}


@pytest.mark.skipif("DOPAMINE_SCORES" not in os.environ, reason="set DOPAMINE_SCORES to Dopamine's published scores")
def test_the_published_sixty_games_give_rliables_values():
    found = compared(Path(os.environ["DOPAMINE_SCORES"]))
    values = {agent: [estimate.value for estimate in found.aggregates[agent].values()] for agent in ("c51", "rainbow")}
    assert values["c51"] == pytest.approx([1.2717, 1.0856, 7.3783, 0.2786], abs=5e-5)
    assert values["rainbow"] == pytest.approx([1.6794, 1.4614, 8.9123, 0.2175, 0.8102], abs=5e-5)
    gains = {row.game: row.improvement.value for row in found.per_game if row.agent == "rainbow"}
    assert [gains["pong"], gains["skiing"], gains["seaquest"]] == pytest.approx([2.01, -37.19, -48.75], abs=5e-3)


@pytest.mark.parametrize(
    ("rows", "ending"),
    [((0, 1, 3), "; 1 seed"), ((0, 1, 2, 3), "; 1 to 2 seeds"), ((0, 1, 2, 3, 4), "; 2 seeds, 95% intervals")],
)
def test_the_chart_says_how_many_seeds_it_rests_on(tmp_path, rows, ending):
    content = "\n".join(CLEAN.splitlines()[row] for row in rows)
    [subtitle] = figures.improvement(compared(table(tmp_path, content)), "deepmdp").axes[0].texts
    assert subtitle.get_text().endswith(ending)
