"""Each argument of each public call, in turn replaced by values of every wrong kind."""

import re
import warnings
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

import gymnasium
import numpy as np
import pytest
import torch

from fastrl._core.envs import numba_env
from fastrl.parallel import WorkerError
from tests.robustness.calls import Call, public_calls


def holding_itself(container, key):
    container[key] = container
    return container


NONSENSE = object()
HUGE = {"2**40": 2**40, "2**63 - 1": 2**63 - 1}
WRONG = {
    **HUGE,
    **{
        repr(value): value
        for value in [None, True, -1, 0, 1.5, 1e300, np.nan, -np.inf, 1j, "", "x", "\0", b"x"]
    },
    **{
        repr(value): value for value in [[], {}, [None], ["x"], [[1], []], {"x": None}, (1, 2), {1}, "\ud800"]
    },
    "object()": NONSENSE,
    "[object()]": [NONSENSE],
    "10**5000": 10**5000,
    "a long text": "x" * 5000,
    "a list in itself": holding_itself([0], 0),
    "a dict in itself": holding_itself({}, "x"),
    "an empty array": np.empty((0, 0)),
    "a cube": np.ones((2, 2, 2)),
    "an array without axes": np.array(2.5),
    "an array of NaN": np.full(1, np.nan),
    "an array of records": np.zeros(1, "i1,f4"),
    "a tensor without data": torch.empty(1, device="meta"),
    "a sparse tensor": torch.ones(1).to_sparse(),
}
COMPILE_ONCE = cache(numba_env.compile_env)
REFUSALS = (AttributeError, MemoryError, OSError, TypeError, ValueError, WorkerError, gymnasium.error.Error)

# As "call:argument". Any object will do for the first, and a huge number asks the second for years of work.
TAKE_ANYTHING = ["*.RwaGame:img_*", "*.put:args", "*.set_attr:value*"]
RUN_ON = ["*.optical.*:requests", "*.optical.*:warmup"]

# What an error may call an argument, besides its name or the singular of that.
ALIASES = {
    "capacity": "max_size|steps|steps_per_update",
    "directed": "both directions",
    "env|eval_env|env_id|env_fns|env_kwargs": "environment",
    "last_values": "last values",
    "name|attr_name|method_name": "preset|attribute",
    "num_envs": "games",
    "policies": "policy",
    "target": "destination",
}
USED_UP = ["*.add", "*.step*"]  # calls after which the object has to be made ready again


def listed(patterns, call, argument):
    return any(fnmatchcase(f"{call.name}:{argument}", pattern) for pattern in patterns)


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


@pytest.mark.parametrize("name", public_calls())
def test_a_wrong_argument_is_refused_by_name_and_harms_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(numba_env, "compile_env", COMPILE_ONCE)
    call, faults = Call(name), []
    subject = call.subject()
    for argument in call.good:
        for label, value in WRONG.items():
            slow_to_send = "SubprocEnv" in name and "tensor" in label  # its worker would import torch
            if slow_to_send or (label in HUGE and listed(RUN_ON, call, argument)):
                continue
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error", RuntimeWarning)
                    result = call(subject, **{argument: value})
            except Exception as error:
                fault, result = fault_in(error, argument, value), None
                used_up = isinstance(error, WorkerError) and name.endswith(".step")
            else:
                used_up = any(fnmatchcase(name, pattern) for pattern in USED_UP)
                fault = value is NONSENSE and not listed(TAKE_ANYTHING, call, argument) and "accepted"
            close(result)
            if used_up:
                subject = call.subject(subject)
            if fault:
                faults.append(f"{argument}={label}: {ascii(fault)[1:-1]}")
    close(call(subject)), close(subject)
    assert not faults, "\n".join(faults)
