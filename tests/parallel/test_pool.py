import asyncio
import concurrent.futures
import itertools
import os
import signal
import sys
import threading
import time
import traceback

import numpy as np
import psutil
import pytest

from fastrl.parallel import WorkerDiedError, WorkerError, WorkerPool
from tests.parallel.jobs import (
    FOREVER,
    PATIENCE,
    after,
    alive,
    announce_and_sleep,
    announced,
    caller,
    fail,
    until,
    wait_for,
)


def test_workers_keep_their_state(backend):
    with WorkerPool(lambda: itertools.count().__next__, 1, backend=backend) as pool:
        assert [pool.submit().result() for _ in range(3)] == [0, 1, 2]


def test_map_keeps_the_order_of_its_items(backend):
    with WorkerPool(
        lambda: lambda n: after(0.002 * (n % 3), n * n), 3, queue_size=2, backend=backend
    ) as pool:
        assert pool.map(n for n in range(50)) == [n * n for n in range(50)]
        assert pool.map([]) == []
        with pytest.raises(TypeError, match="unsupported operand"):
            pool.map([1, None, 2])
        assert pool.map([3]) == [9]


def test_each_future_holds_its_own_result_and_works_with_the_standard_tools(backend, tmp_path):
    async def awaited(future):
        return await asyncio.wrap_future(future)

    with WorkerPool(caller, 2, backend=backend) as pool:
        slow, fast = pool.submit(wait_for, tmp_path / "go", "slow"), pool.submit(str, "fast")
        assert next(concurrent.futures.as_completed([slow, fast])) is fast
        with pytest.raises(concurrent.futures.TimeoutError):
            slow.result(0.01)
        assert slow.running()
        assert not slow.cancel()
        (tmp_path / "go").touch()
        assert (asyncio.run(awaited(slow)), fast.result()) == ("slow", "fast")


def test_a_task_that_raises_fails_alone_with_its_number_and_traceback(backend):
    with WorkerPool(caller, 2, backend=backend) as pool:
        good, bad = pool.submit(abs, -1), pool.submit(fail, "no such level")
        with pytest.raises(ValueError, match="no such level") as caught:
            bad.result()
        shown = "".join(traceback.format_exception(caught.value))
        assert "Task 1 failed" in shown
        assert "in fail\n" in shown
        assert (good.result(), pool.submit(abs, -2).result()) == (1, 2)


