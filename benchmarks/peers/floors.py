"""The least that some work can cost, with no confinement, no scores and no feedback.

Usage: floors.py FUNCTION ARGUMENT..., where the function is one of those in this file.
"""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import socket
import sys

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


def run_pytest(tests, *plugins):
    sys.path.insert(0, os.getcwd())
    return importlib.import_module("pytest").main([*QUIET, tests], list(plugins))


class WithDecoys:
    def pytest_collection_modifyitems(self, items):
        items[:] = [*items, *items, *items[::2]]


def tests_with_decoys(tests):
    """pytest runs each test two or three times, as a worker does with its decoys."""
    sys.exit(run_pytest(tests, WithDecoys()))


def run_tests(tests, work):
    del sys.modules["models"]
    os.chdir(work)
    return run_pytest(tests)


def forked_class(tests, export, jobs):
    """The libraries are loaded once, and all of a student's tests share one fork."""
    sys.path.insert(0, os.getcwd())
    importlib.import_module("pytest")
    importlib.import_module("models")
    gc.freeze()
    class_list = [(tests, folder.path) for folder in os.scandir(export)]
    with multiprocessing.get_context("fork").Pool(int(jobs), maxtasksperchild=1) as pool:
        sys.exit(any(pool.starmap(run_tests, class_list, chunksize=1)))


def run_program(work, data):
    os.chdir(work)
    sys.path.insert(0, work)
    sys.argv = ["run_regression.py", "-d", data]
    runpy.run_path(sys.argv[0], run_name="__main__")


def forked_runs(export, jobs, *data_files):
    """The libraries are loaded once, and each student's HW03 runs in a fork on each file."""
    importlib.import_module("matplotlib.pyplot")
    importlib.import_module("matplotlib.backends.backend_pdf")
    gc.freeze()
    folders = [folder.path for folder in os.scandir(export) if folder.is_dir()]
    runs = [(folder, data) for folder in folders for data in data_files]
    with multiprocessing.get_context("fork").Pool(int(jobs), maxtasksperchild=1) as pool:
        pool.starmap(run_program, runs, chunksize=1)


def notebook(path):
    """IPython runs the code cells, and each figure is drawn once. Nothing is checked."""
    from IPython.core.interactiveshell import InteractiveShell
    from matplotlib import pyplot

    shell = InteractiveShell.instance()
    pyplot.show = lambda: pyplot.savefig(os.devnull, format="png")
    sys.path.insert(0, os.getcwd())
    with open(path, "rb") as file:
        cells = [cell for cell in json.load(file)["cells"] if cell["cell_type"] == "code"]
    for cell in cells:
        shell.run_cell("".join(cell["source"])).raise_error()


globals()[sys.argv[1]](*sys.argv[2:])
