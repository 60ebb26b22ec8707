import importlib
import sys

import pytest


def test_a_missing_sb3_is_one_line_that_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    monkeypatch.delitem(sys.modules, "fastrl.integrations.sb3", raising=False)
    with pytest.raises(ImportError, match=r"^[^\n]*needs stable_baselines3: run pip install '\.\[sb3\]'.*$"):
        importlib.import_module("fastrl.integrations.sb3")
