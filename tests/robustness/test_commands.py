"""Each argument and option of each command, in turn given values of every wrong kind."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from typer.main import get_command

from fastrl.cli import _make_app
from tests.robustness.calls import LEVEL

ROOT = get_command(_make_app())
WRONG = ["", "-1", "nan", "9" * 400, "a b\n", "\udcff", "file/x", "file", "empty", "/dev/null"]
TRAIN = {
    "env": "CartPole-v1",
    "--steps": "1",
    "--num-envs": "1",
    "--evaluations": "0",
    "--eval-max-steps": "1",
}
# The arguments and options of a run that is over at once, by the first word of the command.
GOOD = {
    "levels": {"files": "level", "--workers": "1"},
    "rwa": {"topology": "nsfnet", "--requests": "1", "--warmup": "0", "--policy": "sp_ff"},
    "train": TRAIN,
    "cfr": {
        "game": "kuhn_poker",
        "--iterations": "1",
        "--traversals": "1",
        "--updates": "1",
        "--policy-updates": "1",
        "--evaluations": "0",
    },
}


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield pytest.param([*words, name], command, id=" ".join([*words, name]))


def mistakes(command, good):
    """The name of what is wrong, and the command's arguments."""
    yield "extra", [*flat(good), "--extra"]
    for parameter in command.params:
        name = parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.name
        if getattr(parameter, "is_flag", False):
            continue
        for value in WRONG:
            yield name, flat(good | {name: [value] * max(parameter.nargs, 1)})


def flat(arguments):
    words = []
    for name, value in arguments.items():
        words += [name] * name.startswith("-") + (value if isinstance(value, list) else [value])
    return words


def plain(text):
    return re.sub("[-_ ]+", " ", text).strip().lower()


@pytest.mark.parametrize(("words", "command"), list(commands(ROOT)))
def test_a_mistake_gets_one_message_that_names_it_and_status_2(words, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", mock.Mock())  # it would take most of the time
    sys.stderr.reconfigure(errors="backslashreplace")  # as Python's own is
    Path("level").write_text(LEVEL)
    Path("file").write_bytes(bytes(range(256)))
    Path("empty").mkdir()
    faults = []
    for name, arguments in [(None, flat(good := GOOD.get(words[0], {}))), *mistakes(command, good)]:
        with pytest.raises(SystemExit) as ending:
            ROOT.main([*words, *arguments], "fastrl")
        (out, err), status = capsys.readouterr(), ending.value.code
        messages = re.findall("^Error: (.*)", err, re.MULTILINE | re.DOTALL)
        if status == 2 and name and not out and err.count("Error: ") == len(messages) == 1:
            value = arguments[arguments.index(name) + 1 if name in arguments else 0]
            names = [name, "rou"] if name == "--ticks" else [name]
            if any(plain(each) in plain(messages[0]) for each in names) or ascii(value.strip())[1:-1][
                :20
            ] in ascii(messages[0]):
                continue
        if status:
            faults.append(f"{arguments!a:.200}: status {status}: {err!a:.300}")
    assert not faults, "\n".join(faults)


def test_a_folder_whose_name_the_terminal_cannot_show_is_printed_with_escapes(tmp_path):
    command = [sys.executable, "-m", "fastrl", "train", "dqn", *flat(TRAIN), "--out", "läuft"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"l\xe4uft" in printed
    assert (tmp_path / "läuft" / "policy.safetensors").is_file()
