"""For the sanitized build, run `make sanitize JOBS=0 TESTS='-m slow -s tests/soak/test_fuzz.py'`."""

import pytest

from tests.robustness.fuzzers import FUZZERS, fuzz


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", FUZZERS)
def test_many_files_changed_at_random_are_refused_by_name_or_work(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = 500 if name == "run" else 3000
    opened = fuzz(name, examples)
    print(f"{name}: {opened} of {examples} opened")
    assert 0 < opened < examples
