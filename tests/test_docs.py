import pkgutil
import re
import runpy
import shlex
import statistics
from importlib import import_module

import pytest
import torch

import fastrl
from fastrl.cli import main
from tests.public_api import PINNED, ROOT, build_the_site, documented_names, line_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GETTING_STARTED = ROOT / "docs" / "getting-started.md"


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def code_of(page, language="python"):
    return "\n".join(code for kind, code in blocks(page) if kind == language)


@pytest.fixture
def one_torch_thread():
    """On a busy machine, torch's threads spend far longer waiting for each other than working."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def run_page(page, folder):
    """Runs the page's blocks as one script, and returns its globals.

    It runs in this process, because importing torch anew takes longer than most pages do.
    """
    script = folder / "page.py"
    script.write_text(code_of(page), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return runpy.run_path(str(script), run_name="__main__")


@pytest.mark.usefixtures("one_torch_thread")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page) and page != GETTING_STARTED], ids=lambda page: page.name
)
def test_the_code_on_a_page_runs(page, tmp_path):
    """A page checks its results with asserts of its own."""
    run_page(page, tmp_path)


@pytest.mark.usefixtures("one_torch_thread")
def test_both_policies_of_getting_started_learn(tmp_path):
    names = run_page(GETTING_STARTED, tmp_path)
    assert names["episode_return"] > 100
    assert statistics.mean(names["envs"].return_queue) > 100


def test_no_code_is_in_a_kind_of_block_that_these_tests_pass_over():
    assert {kind for page in PAGES for kind, _ in blocks(page)} <= {"python", "sh", "text", "json"}


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page, "sh")], ids=lambda page: page.name)
def test_the_commands_on_a_page_exist_with_their_options(page):
    """Many train for minutes, so they are only parsed."""
    for line in code_of(page, "sh").replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "fastrl":
            with pytest.raises(SystemExit) as stop:
                main([*arguments, "--help"])
            assert stop.value.code == 0, line
        elif program == "make":
            assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.M), line


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def test_every_example_has_a_test_and_a_link():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    pages = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for example in ROOT.glob("examples/*.py"):
        assert f'"{example.name}"' in tests
        assert f"examples/{example.name})" in pages


def test_the_site_builds_and_its_reference_has_the_exported_and_pinned_names(tmp_path):
    """One test, so that the site is built once however the tests are spread over processes."""
    build_the_site(tmp_path)
    reference = documented_names(tmp_path)

    inside = pkgutil.walk_packages(fastrl.__path__, "fastrl.")
    packages = [found.name for found in inside if found.ispkg and "._" not in found.name]
    for package in ["fastrl", *packages]:
        exported = {f"{package}.{name}" for name in getattr(import_module(package), "__all__", ())}
        assert exported - set(reference) == set(), "These are exported, but not in the API reference."

    now, pinned = set(map(line_for, reference)), set(PINNED.read_text(encoding="utf-8").splitlines())
    advice = "If every program that worked still does, run `python -m tests.public_api`."
    assert sorted(pinned - now) == [], f"These promises have changed. {advice}"
    assert sorted(now - pinned) == [], f"These would be new promises. {advice}"
