"""Short seeded runs give what was recorded. After changing results on purpose, run `make golden`."""

import pytest
from numpy.testing import assert_allclose

from tests.golden import records, runs

pytestmark = pytest.mark.usefixtures("no_plots")


def assert_same_to_rounding(found, recorded):
    """Weights and columns that were added since the record do not count."""
    assert recorded.keys() <= found.keys()
    for name, values in recorded.items():
        assert_allclose(found[name], values, rtol=2e-4, atol=2e-5, strict=True, err_msg=name)


@pytest.mark.parametrize("name", runs.NATIVE)
def test_the_native_learner_gives_the_recorded_run(name, simd, tmp_path):
    """To rounding everywhere, and bit for bit with the toolchain of the record."""
    found, recorded = runs.outcome(runs.NATIVE[name], "native", tmp_path), records.read_values(name, "native")
    assert_same_to_rounding(found, recorded)
    digests = records.read_digests().get(simd)
    if digests is None or digests["toolchain"] != records.toolchain(simd):
        pytest.skip(f"Equal to rounding. No bits are recorded for {simd} on {records.toolchain(simd)}.")
    assert records.digest(found, recorded) == digests["runs"][name], "equal to rounding, but not bit for bit"


@pytest.mark.parametrize("name", runs.TORCH)
def test_torch_gives_the_recorded_run(name, tmp_path):
    found = runs.outcome(runs.TORCH[name], "torch", tmp_path)
    assert_same_to_rounding(found, records.read_values(name, "torch"))
