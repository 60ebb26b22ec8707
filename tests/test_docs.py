import pkgutil
import re
import shlex
import subprocess
import sys
from importlib import import_module

import pytest

import fastrl
from fastrl.cli import main
from tests.public_api import PINNED, ROOT, build_the_site, documented_names, line_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def code_of(page, language="python"):
    return "\n".join(code for kind, code in blocks(page) if kind == language)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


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


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    build_the_site(site)
    return documented_names(site)


def test_the_reference_has_every_name_that_a_public_package_exports(reference):
    inside = pkgutil.walk_packages(fastrl.__path__, "fastrl.")
    packages = [found.name for found in inside if found.ispkg and "._" not in found.name]
    for package in ["fastrl", *packages]:
        exported = {f"{package}.{name}" for name in getattr(import_module(package), "__all__", ())}
        assert exported - set(reference) == set()


def test_the_public_names_and_their_arguments_are_the_pinned_ones(reference):
    now, pinned = set(map(line_for, reference)), set(PINNED.read_text(encoding="utf-8").splitlines())
    advice = "If every program that worked still does, run `python -m tests.public_api`."
    assert sorted(pinned - now) == [], f"These promises have changed. {advice}"
    assert sorted(now - pinned) == [], f"These would be new promises. {advice}"
