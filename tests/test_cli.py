import pytest
import torch
from helpers import start_python

from atari.config import AtariConfig
from deepmdp.cli import COMMANDS
from deepmdp.games import canonical_game
from deepmdp.runs import machine
from deepmdp.settings import parse_count


@pytest.mark.parametrize("written", ["250000", "250_000", "250k", "250K", "0.25M", "2.5e5", 250_000, 2.5e5])
def test_counts(written):
    assert parse_count(written, "steps") == 250_000


@pytest.mark.parametrize(
    "name",
    ["MsPacman", "ms_pacman", "ms-pacman", "mspacman", "ALE/MsPacman-v5", "Ms. Pac-Man", "MsPacmanNoFrameskip-v4"],
)
def test_game_names(name):
    assert canonical_game(name) == "ms_pacman"


def test_a_preset_gives_starting_values_and_a_flag_wins():
    config = AtariConfig.resolve({"game": "Pong", "protocol": "original", "warmup_steps": "1k", "reward_weight": "2"})
    assert (config.warmup_steps, config.target_period, config.sticky_actions) == (1000, 10_000, 0)
    assert config.term_weights() == {"reward": 2, "transition": 0.03}
    assert AtariConfig.resolve({"game": "Pong", "agent": "C51"}).term_weights() == {}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--game Pnog", "unknown game 'Pnog'; did you mean 'pong'?"),
        ("--game Pong --agent deepmpd", "did you mean 'deepmdp'?"),
        ("--game Pong --step 5", "did you mean '--steps'?"),
        ("--steps 5", "--game is required"),
        ("--game Pong --steps 1.5", "--steps must be a whole number"),
        ("--game Pong --steps 1e999999999", "--steps must be a whole number"),
        ("--game Pong --envs 0", "--envs must be at least 1"),
        ("--game Pong --learning-rate nan", "finite number"),
        ("--game Pong --target fast", "choose from online, detached"),
        ("--game Pong --v-min 3 --v-max 3", "--v-min (3) must be below --v-max (3)"),
        ("--game Pong --replay-capacity 8", "--replay-capacity must be at least 24"),
        ("--game Pong --agent c51 --lipschitz-weight 1", "no model to act on"),
        ("--game Pong --device gpu", "--device must be auto, cpu"),
        ("--game Pong --device cuda:99", "--device cuda:99"),
        ("--game Pong --replay-capacity 1000M --steps 1000M", "needs 7,057.1 GB of memory"),
    ],
)
def test_a_mistake_gives_one_line_and_no_folder(flags, cause, refused, tmp_path):
    assert cause in refused("train", "--out", tmp_path / "runs" / "run", *flags.split())
    assert not any(tmp_path.iterdir())


def test_a_gpu_that_torch_cannot_use_stops_the_run(refused, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "this host has an NVIDIA GPU, but torch" in refused("train", "--game", "Pong", "--out", tmp_path / "run")


@pytest.mark.parametrize("command", ["resume", "evaluate"])
def test_a_folder_that_holds_no_run(command, refused, tmp_path):
    assert "is not a run folder" in refused(command, tmp_path)


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_a_jobs_memory_limit_is_found(line, file, tmp_path):
    (tmp_path / "membership").write_text(line)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("4096\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert list(machine._control_group_limits(tmp_path / "membership", tmp_path)) == [4096]


def test_no_help_page_imports_torch():
    script = f"""
import contextlib, sys
from deepmdp.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
sys.exit(main(["--help"]) or "torch" in sys.modules)
"""
    with start_python("-c", script) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert all(f"usage: deepmdp {command}" in output for command in COMMANDS)
