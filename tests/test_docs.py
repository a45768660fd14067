import re

import pytest
from helpers import ROOT

from atari.config import AtariConfig
from deepmdp.cli import COMMANDS, main
from deepmdp.sweeps.plan import read_plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["agent"].step == 140


def test_the_sweep_example_is_valid(tmp_path):
    (tmp_path / "sweep.toml").write_text(blocks("sweeps.md", "toml")[0])
    assert len(read_plan(tmp_path / "sweep.toml", tmp_path, {"atari": AtariConfig}).runs) == 12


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
