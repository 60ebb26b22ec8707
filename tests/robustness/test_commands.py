"""Each argument and option of each command, in turn given values of every kind."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from fastrl.agents import A2CSettings, train
from fastrl.cli import make_app
from tests.robustness.calls import LEVEL, TINY_RUN

ROOT = get_command(make_app())
VALUES = ["", "-1", "nan", "9" * 400, "a b\n", "\udcff", "file/x", "file", "empty", "/dev/null"]
FOLDERS = {"-1", "nan", "a b\n", "empty"}
# Those of VALUES that an option takes, in all commands or in one. It must refuse the others.
DOMAINS = {
    "--out": FOLDERS | {"\udcff"},
    "--config": FOLDERS | {"\udcff"},  # by then, --out has left a run in each
    "rwa --seed": {"9" * 400},
    "--hidden": {""},
    "--value-hidden": {""},
    "--log-std": {"-1"},
    "--target-entropy": {"-1"},
}
TRAIN = {
    "env": "CartPole-v1",
    "--steps": "1",
    "--num-envs": "1",
    "--evaluations": "0",
    "--eval-max-steps": "1",
}
# The arguments and options of a run that is over at once, by the command or its first word.
GOOD = {
    "levels": {"files": "level", "--workers": "1"},
    "rwa": {"topology": "nsfnet", "--requests": "1", "--warmup": "0", "--policy": "sp_ff"},
    "train": TRAIN,
    "train sac": TRAIN | {"env": "Pendulum-v1"},
    "train td3": TRAIN | {"env": "Pendulum-v1"},
    "eval": {"run": "run", "--episodes": "1", "--max-steps": "1"},
    "export": {"run": "run", "file": "policy.onnx"},
    "compare": {"runs": "run"},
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
        elif name != "bench":  # each run takes seconds; tests/bench has its refusals
            yield pytest.param([*words, name], command, id=" ".join([*words, name]))


def variations(command, good):
    """The name of an argument or option, a value for it, and the command's arguments with that value."""
    yield "extra", "--extra", [*flat(good), "--extra"]
    for parameter in command.params:
        name = parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.name
        if not getattr(parameter, "is_flag", False):
            for value in VALUES:
                yield name, value, flat(good | {name: [value] * max(parameter.nargs, 1)})


def flat(arguments):
    words = []
    for name, value in arguments.items():
        words += [name] * name.startswith("-") + (value if isinstance(value, list) else [value])
    return words


def plain(text):
    return re.sub("[-_ ]+", " ", text).strip().lower()


def is_refusal(name, value, status, out, err):
    """Status 2, no output, and one message that names the argument or quotes its value."""
    if (status, out, err.count("Error: ")) != (2, "", 1):
        return False
    message = re.search("^Error: (.*)", err, re.MULTILINE | re.DOTALL)[1]
    named = any(plain(each) in plain(message) for each in ([name, "rou"] if name == "--ticks" else [name]))
    quoted = ascii(value.strip())[1:-1][:20] or "''"
    return named or quoted in ascii(message)


@pytest.mark.parametrize(("words", "command"), list(commands(ROOT)))
def test_an_option_takes_its_domain_and_refuses_all_else_by_name(
    words, command, tmp_path, monkeypatch, capsys
):
    def run(arguments):
        with pytest.raises(SystemExit) as ending:
            ROOT.main([*words, *arguments], "fastrl")
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)  # plots would take most of the time
    sys.stderr.reconfigure(errors="backslashreplace")  # as Python's own is
    Path("level").write_text(LEVEL)
    Path("file").write_bytes(bytes(range(256)))
    Path("empty").mkdir()
    good, faults = GOOD.get(" ".join(words), GOOD.get(words[0], {})), []
    if "run" in good.values():
        train("CartPole-v1", A2CSettings(**TINY_RUN), out="run")
    assert run(flat(good))[0] == 0
    for name, value, arguments in variations(command, good):
        before = set(Path().rglob("*")) if name == "--out" else None
        status, out, err = run(arguments)
        if value not in DOMAINS.get(f"{words[0]} {name}", DOMAINS.get(name, ())):
            right = is_refusal(name, value, status, out, err)
        else:
            right = status == 0 and out and (name != "--out" or set(Path(value).iterdir()) - before)
        if not right:
            faults.append(f"{arguments!a:.200}: status {status}: {err!a:.300}")
    assert not faults, "\n".join(faults)


def test_a_folder_whose_name_the_terminal_cannot_show_is_printed_with_escapes(tmp_path):
    command = [sys.executable, "-m", "fastrl", "train", "dqn", *flat(TRAIN), "--out", "läuft"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"l\xe4uft" in printed
    assert (tmp_path / "läuft" / "policy.safetensors").is_file()
