import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def fake_python(path, version):
    """Reports `version`, and only notes what it is asked to run as a module."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""#!/bin/sh
[ "$1" = -c ] && exec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"
echo "$@" >>calls
""")
    path.chmod(0o755)
    return path


def set_up(checkout, **variables):
    return subprocess.run([checkout / "scripts/setup"], env=os.environ | variables, capture_output=True, text=True)


def test_the_package_and_the_readme_ask_for_the_python_that_setup_uses():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"] == f">={VERSION}"
    assert f"Python {VERSION}" in (ROOT / "README.md").read_text()


def test_an_old_python_is_refused_by_name(checkout):
    old = fake_python(checkout / "old", (3, 13, 9))
    result = set_up(checkout, PYTHON=str(old))
    assert result.returncode == 2
    assert f"needs Python {VERSION}, and {old} is missing or older" in result.stderr


def test_an_old_environment_is_refused_and_left_whole(checkout):
    python = fake_python(checkout / ".venv/bin/python", (3, 11, 2))
    result = set_up(checkout)
    assert result.returncode == 2
    assert ".venv is older; move it away" in result.stderr
    assert python.exists()
    assert "install" not in (checkout / "calls").read_text()


def test_a_recent_environment_is_installed_into_once(checkout):
    fake_python(checkout / ".venv/bin/python", sys.version_info[:3])
    assert [set_up(checkout).returncode for _ in range(2)] == [0, 0]
    assert (checkout / "calls").read_text().count("install") == 1
