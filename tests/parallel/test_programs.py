"""Whole programs: how they may be written, and what they leave behind however they end."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.network import ROOT
from tests.parallel.jobs import PATIENCE, alive, announced, until


@contextmanager
def program(*arguments, folder=ROOT):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(*arguments, stdin=None, folder=ROOT):
    with program(*arguments, folder=folder) as process:
        output, errors = process.communicate(stdin, 4 * PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return output


UNGUARDED = """
import dataclasses, sys
import gymnasium
from fastrl.parallel import WorkerPool, WorkerVectorEnv
print("started")
SCALE = 2

@dataclasses.dataclass
class Score:
    points: int
    def scaled(self):
        return self.points * SCALE

class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward * SCALE

pool = WorkerPool(lambda: lambda score: Score(score.scaled()), 1)
score = pool.submit(Score(3)).result()
SCALE = 10
envs = WorkerVectorEnv([lambda: Doubled(gymnasium.make("CartPole-v1"))])
envs.reset()
print(score == Score(6), score.scaled(), envs.step([0])[1])
"""


@pytest.mark.parametrize("how", ["script", "command", "standard input"])
def test_a_program_needs_no_main_guard_and_no_close(how, tmp_path):
    (tmp_path / "train.py").write_text(UNGUARDED)
    arguments = {"script": [tmp_path / "train.py"], "command": ["-c", UNGUARDED], "standard input": ["-"]}
    assert output_of(*arguments[how], stdin=UNGUARDED) == "started\nTrue 60 [10.]\n"


def test_workers_find_the_modules_beside_a_script_and_load_nothing_else(tmp_path):
    (tmp_path / "beside.py").write_text(
        "import sys\ndef loaded(): print([m for m in ('torch', 'numpy', 'gymnasium') if m in sys.modules])"
    )
    (tmp_path / "train.py").write_text(
        "import beside, gymnasium\n"
        "from fastrl.parallel import WorkerPool, WorkerVectorEnv\n"
        "WorkerPool(lambda: beside.loaded, 1).submit().result()\n"
        "WorkerVectorEnv([lambda: beside.loaded() or gymnasium.make('CartPole-v1')]).reset()\n"
    )
    assert output_of(tmp_path / "train.py") == "[]\n['numpy', 'gymnasium']\n"


SPAWNING = """
import dataclasses, multiprocessing, sys
from fastrl.parallel import WorkerPool

@dataclasses.dataclass
class Score:
    points: int

def double(score):
    return Score(2 * score.points)

def make_worker():
    return double

def child():
    with WorkerPool(make_worker, 1) as pool:
        print(pool.map([Score(3)]) == [Score(6)])

if __name__ == "__main__":
    process = multiprocessing.get_context(sys.argv[1]).Process(target=child)
    process.start()
    process.join()
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_of_multiprocessing_gives_workers_the_scripts_functions(method, tmp_path):
    (tmp_path / "train.py").write_text(SPAWNING)
    assert output_of(tmp_path / "train.py", method) == "True\n"


def test_workers_have_the_callers_registry_and_load_only_the_specs_that_they_use(tmp_path):
    (tmp_path / "heavy.py").write_text("def make(): pass")
    (tmp_path / "maze.py").write_text(
        "import gymnasium\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "gymnasium.register('Maze-v0', 'maze:CartPoleEnv', max_episode_steps=99)"
    )
    code = """
import sys, gymnasium, heavy, maze
from fastrl.parallel import WorkerPool, WorkerVectorEnv
swing = gymnasium.spec("Pendulum-v1").entry_point
gymnasium.register("Heavy-v0", heavy.make)
gymnasium.register("ShortSwing-v0", swing, max_episode_steps=1)
gymnasium.register("Pendulum-v0", swing, max_episode_steps=2)
gymnasium.spec("Acrobot-v1").max_episode_steps = 3
gymnasium.spec("Maze-v0").max_episode_steps = 4

def limits():
    import gymnasium
    specs = [gymnasium.make(name).spec for name in ("ShortSwing-v0", "Acrobot-v1")]
    specs.append(gymnasium.spec("Pendulum-v0"))
    return [spec.max_episode_steps for spec in specs], "heavy" in sys.modules

print(WorkerPool(lambda: limits, 1).submit().result())
envs = WorkerVectorEnv([lambda: gymnasium.make("Maze-v0")] * 2, workers=1)
print([spec.max_episode_steps for spec in envs.get_attr("spec")])
"""
    assert output_of("-c", code, folder=tmp_path) == "([1, 3, 2], False)\n[4, 4]\n"


def test_a_module_that_starts_workers_on_import_does_not_multiply(tmp_path):
    (tmp_path / "eager.py").write_text(
        "from fastrl.parallel import WorkerPool\ndef make(): return abs\npool = WorkerPool(make, 1)"
    )
    with program("-c", "import eager", folder=tmp_path) as process:
        assert "starts workers when it is imported" in process.communicate(timeout=4 * PATIENCE)[1]


