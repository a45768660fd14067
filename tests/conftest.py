import os

import pytest
import torch

# Test processes run side by side.
torch.set_num_threads(1)
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail with one line, and returns the line."""
    from deepmdp.cli import main

    def run(*arguments, status=2):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == status
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
