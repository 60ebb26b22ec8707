import pytest

from tests.robustness.fuzzers import FUZZERS, fuzz


@pytest.mark.parametrize("name", FUZZERS)
def test_a_damaged_file_is_refused_by_name_or_is_safe_to_use(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = {"run": 12, "level": 25}.get(name, 80)
    assert 0 < fuzz(name, examples) < examples
