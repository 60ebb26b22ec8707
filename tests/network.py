"""Runs a test in a network namespace that has only loopback. Every test that starts Ray needs this."""

import ctypes
import fcntl
import functools
import importlib
import os
import pickle
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
SECONDS = 400
NO_NAMESPACE = 77
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def loopback_only(test):
    """Decorates a module-level test to run in a process of its own. Its fixtures must be picklable."""

    @functools.wraps(test)
    def run(**fixtures):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
            environment = {**os.environ, "RAY_TMPDIR": folder, "RAY_USAGE_STATS_ENABLED": "0"}
            environment.pop("RAY_ADDRESS", None)
            command = [sys.executable, "-m", __name__, test.__module__, test.__name__]
            with subprocess.Popen(
                command, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            ) as process:
                try:
                    process.communicate(pickle.dumps(fixtures), SECONDS)
                except subprocess.TimeoutExpired:
                    log.write(b"The test timed out.")
                finally:
                    if process.poll() is None:
                        kill_family(psutil.Process(process.pid))
            log.seek(0)
            output = log.read().decode(errors="replace")
        if process.returncode == NO_NAMESPACE and os.environ.get("CI") != "true":
            pytest.skip(output.strip())
        if process.returncode:
            pytest.fail(output, pytrace=False)

    return run


def kill_family(process):
    for member in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def enter_namespace():
    if sys.platform != "linux":
        raise OSError("only Linux has them")
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNET):
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET):
            raise OSError(os.strerror(ctypes.get_errno()))
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


if __name__ == "__main__":
    try:
        enter_namespace()
    except OSError as error:
        print(f"No network namespace can be made to keep this test on loopback: {error}")
        print("On Ubuntu, `sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0` allows one.")
        sys.exit(NO_NAMESPACE)
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
    module, name = sys.argv[1:]
    getattr(importlib.import_module(module), name).__wrapped__(**pickle.load(sys.stdin.buffer))
