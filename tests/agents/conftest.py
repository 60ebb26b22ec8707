import sys

import pytest

from fastrl.cli import main


@pytest.fixture
def fastrl_train(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(arguments):
        with pytest.raises(SystemExit) as ending:
            main(["train", *arguments.split()])
        return ending.value.code, *capsys.readouterr()

    return run
