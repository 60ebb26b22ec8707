"""Compiles a user's reset, step, observe and mask into the C functions that callbacks.pyx calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, is_jitted

from fastrl._core.captured import Captured
from fastrl._core.jit import jit

Layout = tuple[tuple[int, ...], np.dtype[Any]]  # a shape and a dtype
Sources = tuple[Any, Any, Any, Any]  # reset, step, observe and mask, of which the last two may be None

_FAILED, _RUNNING, _TERMINATED, _TRUNCATED = -1, 0, 1, 2  # as in dynamics.pxd
_DOUBLES = types.CPointer(types.float64)
_GENERATOR = numba.typeof(np.random.default_rng(0))
# The fields of NumPy's bitgen_t, by Numba's names for them.
_BITGEN_FIELDS = {"state": 0, "fnptr_next_uint64": 1, "fnptr_next_uint32": 2, "fnptr_next_double": 3}


@intrinsic  # type: ignore[untyped-decorator]
def _generator(typing_context: Any, bitgen: Any) -> Any:
    """A `numpy.random.Generator` around a pointer to a bitgen_t, with no Python object behind it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = context.get_value_type(types.uintp)
        words = builder.bitcast(args[0], word.as_pointer())
        bits = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bit_generator"))(
            context, builder
        )
        for name, position in _BITGEN_FIELDS.items():
            setattr(bits, name, builder.load(cgutils.gep_inbounds(builder, words, position)))
        bits.bit_generator = builder.ptrtoint(args[0], word)
        generator = cgutils.create_struct_proxy(_GENERATOR)(context, builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return _GENERATOR(types.voidptr), generate


@intrinsic  # type: ignore[untyped-decorator]
def _guarded(typing_context: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments)`; or, if it raises, FAILED with the exception set, which a cfunc would drop."""
    call = function.get_call_type(typing_context, tuple(arguments), {})
    compiled = function.dispatcher.overloads[call.args]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        values = cgutils.unpack_tuple(builder, args[1])
        status, result = context.call_internal_no_propagate(builder, compiled.fndesc, call, values)
        with builder.if_then(status.is_error, likely=False):
            python = context.get_python_api(builder)
            gil = python.gil_ensure()
            context.call_conv.raise_error(builder, python, status)
            python.gil_release(gil)
        return builder.select(status.is_error, result.type(_FAILED), result)

    # Were it the literal type of a function that returns a constant, Numba would put that for FAILED too.
    return types.unliteral(call.return_type)(function, arguments), generate


def _copy_state(state: Any, obs: Any) -> None:
    flat = obs.reshape(obs.size)
    for i in range(flat.size):
        flat[i] = state[i]


def _copy_whole_state(state: Any, obs: Any) -> None:
    flat = obs.reshape(obs.size)
    for i in range(flat.size):
        flat[i] = state[i]
        if flat[i] != np.trunc(state[i]):
            raise ValueError("The state holds NaN, or a number that the observation's dtype cannot hold.")


def _no_mask(state: Any, out: Any) -> None:
    pass


def _compile(name: str, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """The user's function, compiled for these argument types, and the type that it returns."""
    compiled = (
        function if is_jitted(function) else numba.njit(boundscheck=True, error_model="numpy")(function)
    )
    try:
        call = numba.typeof(compiled).get_call_type(cpu_target.typing_context, arguments, {})
    except Exception as error:
        raise TypeError(f"Numba could not compile {name}: {error}") from None
    if call is None:
        raise TypeError(f"{name} must take {', '.join(map(str, arguments))}, which its signature does not.")
    return compiled, call.return_type


def compile_env(
    sources: Sources, size: int, obs: Layout, action: Layout, mask_size: int
) -> tuple[Any, Any, Any]:
    """Three Numba cfuncs, for a state of `size` numbers and the given shapes and dtypes.

    An action of shape () is passed as a number, and such an observation as an array of one.
    """
    return _compile_env(sources, size, obs, action, mask_size, Captured(*sources))


@lru_cache(maxsize=32)
def _compile_env(
    sources: Sources, size: int, obs: Layout, action: Layout, mask_size: int, captured: Captured
) -> tuple[Any, Any, Any]:
    reset, step, observe, mask = sources
    obs_shape, obs_item = obs[0] or (1,), numba.from_dtype(obs[1])
    action_shape, action_item = action[0], numba.from_dtype(action[1])
    state_type = types.float64[::1]
    if action_shape:
        action_type = types.Array(action_item, len(action_shape), "C")
        read_action = jit(lambda pointer: carray(pointer, action_shape), cache=False)
    else:
        action_type, read_action = action_item, jit(lambda pointer: pointer[0], cache=False)

    reset, _ = _compile("reset(state, rng)", reset, state_type, _GENERATOR)
    step, result = _compile("step(state, action, rng)", step, state_type, action_type, _GENERATOR)
    obs_type = types.Array(obs_item, len(obs_shape), "C")
    observe = observe or (_copy_whole_state if obs[1].kind in "iu" else _copy_state)
    observe, _ = _compile("observe(state, obs)", observe, state_type, obs_type)
    mask, _ = _compile("mask(state, out)", mask or _no_mask, state_type, types.boolean[::1])
    numbers = types.Boolean | types.Integer | types.Float
    if not (
        isinstance(result, types.BaseTuple)
        and len(result) in (2, 3)
        and all(isinstance(part, numbers) for part in result)
    ):
        raise TypeError(
            f"step must return (reward, terminated) or (reward, terminated, truncated), got {result}."
        )
    truncates = len(result) == 3

    def run_reset(state: Any, bitgen: Any) -> int:
        reset(carray(state, size), _generator(bitgen))
        return _RUNNING

    def run_step(state: Any, action: Any, bitgen: Any, reward: Any) -> int:
        result = step(carray(state, size), read_action(action), _generator(bitgen))
        reward[0] = result[0]
        return (_TERMINATED if result[1] else _RUNNING) | (
            _TRUNCATED if truncates and result[-1] else _RUNNING
        )

    def run_observe(state: Any, obs: Any, flags: Any) -> int:
        out = carray(obs, obs_shape)
        out.fill(0)
        observe(carray(state, size), out)
        if mask_size:
            allowed = carray(flags, mask_size)
            allowed.fill(False)
            mask(carray(state, size), allowed)
        return _RUNNING

    guarded_reset, guarded_step, guarded_observe = (
        jit(run, cache=False) for run in (run_reset, run_step, run_observe)
    )
    cfuncs = (
        numba.cfunc(types.intc(_DOUBLES, types.voidptr))(
            lambda state, bitgen: _guarded(guarded_reset, (state, bitgen))
        ),
        numba.cfunc(types.intc(_DOUBLES, types.CPointer(action_item), types.voidptr, _DOUBLES))(
            lambda state, action, bitgen, reward: _guarded(guarded_step, (state, action, bitgen, reward))
        ),
        numba.cfunc(types.intc(_DOUBLES, types.CPointer(obs_item), types.CPointer(types.boolean)))(
            lambda state, obs, flags: _guarded(guarded_observe, (state, obs, flags))
        ),
    )
    for cfunc in cfuncs:
        captured.attach(cfunc)
    return cfuncs
