"""The ends of the ranges in pyproject.toml."""

import os

import pytest

from tests.install.sandbox import NEWEST_PYTHON, OLDEST_PYTHON, TEST_TOOLS, assert_same

pytestmark = pytest.mark.slow

# Those that lean most on other packages, and on private names of Numba, cloudpickle and concurrent.futures.
TESTS = [
    "tests/agents/test_command.py",
    "tests/agents/test_policy.py",
    "tests/buffers/test_checkpoints.py",
    "tests/distance/test_user_cost.py",
    "tests/envs/test_numba_env.py",
    "tests/integrations/test_sb3_buffers.py",
    "tests/levels/test_picture.py",
    "tests/optical/test_cli.py",
    "tests/optical/test_formats.py",
    "tests/parallel/test_pool.py",
    "tests/parallel/test_programs.py",
    "tests/parallel/test_vector_env.py",
    "tests/functions/test_returns.py",
    "tests/test_text.py",
    "-k=not the_definition",  # these use numpy.testing of NumPy 2
]
NOBODY = 65534


def installed(sandbox, version, *options):
    """Built with, and installed beside, the versions that uv's options choose."""
    python = sandbox.conda_python(version)
    wheel = sandbox.wheel(version, python=python, tools=[*options, *sandbox.build_requirements])
    extras = "--extra=plot", "--extra=sb3", "--extra=tensorboard"
    dependencies = "--requirements", sandbox.project / "pyproject.toml", *extras
    python = sandbox.environment(f"on-{version}", python, *options, *dependencies)
    sandbox.install(
        python, wheel, *TEST_TOOLS, "--constraints=-", input=sandbox.uv("pip", "freeze", "-p", python)
    )
    return python


@pytest.fixture(scope="module")
def oldest(sandbox):
    return installed(sandbox, OLDEST_PYTHON, "--resolution=lowest-direct")


@pytest.fixture(scope="module")
def newest(sandbox):
    return installed(sandbox, NEWEST_PYTHON)


@pytest.fixture(params=["oldest", "newest"])
def python(request):
    return request.getfixturevalue(request.param)


def test_the_main_job_runs(sandbox, python):
    sandbox.check_main_job(python)


def test_the_kernels_agree(sandbox, expected, python):
    assert_same(sandbox.kernels(python)[0], expected)


def test_the_tests_pass(sandbox, python):
    sandbox.pytest(python, tests=TESTS)


def test_one_wheel_serves_the_oldest_numpy_and_the_newest(sandbox, expected):
    python = sandbox.environment_without_torch("numpy")
    newest, config = sandbox.kernels(python)
    assert config["numpy"] > "2"
    sandbox.install(python, "numpy==1.26.1")
    oldest, config = sandbox.kernels(python)
    assert config["numpy"] == "1.26.1"
    assert_same(newest, expected)
    assert_same(oldest, expected)
    assert (oldest["truncation"] == newest["truncation"]).all()


def test_nothing_needs_to_be_writable_but_the_results(sandbox, expected, newest):
    home, site = sandbox.folder / "home", next(newest.parents[1].glob("lib/*/site-packages"))
    home.mkdir()
    for cache in list(site.glob("fastrl/**/*.nb[ci]")):  # what Numba has compiled in other tests
        cache.unlink()
    folders = [home, *(path for path in site.glob("fastrl/**") if path.is_dir())]
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    options = {"env": {"HOME": str(home)}, **user}
    try:
        for folder in folders:
            folder.chmod(0o555)
        code = "import os, sys; print(any(os.access(folder, os.W_OK) for folder in sys.argv[1:]))"
        assert sandbox.run(newest, "-c", code, *folders, **options) == "False\n"
        assert_same(sandbox.kernels(newest, **options)[0], expected)
        sandbox.check_main_job(newest, **options)
    finally:
        for folder in folders:
            folder.chmod(0o755)
