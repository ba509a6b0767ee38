"""The least that some work can cost, with no confinement, no scores and no feedback.

Usage: floors.py round_trips COUNT, floors.py forked_tests TESTS, or
floors.py forked_class TESTS EXPORT JOBS.
"""

import gc
import importlib
import json
import multiprocessing
import os
import socket
import sys

import pytest

QUIET = ["-q", "-p", "no:cacheprovider"]


def round_trips(count):
    """A small list goes to another process as JSON, and comes back."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        while data := theirs.recv(100):
            theirs.send(json.dumps(json.loads(data)).encode())
        os._exit(0)
    for number in range(int(count)):
        ours.send(json.dumps([1, 2, 3, 4, number]).encode())
        json.loads(ours.recv(100))
    ours.close()
    os.wait()


class EachInAFork:
    def pytest_pyfunc_call(self, pyfuncitem):
        if os.fork() == 0:
            try:
                pyfuncitem.obj(**pyfuncitem.callspec.params)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.wait()[1] == 0
        return True


def forked_tests(tests):
    sys.path.insert(0, os.getcwd())
    sys.exit(pytest.main([*QUIET, tests], [EachInAFork()]))


def run_tests(tests, work):
    del sys.modules["models"]
    sys.path.insert(0, work)
    return pytest.main([*QUIET, tests])


def forked_class(tests, export, jobs):
    """The libraries are loaded once, and all of a student's tests share one fork."""
    sys.path.insert(0, os.getcwd())
    importlib.import_module("models")
    gc.freeze()
    class_list = [(tests, folder.path) for folder in os.scandir(export)]
    with multiprocessing.get_context("fork").Pool(int(jobs), maxtasksperchild=1) as pool:
        sys.exit(any(pool.starmap(run_tests, class_list, chunksize=1)))


globals()[sys.argv[1]](*sys.argv[2:])
