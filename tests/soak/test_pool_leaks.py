"""An hour of pool tasks. FASTRL_SOAK_SECONDS spreads the same work over another time."""

import gc
import os
import threading
import time
from collections import Counter

import gymnasium
import pytest

from fastrl.parallel import WorkerPool, WorkerVectorEnv
from tests.parallel.jobs import FOREVER, after, caller, fail, until
from tests.soak.usage import usage

SECONDS = float(os.environ.get("FASTRL_SOAK_SECONDS", 3600))
ROUNDS, WARM_UP = 120, 10
SLACK_KB = 3072  # under 10 bytes a task


def mixed_tasks(pool, count):
    """Small and large tasks, some of which raise, some of which cannot answer, and some withdrawn."""
    for number in range(count):
        if number % 50 == 0:
            yield pool.submit(fail, f"task {number}")
        elif number % 100 == 1:
            yield pool.submit(threading.Lock)  # which no pickle holds
        elif number % 100 == 2:
            yield (future := pool.submit(abs, number))
            future.cancel()
        else:
            yield pool.submit(bytes, bytes(100_000 if number % 200 == 3 else number % 200))


def step_new_environments(backend):
    with WorkerVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2, workers=1, backend=backend) as envs:
        envs.reset(seed=0)
        envs.step(envs.action_space.sample())


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 1800)
def test_an_hour_of_tasks_failures_and_time_outs_leaks_nothing():
    outcomes, start = Counter(), time.monotonic()
    step_new_environments("thread")
    idle = usage()
    with (
        WorkerPool(caller, 1) as steady,  # its worker lives the whole time, so that its leaks add up
        WorkerPool(caller, 1, timeout=1) as replaced,
        WorkerPool(caller, 2, timeout=1, backend="thread") as threads,
    ):
        worker, thread_count = steady.submit(os.getpid).result(), usage().threads
        for number in range(ROUNDS):
            futures = [*mixed_tasks(steady, 2400), *mixed_tasks(threads, 400), *mixed_tasks(replaced, 200)]
            futures += [threads.submit(after, 1.5, None), replaced.submit(after, FOREVER, None)]
            futures += [replaced.submit(os._exit, 1), replaced.submit(abs, 0)]
            outcomes.update("cancelled" if f.cancelled() else type(f.exception()).__name__ for f in futures)
            del futures
            step_new_environments("thread" if number % 4 else "process")
            until(lambda: usage().threads <= thread_count)
            steady.submit(gc.collect).result()
            latest = usage(), usage(worker), len(gc.get_objects())
            if number == WARM_UP:
                warm = latest
            if number % WARM_UP == 0:
                print(f"{time.monotonic() - start:.0f} s: {latest}", flush=True)
            time.sleep(max(0, start + SECONDS * (number + 1) / ROUNDS - time.monotonic()))

    print(f"{outcomes.total()} tasks in {time.monotonic() - start:.0f} s: {dict(outcomes)}\n{latest}")
    assert outcomes["TimeoutError"] >= 2 * ROUNDS
    assert min(outcomes[name] for name in ("WorkerDiedError", "ValueError", "TypeError")) >= ROUNDS // 2
    (*early, early_objects), (*late, late_objects) = warm, latest
    for before, afterwards in zip(early, late, strict=True):
        assert afterwards.resident_kb < before.resident_kb + SLACK_KB
        assert afterwards[1:] == before[1:]
    assert late_objects < early_objects + ROUNDS
    until(lambda: usage()[1:] == idle[1:])
