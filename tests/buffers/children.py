"""Forked children for the tests of buffers in files."""

import multiprocessing
import os
import signal
from contextlib import contextmanager

FORK = multiprocessing.get_context("fork")


@contextmanager
def running(function, *arguments):
    """A child that is killed at the end. `function` gets, as its last argument, a way to say it has begun."""
    ours, theirs = FORK.Pipe()
    child = FORK.Process(target=function, args=(*arguments, lambda: theirs.send(None)))
    child.start()
    theirs.close()
    try:
        assert ours.poll(120), "the child hangs"
        ours.recv()
        yield child
    finally:
        child.kill()
        child.join()
        ours.close()


def stop(child):
    os.kill(child.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)


def resume(child):
    os.kill(child.pid, signal.SIGCONT)


def outcome(function, *arguments, method="fork"):
    """What the call returns in a child, or the error that it raises there."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context(method).Process(target=_report, args=(theirs, function, *arguments))
    child.start()
    theirs.close()
    try:
        assert ours.poll(120), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


def _report(pipe, function, *arguments):
    try:
        pipe.send(function(*arguments))
    except Exception as error:
        pipe.send(error)
