from functools import partial

import pytest

from fastrl.agents import cfr, train
from tests.agents.helpers import quick
from tests.robustness.calls import TINY_CFR

STARTS = partial(train, "CartPole-v1", quick("a2c", steps=16)), partial(cfr.solve, "kuhn_poker", TINY_CFR)


@pytest.mark.parametrize("start", STARTS, ids=["train", "solve"])
def test_a_folder_takes_one_run_at_a_time(tmp_path, start):
    """The lock belongs to an open descriptor, so a second run in this process meets it as another would."""
    out, refusals = tmp_path / "a" / "b", []

    def intrude(_):
        for resume in (False, True):
            with pytest.raises(FileExistsError, match="out must not be in use") as refusal:
                start(out=out, resume=resume)
            refusals.append(refusal)

    start(out=out, on_progress=intrude)
    assert refusals
    assert start(out=out, resume=True).out == out
