"""CPU and memory limits, read from made-up /proc and /sys folders."""

import pytest

from fastrl._core.cgroups import cpu_quota
from fastrl._core.cores import usable_cores
from fastrl._core.memory import memory_limit

UNLIMITED = 9223372036854771712  # how version 1 spells it


def machine(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def cfs(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        (None, {"cpu.max": "25000 10000"}, 2.5),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000", "c/cpu.max": "1 2"}, 3),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "200000 100000"}, 2),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a\n0::/", cfs("cpu,cpuacct", -1) | cfs("cpu,cpuacct/a", 400_000), 4),
        ("2:cpuacct,cpu:/docker/id", cfs("cpu", 400_000), 4),
        ("2:cpu:/docker/id/job", cfs("cpu", 400_000) | cfs("cpu/job", 150_000), 1.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        ("nonsense", {"cpu.max": "5 0"} | cfs("cpu", -1), float("inf")),
    ],
)
def test_the_cpu_quota_is_the_least_of_the_group_and_its_ancestors(tmp_path, membership, files, expected):
    assert cpu_quota(machine(tmp_path, membership, files)) == expected


@pytest.mark.parametrize(("quota", "expected"), [("400000", 4), ("250000", 3), ("1000", 1), ("max", 96)])
def test_the_cores_are_the_quota_rounded_up(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(96)), raising=False)
    assert usable_cores(machine(tmp_path, "0::/", {"cpu.max": f"{quota} 100000"})) == expected


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 6000}),
        ("0::/jobs/7", {"memory.max": "max", "jobs/7/memory.max": 6000, "jobs/8/memory.max": 1}),
        ("0::/jobs/7/step", {"jobs/7/memory.max": 6000, "jobs/7/step/memory.max": 9000}),
        ("4:memory:/7", {"memory/memory.limit_in_bytes": UNLIMITED, "memory/7/memory.limit_in_bytes": 6000}),
        ("4:memory:/docker/id\n0::/other", {"memory/memory.limit_in_bytes": 6000}),
    ],
)
def test_the_memory_limit_is_the_least_of_the_group_and_its_ancestors(tmp_path, membership, files):
    assert memory_limit(machine(tmp_path, membership, files)) == 6000


def test_without_a_limit_the_machine_counts(tmp_path):
    unlimited = machine(tmp_path / "a", "4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED})
    assert memory_limit() <= memory_limit(tmp_path / "b") == memory_limit(unlimited) < UNLIMITED
