import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import fastrl
from tests.device.checks import example
from tests.device.remote import fetched, moved
from tests.functions.cases import CASES


@pytest.fixture
def compiled():
    """`compiled(function)` must be one graph. `compiled.graphs` has those that were made."""

    def compile_whole(function, **options):
        def backend(graph, inputs):
            compile_whole.graphs.append(graph)
            return graph

        return torch.compile(function, fullgraph=True, **{"backend": backend} | options)

    compile_whole.graphs = []
    yield compile_whole
    torch.compiler.reset()


@pytest.mark.parametrize("name", CASES)
def test_a_function_is_one_graph_whose_sizes_may_vary(compiled, name):
    function = getattr(fastrl, name)
    traced = compiled(function)
    for steps in (6, 9, 40):
        arguments = example(name, steps)
        assert_allclose(fetched(traced(**moved(arguments, torch.clone))), function(**arguments), atol=1e-5)
    assert len(compiled.graphs) == 2  # for the first size, and then for any


def test_a_discount_that_changes_is_compiled_for_once_more(compiled):
    def targets(rewards, values, gamma):
        _, returns = fastrl.gae(rewards, values, rewards > 0.9, 0, gamma=gamma, lam=np.float64(0.5))
        return fastrl.q_targets(returns, [0, 0, 1], values[:, None], gamma=gamma)

    traced, steps = compiled(targets, backend="aot_eager"), torch.rand(2, 3, requires_grad=True).unbind()
    for gamma in np.linspace(0.5, 0.99, 12).tolist():  # more than torch would compile for
        assert_allclose(traced(*steps, gamma), targets(*steps, gamma), atol=1e-6)


def test_a_bad_value_in_a_graph_gives_nan_on_the_cpu_too(compiled):
    arguments = moved(example("gae"), torch.clone)
    arguments["gamma"][0, 0] = 2
    advantages, _ = compiled(fastrl.gae)(**arguments)
    assert advantages.isnan().nonzero().tolist() == [[0, 0]]


def test_out_is_filled_in_a_graph(compiled):
    out = torch.zeros(6, 3), torch.zeros(6, 3)
    compiled(fastrl.vtrace, backend="aot_eager")(**moved(example("vtrace"), torch.clone), out=out)
    assert_allclose(out, fastrl.vtrace(**example("vtrace")), atol=1e-6)


def test_the_operator_keeps_torchs_rules():
    values, one = torch.rand(3, 4).T, torch.ones(())
    steps = values, values, values[0], values > 0.8, None, None, values
    torch.library.opcheck(torch.ops.fastrl.recurrence.default, ("vtrace", torch.float32, *steps, *[one] * 4))


FIRST_CALL = """
import sys, torch, fastrl

def everything(r, v, q):
    ended, probs, support = r > 0.8, q.softmax(-1), torch.arange(5.0)
    return (
        *fastrl.gae(r, v, ended, v[0]),
        *fastrl.vtrace(r, v, ended, v[0], -r),
        fastrl.retrace(r, v, r, ended, -r),
        fastrl.q_targets(r[:, 0], ended[:, 0], v, next_q_online=r, legal=r >= r.mean(1, keepdim=True)),
        fastrl.soft_targets(r[:, 0], ended[:, 0], (v[:, :1], v[:, 1]), r[:, 1], alpha=0.2),
        fastrl.categorical_targets(r[:, 0], ended[:, 0].float(), probs, support),
        fastrl.quantile_targets(r[:, 0], ended[:, 0], q),
        fastrl.regret_matching(v - 0.5, r >= 0),
    )

torch.manual_seed(0)
steps = torch.rand(6, 3), torch.rand(6, 3), torch.rand(6, 3, 5)
compiled = torch.compile(everything, fullgraph=True, backend=sys.argv[1])
first = compiled(*steps)
torch.testing.assert_close(first, everything(*steps))
torch.testing.assert_close(first, compiled(*steps))
"""


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_the_first_call_of_a_process_may_be_the_traced_one(backend):
    result = subprocess.run([sys.executable, "-c", FIRST_CALL, backend], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
