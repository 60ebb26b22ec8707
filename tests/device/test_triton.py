"""The Triton kernel without a GPU: interpreted, and compiled ahead of time. `make triton` runs both."""

import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastrl
from fastrl._device.returns import Fused
from fastrl._device.scan import Recurrence
from tests.device import checks
from tests.device.remote import fetched, moved, remote_type
from tests.functions import cases

triton = pytest.importorskip("triton", reason="Triton is not installed; `make triton` runs these tests")
triton_scan = pytest.importorskip("fastrl._device.triton_scan")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
interpreted = pytest.mark.skipif(not INTERPRETED, reason="needs TRITON_INTERPRET=1; `make triton` sets it")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")  # NumPy's


def with_floats(job):
    """As an eager call in float32 has its numbers. In a graph they are tensors."""
    numbers = [number if number.ndim or job.dtype == torch.float64 else number.item() for number in job[-4:]]
    return Recurrence(*job[:-4], *numbers)


InGraph = remote_type(triton_scan.run)
Eager = remote_type(lambda job: triton_scan.run(with_floats(job)))


@interpreted
@pytest.mark.parametrize("name", cases.RECURRENCES)
@settings(max_examples=20)
@given(data=st.data(), move=st.sampled_from([Eager, InGraph]))
def test_results_match_the_definition(name, data, move):
    envs = st.sampled_from([(), (1,), (2,), (5,), (3, 2), (2, 1, 2)])
    checks.matches_the_definition(name, data.draw(cases.recurrences(name, envs=envs)), move)


@interpreted
def test_sums_carry_over_from_tile_to_tile():
    function, arguments = fastrl.vtrace, checks.example("vtrace", steps=70, envs=33)
    arguments |= {"gamma": 0.99, "lam": 0.95, "truncated": None}
    arguments["terminated"][4:, ::2] = False
    arguments["rewards"][7, :9] = np.nan  # two steps from the edge of a tile
    assert_allclose(fetched(function(**moved(arguments, Eager))), function(**arguments), atol=1e-4, rtol=1e-5)


@interpreted
@pytest.mark.parametrize("name", cases.RECURRENCES)
def test_narrow_floats_bad_values_and_nan(name):
    for dtype in (torch.float16, torch.bfloat16):
        checks.takes_narrow_and_strided_tensors(name, dtype, Eager)
    for bad in checks.bad_values(name):
        checks.gives_nan_in_a_bad_row(*bad, Eager)
    checks.keeps_a_nan_in_its_episode(name, 70, Eager)
    checks.spoils_a_truncation_without_its_value(Eager)


@pytest.mark.skipif(INTERPRETED, reason="the interpreter needs no GPU")
def test_torch_operations_replace_a_kernel_that_cannot_run():
    move = remote_type(Fused())  # which meets CPU tensors
    with pytest.warns(RuntimeWarning, match="Triton kernel cannot run here") as warned:
        results = [fastrl.gae(**moved(checks.example("gae"), move)) for _ in range(2)]
    assert len(warned) == 1
    assert_allclose(fetched(results), [fastrl.gae(**checks.example("gae"))] * 2, atol=1e-6)


PLAIN = {"gamma": 0.99, "lam": 0.95, "truncated": None}


@pytest.mark.skipif(INTERPRETED, reason="the interpreter does not compile")
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "change"),
    [
        ("gae", (128, 4096), torch.float32, PLAIN | {"final_values": None}),
        ("gae", (1, 1), torch.float16, {}),
        ("vtrace", (128, 4096), torch.bfloat16, {"terminated": np.zeros(128, np.int64)}),
        ("vtrace", (9, 5), torch.float64, PLAIN),
        ("retrace", (4096, 1), torch.float32, {}),
    ],
)
def test_the_kernel_compiles_ahead_of_time(name, shape, dtype, change, capability):
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    binaries = []

    def compile_for(job):
        results = job.new_results()
        _, arguments = triton_scan.launch_of(with_floats(job), results)
        signature, constants, alignments = {}, {}, {}
        for parameter, value in zip(triton_scan.kernel.params, arguments, strict=True):
            special = isinstance(value, int) and not parameter.do_not_specialize  # as a launch would find
            if parameter.is_constexpr or value is None or (special and value == 1):
                signature[parameter.name], constants[parameter.name] = "constexpr", value
                continue
            signature[parameter.name] = mangle_type(value)
            if torch.is_tensor(value) or (special and value % 16 == 0):
                alignments[(parameter.num,)] = [["tt.divisibility", 16]]
        source = triton.compiler.ASTSource(triton_scan.kernel, signature, constants, alignments)
        target = GPUTarget("cuda", capability, 32)
        binaries.append(triton.compile(source, target, {"num_warps": triton_scan.WARPS}))
        return results

    Compiling = remote_type(compile_for)
    arguments = checks.example(name, *shape) | change
    getattr(fastrl, name)(
        **moved(arguments, lambda t: Compiling(t.to(dtype) if t.is_floating_point() else t))
    )
    (binary,) = binaries
    assert f".target sm_{capability}" in binary.asm["ptx"]
    assert binary.asm["cubin"].startswith(b"\x7fELF")
    assert binary.metadata.shared <= 48 * 1024  # what every GPU has