class Picky(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_picky():
    raise Picky("this", "that")


@pytest.mark.parametrize(
    ("task", "kind", "message"),
    [
        ((sys.exit, 3), WorkerError, "SystemExit: 3"),
        ((raise_picky,), WorkerError, "Picky: this and that"),
        ((Picky, 1, 2), WorkerError, "Unpickling task 0's result"),
        ((lambda: threading.Lock(),), TypeError, "cannot pickle"),
    ],
)
def test_what_cannot_be_sent_back_fails_only_its_task(task, kind, message):
    with WorkerPool(caller, 1, backend="thread") as pool:
        with pytest.raises(kind, match=message):
            pool.submit(*task).result()
        assert pool.submit(abs, -1).result() == 1


def test_a_killed_worker_fails_its_task_and_is_replaced(tmp_path):
    with WorkerPool(caller, 1) as pool:
        doomed = pool.submit(announce_and_sleep, tmp_path / "pid")
        others = [pool.submit(abs, -n) for n in range(20)]
        os.kill(announced(tmp_path / "pid"), signal.SIGKILL)
        with pytest.raises(WorkerDiedError, match="task 0 was killed by SIGKILL"):
            doomed.result(PATIENCE)
        assert [future.result(PATIENCE) for future in others] == list(range(20))
        with pytest.raises(WorkerDiedError, match="exited with status 7"):
            pool.submit(os._exit, 7).result(PATIENCE)


def test_a_worker_killed_while_idle_costs_no_task():
    with WorkerPool(caller, 1) as pool:
        for _ in range(5):
            pid = pool.submit(os.getpid).result(PATIENCE)
            os.kill(pid, signal.SIGKILL)
            assert pool.submit(os.getpid).result(PATIENCE) != pid


def test_a_death_is_seen_though_the_worker_left_a_child_and_the_child_goes_too(tmp_path):
    def fork_and_die(path):
        if os.fork() == 0:
            announce_and_sleep(path)
        wait_for(path)
        os._exit(1)

    with WorkerPool(caller, 1) as pool, pytest.raises(WorkerDiedError):
        pool.submit(fork_and_die, tmp_path / "pid").result(PATIENCE)
    until(lambda: not alive(announced(tmp_path / "pid")))


def test_the_time_limit_counts_from_the_start_of_a_task(backend, tmp_path):
    with WorkerPool(caller, 1, timeout=1.5, backend=backend) as pool:
        stuck, queued = pool.submit(wait_for, tmp_path / "go"), pool.submit(abs, -1)
        with pytest.raises(TimeoutError, match=r"Task 0 timed out.*1\.5 seconds"):
            stuck.result(PATIENCE)
        assert queued.result(PATIENCE) == 1
        (tmp_path / "go").touch()


def test_large_messages_cross_in_both_directions_at_once(backend):
    arrays = [np.full(500_000, n) for n in range(6)]
    with WorkerPool(lambda: np.negative, 2, backend=backend) as pool:
        for result, array in zip(pool.map(arrays), arrays, strict=True):
            assert np.array_equal(result, -array)
            assert result.flags.writeable


def test_arguments_are_taken_as_they_were_at_submission(backend, tmp_path):
    with WorkerPool(caller, 1, backend=backend) as pool:
        pool.submit(wait_for, tmp_path / "go")
        argument = [1, "a"]
        future = pool.submit(list, argument)
        argument[0] = 2
        with pytest.raises(TypeError, match="arguments must be picklable"):
            pool.submit(str, threading.Lock())
        (tmp_path / "go").touch()
        assert future.result() == [1, "a"]


@pytest.mark.parametrize("queue_size", [0, 2])
def test_a_full_queue_pushes_back(queue_size, tmp_path):
    with WorkerPool(caller, 1, queue_size=queue_size) as pool:
        futures = [pool.submit(wait_for, tmp_path / "go", n) for n in range(1 + queue_size)]
        late = threading.Thread(target=lambda: futures.append(pool.submit(int, 1 + queue_size)))
        late.start()
        late.join(0.2)
        assert late.is_alive()
        assert pool.occupancy() == (1, queue_size)
        (tmp_path / "go").touch()
        late.join(PATIENCE)
        assert [future.result() for future in futures] == list(range(2 + queue_size))
        assert pool.occupancy() == (0, 0)


def test_a_cancelled_task_never_runs_and_frees_its_place(tmp_path):
    with WorkerPool(caller, 1, queue_size=1) as pool:
        pool.submit(wait_for, tmp_path / "go")
        cancelled = pool.submit((tmp_path / "ran").touch)
        assert cancelled.cancel()
        assert concurrent.futures.wait([cancelled], PATIENCE).done == {cancelled}
        pool.submit(int)
        (tmp_path / "go").touch()
    assert not (tmp_path / "ran").exists()


def test_callbacks_may_submit_to_a_full_queue(tmp_path):
    followers = []
    with WorkerPool(caller, 1, queue_size=0) as pool:
        first = pool.submit(wait_for, tmp_path / "go")
        first.add_done_callback(lambda _: followers.extend(pool.submit(abs, -n) for n in range(5)))
        (tmp_path / "go").touch()
        first.result()
        until(lambda: len(followers) == 5)
    assert [future.result() for future in followers] == list(range(5))


def test_many_threads_share_one_pool(backend):
    with (
        WorkerPool(lambda: abs, 3, queue_size=1, backend=backend) as pool,
        concurrent.futures.ThreadPoolExecutor(6) as threads,
    ):
        results = threads.map(lambda n: pool.submit(-n).result(PATIENCE), range(1000))
        assert list(results) == list(range(1000))


def test_workers_outlive_the_thread_that_started_them():
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        pool = thread.submit(WorkerPool, lambda: os.getpid, 1).result()
        pid = pool.submit().result()
    time.sleep(0.05)
    with pool:
        assert pool.submit().result() == pid


def test_closing_finishes_the_tasks_and_closes_the_workers_functions(backend, tmp_path):
    class Server:
        __call__ = staticmethod(after)
        close = (tmp_path / "closed").touch

    pool = WorkerPool(Server, 1, backend=backend)
    futures = [pool.submit(0.01, n) for n in range(5)]
    pool.close()
    assert [future.result(0) for future in futures] == list(range(5))
    assert (tmp_path / "closed").exists()
    pool.close()
    with pytest.raises(RuntimeError, match="pool is closed"):
        pool.submit(0, 0)


def test_closing_honours_its_time_limit(backend, tmp_path):
    pool = WorkerPool(caller, 1, backend=backend)
    futures = [pool.submit(wait_for, tmp_path / "go"), pool.submit(int)]
    start = time.monotonic()
    pool.close(timeout=0.2)
    assert time.monotonic() - start >= 0.2
    for future in futures:
        with pytest.raises(WorkerError, match="closed before task"):
            future.result(0)
    (tmp_path / "go").touch()


def test_closing_wakes_a_blocked_submission():
    pool = WorkerPool(caller, 1, queue_size=0)
    pool.submit(time.sleep, FOREVER)
    threading.Timer(0.1, pool.close, [0.1]).start()
    with pytest.raises(RuntimeError, match="pool is closed"):
        pool.submit(int)


def test_a_forgotten_pool_finishes_its_tasks_and_goes():
    pid = WorkerPool(caller, 1).submit(lambda: after(0.1, os.getpid())).result(PATIENCE)
    until(lambda: not alive(pid))


@pytest.mark.parametrize(
    ("make_worker", "kind", "message"),
    [
        (lambda: fail("no simulator"), ValueError, "no simulator"),
        (lambda: None, TypeError, "make_worker must return"),
        (lambda: os._exit(4), WorkerDiedError, "status 4 while it was starting"),
        (threading.Lock().locked, TypeError, "make_worker must be picklable"),
    ],
)
def test_a_worker_that_cannot_start_fails_the_constructor(make_worker, kind, message):
    with pytest.raises(kind, match=message):
        WorkerPool(make_worker, 2)


def test_tasks_fail_while_no_worker_can_be_replaced_and_run_again_afterwards(tmp_path):
    broken = tmp_path / "broken"
    with WorkerPool(lambda: fail("no licence") if broken.exists() else caller(), 1) as pool:
        broken.touch()
        pool.submit(os._exit, 1)
        with pytest.raises(WorkerError, match=r"No worker could be started.*no licence"):
            pool.submit(int).result(PATIENCE)
        broken.unlink()
        assert pool.submit(int).result(PATIENCE) == 0


def test_a_pool_goes_on_with_one_fewer_and_regains_its_worker(tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    with WorkerPool(lambda: fail("no licence") if broken.exists() else caller(), 2) as pool:
        broken.touch()
        with pytest.warns(RuntimeWarning, match="leaves 1.*no licence") as warned:  # noqa: PT031
            pool.submit(os._exit, 1)
            until(lambda: len(warned))
        assert pool.submit(int).result(PATIENCE) == 0
        broken.unlink()
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 60)  # past the back-off
        until(lambda: len(set(pool.map([os.getpid] * 10))) == 2)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"workers": 10**9}, ValueError, "workers must be at most"),
        ({"workers": 1.5}, TypeError, "workers must be an integer"),
        ({"queue_size": -1}, ValueError, "queue_size must be at least 0"),
        ({"timeout": 0}, ValueError, "timeout must be above 0"),
        ({"timeout": float("nan")}, ValueError, "timeout must be finite"),
        ({"backend": "gpu"}, ValueError, "backend must be one of"),
        ({"make_worker": 3}, TypeError, "make_worker must be callable"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, kind, message):
    with pytest.raises(kind, match=message):
        WorkerPool(**{"make_worker": caller, "workers": 1, **arguments})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts each thread's context switches")
def test_an_idle_pool_and_its_worker_are_never_woken():
    def asleep():
        before = [each.num_ctx_switches() for each in watched]
        time.sleep(0.3)
        sleeping = all(each.status() == psutil.STATUS_SLEEPING for each in watched)
        return sleeping and [each.num_ctx_switches() for each in watched] == before

    with WorkerPool(caller, 1, timeout=FOREVER) as pool:
        pid = pool.submit(os.getpid).result()
        (dispatcher,) = [thread for thread in threading.enumerate() if thread.name == "fastrl-pool"]
        watched = psutil.Process(pid), psutil.Process(dispatcher.native_id)
        until(asleep)