BUSY = """
import os, subprocess, sys, time
from fastrl.parallel import WorkerPool, WorkerVectorEnv
from tests.parallel.toys import Counter

def hold_the_gil(path):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
    with open(path + ".part", "w") as file:
        file.write(str(child.pid))
    os.rename(path + ".part", path)
    sum(range(10**11))

folder = sys.argv[1]
pool = WorkerPool(lambda: hold_the_gil, 2)
pool.submit(folder + "/pool")
envs = WorkerVectorEnv([lambda: Counter(lambda env: hold_the_gil(folder + "/env")), Counter], workers=2)
envs.reset()
envs.step_async([0, 0])
exec(input())
"""
ENDINGS = {
    "returning": "pass",
    "an error": "1 / 0",
    "an abrupt exit": "os._exit(0)",
    "SIGTERM": "os.kill(os.getpid(), 15)",
    "SIGKILL": "os.kill(os.getpid(), 9)",
    "SIGKILL with a fork alive": "os.kill(os.getpid(), 9) if os.fork() else input()",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_outlives_the_parent(ending, tmp_path):
    with program("-c", BUSY, tmp_path) as process:
        grandchildren = {announced(tmp_path / "pool"), announced(tmp_path / "env")}
        parent = psutil.Process(process.pid)
        family = {child.pid for child in parent.children(recursive=True)}
        assert len(family - grandchildren) == 4
        if sys.platform == "linux":
            assert not [region for region in parent.memory_maps() if region.path.startswith("/dev/shm")]
        print(ENDINGS[ending], file=process.stdin, flush=True)
        process.wait(PATIENCE)
        until(lambda: not any(map(alive, family)))


STEPPING = """
from fastrl.parallel import WorkerError
stopping = []
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda *_: stopping.append(True))
with WorkerVectorEnv([Counter] * 2, workers=2, backend=sys.argv[2]) as envs:
    envs.reset()
    announce(path)
    try:
        while not stopping:
            envs.step([0, 0])
        envs.step([0, 0])
    except WorkerError:
        pass
    until(lambda: stopping)
    print("saved")
"""


def assert_saves_after_a_signal_to_the_whole_job(number, backend, folder, seconds=PATIENCE):
    with program("-c", PREAMBLE + STEPPING, folder / "pid", backend) as process:
        announced(folder / "pid")
        parent = psutil.Process(process.pid)
        family = parent.children(recursive=True)
        for member in [*family, parent]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
        output, errors = process.communicate(timeout=seconds)
    assert (process.returncode, output) == (0, "saved\n"), errors
    until(lambda: not any(alive(member.pid) for member in family))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_job_leaves_the_caller_free_to_save(number, tmp_path):
    assert_saves_after_a_signal_to_the_whole_job(number, "process", tmp_path)


def test_a_forked_child_leaves_its_parents_workers_alone():
    code = """
import os, sys
from fastrl.parallel import WorkerPool, WorkerVectorEnv
from tests.parallel.toys import Counter
pool, envs = WorkerPool(lambda: os.getpid, 1), WorkerVectorEnv([Counter])
pid = pool.submit().result()
if (child := os.fork()) == 0:
    for call in (pool.submit, envs.reset):
        try:
            call()
        except RuntimeError as error:
            print("forked" in str(error))
    sys.exit()
os.waitpid(child, 0)
print(pool.submit().result() == pid, envs.reset()[0])
"""
    assert output_of("-W", "ignore", "-c", code) == "True\nTrue\nTrue [[0.]]\n"


INTERRUPTED = {
    "step": """
with WorkerVectorEnv([lambda: Counter(lambda env: announce_and_sleep(path)), Counter], workers=2) as envs:
    envs.reset()
    envs.step([0, 0])
""",
    "result": "with WorkerPool(caller, 2) as pool: pool.submit(announce_and_sleep, path).result()",
    "close": "with WorkerPool(caller, 2) as pool: pool.submit(announce_and_sleep, path)",
    "start": "WorkerPool(lambda: announce_and_sleep(path), 1)",
}
PREAMBLE = """
import signal, sys
from fastrl.parallel import WorkerPool, WorkerVectorEnv
from tests.parallel.jobs import *
from tests.parallel.toys import Counter
signal.signal(signal.SIGINT, signal.default_int_handler)
path = sys.argv[1]
"""


@pytest.mark.parametrize("during", INTERRUPTED)
def test_ctrl_c_is_one_keyboard_interrupt_and_ends_the_workers(during, tmp_path):
    with program("-c", PREAMBLE + INTERRUPTED[during], tmp_path / "pid") as process:
        announced(tmp_path / "pid")
        parent = psutil.Process(process.pid)
        workers = [child.pid for child in parent.children()]
        until(lambda: parent.status() == psutil.STATUS_SLEEPING)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=PATIENCE)[1]
    assert (errors.count("Traceback"), errors.count("\nKeyboardInterrupt")) == (1, 1)
    assert not any(map(alive, workers))


def test_work_goes_on_after_ctrl_c_at_any_moment(tmp_path):
    code = """
import random
from fastrl.parallel import WorkerError
signal.signal(signal.SIGALRM, signal.default_int_handler)

def interrupt(call):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.002))
        while True:
            call()
    except (KeyboardInterrupt, WorkerError):
        signal.setitimer(signal.ITIMER_REAL, 0)

with WorkerPool(lambda: abs, 1) as pool:
    for number in range(30):
        interrupt(lambda: pool.submit(-1).result())
        assert pool.submit(-number).result(PATIENCE) == number
with WorkerVectorEnv([lambda: Counter(lambda env: wait_for(path))]) as envs:
    envs.reset()
    envs.step_async([0])
    interrupt(envs.step_wait)
    open(path, "w").close()
    print(envs.reset()[0], envs.step([0])[0])
"""
    assert output_of("-c", PREAMBLE + code, tmp_path / "go") == "[[0.]] [[1.]]\n"


def test_the_pool_example_runs():
    assert "1 failed" in output_of(Path("examples", "worker_pool.py"))
