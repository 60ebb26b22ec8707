import pytest

from fastrl.agents import train
from tests.agents.helpers import quick


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_takes_one_run_at_a_time(tmp_path, resume):
    """The lock belongs to an open descriptor, so a second run in this process meets it as another would."""
    settings, out, refusals = quick("a2c", steps=16), tmp_path / "a" / "b", []

    def intrude(_):
        with pytest.raises(FileExistsError, match="out must not be in use") as refusal:
            train("CartPole-v1", settings, out=out, resume=resume)
        refusals.append(refusal)

    train("CartPole-v1", settings, out=out, on_progress=intrude)
    assert refusals
    assert train("CartPole-v1", settings, out=out, resume=True).steps == 16
