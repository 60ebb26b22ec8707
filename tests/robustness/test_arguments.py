"""Each argument of each public call, in turn replaced by values of every kind. See domains.py."""

import re
import warnings
from contextlib import suppress
from fnmatch import fnmatchcase
from unittest.mock import patch

import gymnasium
import pytest

from fastrl.parallel import WorkerError
from tests.robustness.calls import Call, public_calls
from tests.robustness.domains import HUGE, VALUES, domain_of

REFUSALS = (AttributeError, IndexError, MemoryError, OSError, TypeError, ValueError)
REFUSALS += (WorkerError, gymnasium.error.Error)

# What an error may call an argument, besides its name or the singular of that.
ALIASES = {
    "capacity": "max_size|steps|steps_per_update",
    "directed": "both directions",
    "env|eval_env|env_id|env_fns|env_kwargs": "environment",
    "last_values": "last values",
    "name|attr_name|method_name": "preset|attribute",
    "num_envs": "environments",
    "policies": "policy",
    "target": "destination",
}
USED_UP = ["*.add", "*.step*"]  # calls after which the object has to be made ready again


def close(thing):
    if hasattr(thing, "close"):
        with suppress(TypeError, ValueError):  # a pool of levels raises what its tasks did
            thing.close()


def fault_in(error, argument, value):
    message = str(error)
    if not isinstance(error, REFUSALS):
        return f"{type(error).__name__}: {message:.200}"
    names = [
        f"{argument.removesuffix('s')}s?",
        *(new for old, new in ALIASES.items() if re.fullmatch(old, argument)),
    ]
    named = re.search(rf"(?<![\w'])({'|'.join(names)})(?![\w'])", message, re.IGNORECASE)
    names_the_file = isinstance(value, str) and isinstance(error, OSError) and value in message
    disagrees = re.match(r"\w+ must have shape", message)  # with another argument
    if not (named or names_the_file or disagrees or isinstance(error, WorkerError)):
        return f"unnamed in {type(error).__name__}: {message:.200}"
    return None


def left_out(name, argument, label):
    if name.endswith(".step_wait") and label == "0":  # a race with the worker
        return True
    if "SubprocEnv" in name and "tensor" in label:  # its worker would import torch
        return True
    return ".optical." in name and argument in ("requests", "warmup") and label in HUGE  # years of work


@pytest.fixture(autouse=True)
def registry():
    with patch.dict(gymnasium.registry):  # an id that one call registers would be valid for the next
        yield


@pytest.mark.parametrize("name", public_calls())
def test_an_argument_takes_its_domain_and_refuses_all_else_by_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, faults = Call(name), []
    subject = call.subject()
    for argument in call.good:
        domain = domain_of(name, argument)
        for label, value in VALUES.items():
            if left_out(name, argument, label):
                continue
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error", RuntimeWarning)
                    result = call(subject, **{argument: value})
            except Exception as error:
                fault = f"refused: {error!s:.200}" if label in domain else fault_in(error, argument, value)
                result, used_up = None, isinstance(error, WorkerError) and name.endswith(".step")
            else:
                fault = None if label in domain else "accepted"
                used_up = any(fnmatchcase(name, pattern) for pattern in USED_UP)
            close(result)
            if used_up:
                subject = call.subject(subject)
            if fault:
                faults.append(f"{argument}={ascii(label)[1:-1]}: {ascii(fault)[1:-1]}")
    close(call(subject)), close(subject)
    assert not faults, "\n".join(faults)
