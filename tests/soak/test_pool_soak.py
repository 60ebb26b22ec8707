import os
import random
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from fastrl.parallel import WorkerDiedError, WorkerPool

TASKS = 100_000


@pytest.mark.slow
def test_no_task_is_lost_or_repeated_while_workers_are_killed_at_random(tmp_path):
    log = tmp_path / "started"

    def make_worker():
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

        def serve(number, padding, doomed):
            os.write(descriptor, b"%d\n" % number)
            if doomed:  # a kill from outside mostly finds a worker between tasks
                os.kill(os.getpid(), signal.SIGKILL)
            sum(range(5000))
            return number, os.getpid(), padding

        return serve

    process, rng, futures, kills = psutil.Process(), random.Random(0), [], 0
    children, descriptors = set(process.children()), process.num_fds()
    with WorkerPool(make_worker, 4) as pool:
        for number in range(TASKS):
            doomed = rng.random() < 0.001
            kills += doomed
            futures.append(pool.submit(number, bytes(1_000_000 if rng.random() < 0.002 else 0), doomed))
            if rng.random() < 0.002:  # by tasks and not by the clock, which could outrun a busy machine
                workers = [child for child in process.children() if child not in children]
                done = next(
                    (each for each in reversed(futures) if each.done() and not each.exception()), None
                )
                serving = [worker for worker in workers if done and worker.pid == done.result()[1]]
                with suppress(psutil.NoSuchProcess, IndexError):
                    rng.choice(serving * 4 + workers).kill()
                    kills += 1
        errors = [future.exception(120) for future in futures]

    runs = Counter(map(int, log.read_bytes().split()))
    assert set(runs.values()) == {1}
    for number, (future, error) in enumerate(zip(futures, errors, strict=True)):
        if error is None:
            assert future.result()[0] == number
            assert number in runs
        else:
            assert isinstance(error, WorkerDiedError)
            assert "SIGKILL" in str(error)
    failed = TASKS - errors.count(None)
    print(f"{kills} kills failed {failed} of {TASKS} tasks")
    assert 0 < failed <= kills
    assert (set(process.children()), process.num_fds()) == (children, descriptors)
