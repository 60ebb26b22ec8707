"""The whole state of compiled environments as arrays, so that a checkpoint can carry on exactly."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import describe
from fastrl.envs._native import NativeVectorEnv

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def get_state(envs: NativeVectorEnv) -> dict[str, NDArray[Any]]:
    """New arrays with all that later steps and resets depend on, apart from the constructor's arguments."""
    streams = {
        "started": envs._stepper.started,
        "seeds": list(envs._seeds.items()),
        "generators": [(index, rng.bit_generator.state) for index, rng in envs._generators.items()],
    }
    text = json.dumps(streams, default=np.ndarray.tolist)  # their 128-bit numbers fit no dtype
    arrays = {name: array.copy() for name, array in envs._arrays().items()}
    return arrays | {"streams": np.frombuffer(bytearray(text.encode()), np.uint8)}


def set_state(envs: NativeVectorEnv, state: Mapping[str, Any]) -> tuple[NDArray[Any], dict[str, Any]] | None:
    """Carry on from a `get_state` of environments that were made with the same arguments.

    Returns:
        The observations and infos of that moment, as from `reset`; None if they had not been reset.

    Raises:
        ValueError: The state is damaged or of other environments. Nothing has changed.
    """
    for name, ours in envs._arrays().items():
        theirs = state.get(name)
        if not (isinstance(theirs, np.ndarray) and (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype)):
            raise ValueError(
                f"The environments' state must have {name!r} of shape {ours.shape} and dtype {ours.dtype}, "
                f"got {describe(theirs)}."
            )
    try:
        streams = json.loads(bytes(memoryview(state["streams"])))
        seeds = {int(index): int(seed) for index, seed in streams["seeds"]}
        generators = {int(index): _generator(each) for index, each in streams["generators"]}
        started, indices = bool(streams["started"]), set(range(envs.num_envs))
        if not (seeds.keys() == indices if started else seeds.keys() <= indices):
            raise ValueError("the seeds are not those of these environments")
        if generators.keys() != (seeds.keys() if envs._has_generators else set()):
            raise ValueError("the generators are not those of these environments")
        if state["elapsed"].min() < 0 or state["done"].view(np.uint8).max() > 1:
            raise ValueError("the step counts or flags are out of range")
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"The environments' state is damaged: {error}.") from error
    envs._load_arrays(state)
    for index, generator in generators.items():
        envs._stepper.seed(index, generator)
    envs._seeds, envs._stepper.started = seeds, started
    return envs._stepper.observe() if started else None


def _generator(state: dict[str, Any]) -> np.random.Generator:
    if (kind := state["bit_generator"]) not in _BIT_GENERATORS:
        raise ValueError(f"{describe(kind)} is none of NumPy's bit generators")
    if not (0 <= state.get("buffer_pos", 0) <= 4 and 0 <= state["state"].get("pos", 0) <= 624):
        raise ValueError("a generator's position is out of range")  # NumPy would read there unchecked
    bits = getattr(np.random, kind)(0)
    bits.state = state
    return np.random.Generator(bits)
