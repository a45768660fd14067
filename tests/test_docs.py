import math
import re
import sys

import pytest
import torch
from helpers import ROOT, TINY, as_flags, read_metrics

import atari
from deepmdp.cli import COMMANDS, SUITES, main
from deepmdp.sweeps.plan import read_plan

CONFIGS = {name: suite.config for name, suite in SUITES.items()}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["agent"].step == 140


def test_the_custom_loss_example_trains_and_its_run_opens_without_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_losses.py").write_text(blocks("custom-loss.md", "python")[0])
    flags = blocks("custom-loss.md", "sh")[0].replace("\\", "").split()[2:]
    with monkeypatch.context() as importable:
        importable.syspath_prepend(tmp_path)
        assert main([*flags, *as_flags({**TINY, "steps": 240})]) == 0
        del sys.modules["my_losses"]
    assert read_metrics("runs/inverse")[-1]["loss/custom"] == pytest.approx(math.log(4), rel=0.3)
    assert "objective.models.custom.classifier.weight" in torch.load("runs/inverse/model.pt")
    assert main(["evaluate", "runs/inverse", "--episodes", "1", "--threads", "1"]) == 0
    assert atari.load_agent("runs/inverse").step == 240


def test_the_sweep_example_is_valid(tmp_path):
    (tmp_path / "sweep.toml").write_text(blocks("sweeps.md", "toml")[0])
    assert len(read_plan(tmp_path / "sweep.toml", tmp_path, CONFIGS).runs) == 12
    (tmp_path / "sweep.toml").write_text(blocks("tasks.md", "toml")[0])
    assert len(read_plan(tmp_path / "sweep.toml", tmp_path, CONFIGS).runs) == 6


def test_documented_commands_use_real_flags(capsys):
    found = re.findall(
        rf"(?:deepmdp|scripts/run) ({'|'.join(COMMANDS)})\b([^`\n]*)", "".join(p.read_text() for p in PAGES)
    )
    assert len(found) > 15
    for command, rest in found:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
