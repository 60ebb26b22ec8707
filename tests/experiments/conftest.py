import shlex
import sys

import pytest

from fastrl.cli import main


@pytest.fixture
def fastrl(tmp_path, monkeypatch, capfd, no_plots):
    """Runs a command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(arguments):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(arguments))
        return ending.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def refusal(fastrl):
    """The one message of a command that is refused."""

    def run(arguments):
        status, out, err = fastrl(arguments)
        assert (status, out, err.count("\n"), err[:7]) == (2, "", 1, "Error: "), err
        return err

    return run
