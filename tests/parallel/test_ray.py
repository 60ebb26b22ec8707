import concurrent.futures
import importlib.util
import ipaddress
import os
import signal
import sys
import time
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from gymnasium.vector import SyncVectorEnv

from fastrl import levels
from fastrl.parallel import WorkerDiedError, WorkerPool, WorkerVectorEnv
from fastrl.parallel._workers.ray import ray_on_loopback
from tests.network import loopback_only
from tests.parallel.jobs import (
    FOREVER,
    after,
    alive,
    announce,
    announce_and_sleep,
    announced,
    caller,
    fail,
    until,
)
from tests.parallel.test_programs import (
    ENDINGS,
    PREAMBLE,
    assert_saves_after_a_signal_to_the_whole_job,
    program,
)
from tests.parallel.test_vector_env import samplers
from tests.parallel.toys import Counter, assert_same_run

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")
SLOW = 120  # seconds allowed for Ray to start an actor or to miss a node


def node_id():
    import ray

    return ray.get_runtime_context().get_node_id()


def test_a_missing_ray_is_one_line_that_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r"needs ray: run pip install '\.\[ray\]'"):
        WorkerPool(caller, 1, backend="ray")


@needs_ray
@loopback_only
def test_a_private_ray_stays_on_loopback_and_runs_the_pools_and_environments(tmp_path):
    import ray

    with patch("ray._private.services.node_ip_address_from_perspective", side_effect=AssertionError):
        pool = WorkerPool(lambda: announce(tmp_path / "pid") or time.sleep, 1, timeout=0.1, backend="ray")
    with pool:
        stuck = announced(tmp_path / "pid")
        with pytest.raises(TimeoutError, match="timed out"):
            pool.submit(FOREVER).result(SLOW)
        until(lambda: not alive(stuck))

    with WorkerPool(caller, 1, backend="ray") as pool:
        large = np.arange(1_000_000)
        assert np.array_equal(pool.submit(np.negative, large).result(SLOW), -large)
        with pytest.raises(ValueError, match="no such level"):
            pool.submit(fail, "no such level").result(SLOW)
        with pytest.raises(WorkerDiedError, match="Ray actor"):
            pool.submit(os._exit, 1).result(SLOW)
        last = pool.submit(os.getpid).result(SLOW)
    until(lambda: not alive(last))

    with WorkerVectorEnv(samplers("nested"), workers=2, backend="ray", autoreset_mode="SameStep") as env:
        assert_same_run(env, SyncVectorEnv(samplers("nested"), autoreset_mode="SameStep"), 20)
        listening = [each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
        assert listening
        assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), (
            listening
        )
    family = psutil.Process().children(recursive=True)
    assert not any("dashboard.py" in " ".join(each.cmdline()) for each in family if alive(each.pid))

    meadow, chasm = (levels.example_levels()[name] for name in ("meadow", "chasm"))
    with levels.SimulationPool(1, verbose=False, refs=[chasm], backend="ray") as pool:
        assert pool.put("evaluate", (0, meadow)).result(SLOW) == (0, levels.evaluate(meadow))
        distances = levels.hamming(meadow, chasm), levels.dtw(meadow, chasm)
        assert pool.put("mnd_item", meadow).result(SLOW) == distances
        ray.shutdown()
        with pytest.raises(WorkerDiedError, match="shut down"):
            pool.put("mpd", []).result(SLOW)
    assert not ray.is_initialized()


@needs_ray
@loopback_only
def test_every_task_ends_when_one_of_two_nodes_is_killed(tmp_path):
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        with ray_on_loopback():
            small = {"num_cpus": 1, "object_store_memory": 100 << 20, "include_dashboard": False}
            head, doomed = cluster.add_node(**small), cluster.add_node(**small)
            cluster.wait_for_nodes()
            os.environ["RAY_ADDRESS"] = cluster.address
            pool = WorkerPool(caller, 2, backend="ray")
        with pool, WorkerVectorEnv([Counter] * 2, workers=2, backend="ray") as env:
            env.reset()
            assert env.step([0, 0])[0].tolist() == [[1], [1]]
            env.set_attr("node", node_id)
            assert set(env.call("node")) == {head.node_id, doomed.node_id}

            def task(number, lost=doomed.node_id):
                if number > 10 and node_id() == lost:
                    announce_and_sleep(tmp_path / "pid")
                return after(0.02, number)

            futures = [pool.submit(task, number) for number in range(60)]
            announced(tmp_path / "pid")
            cluster.remove_node(doomed, allow_graceful=False)
            assert not concurrent.futures.wait(futures, SLOW).not_done
            (lost,) = [future for future in futures if future.exception()]
            assert isinstance(lost.exception(), WorkerDiedError)
            assert all(future is lost or future.result() == number for number, future in enumerate(futures))
            assert pool.submit(node_id).result(SLOW) == head.node_id
            with pytest.raises(WorkerDiedError, match=r"environment \d was lost"):
                env.step([0, 0])
    finally:
        ray.shutdown()
        cluster.shutdown()


@needs_ray
@pytest.mark.parametrize("ending", ["returning", "SIGKILL"])
@loopback_only
def test_a_private_ray_ends_with_its_program(ending, tmp_path):
    code = """
pool = WorkerPool(caller, 1, backend="ray")
pool.submit(announce_and_sleep, path)
print(flush=True)
exec(input())
"""
    with program("-c", PREAMBLE + code, tmp_path / "pid") as process:
        process.stdout.readline()
        announced(tmp_path / "pid")
        family = psutil.Process(process.pid).children(recursive=True)
        agents = [member for member in family if member.name().endswith("Agent")]
        errors = process.communicate(ENDINGS[ending], SLOW)[1]
        assert process.returncode == (-9 if ending == "SIGKILL" else 0), errors
        assert "Traceback" not in errors
        for agent in agents if ending == "SIGKILL" else []:  # Ray's own would follow only after a minute
            with suppress(psutil.NoSuchProcess):
                agent.kill()
        until(lambda: not any(alive(member.pid) for member in family))


@needs_ray
@loopback_only
def test_a_program_keeps_its_sigterm_handler_and_can_save_when_ray_is_signalled_too(tmp_path):
    assert_saves_after_a_signal_to_the_whole_job(signal.SIGTERM, "ray", tmp_path, SLOW)
