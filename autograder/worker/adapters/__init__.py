"""Changes to the standard library that make a worker behave alike on every machine and every run.

None of these is a guard: the kernel keeps the rules, and these let ordinary Python work within
them. The package imports nothing else of the harness, because each Python that student code starts
loads a copy of it.
"""

import os

from . import chance, files, imports, parallel, signals, state


def install() -> None:
    """Make the changes that have to come before any library is loaded."""
    imports.install()
    chance.install(0)
    parallel.install()


def start_worker(home: str) -> None:
    """Make the rest in a confined process, which can write only below `home`."""
    state.home = os.environ[state.HOME_VARIABLE] = home
    chance.restart("worker")
    files.install()
    signals.install()


def start_new_interpreter() -> None:
    install()
    start_worker(os.environ[state.HOME_VARIABLE])
    chance.restart(state.claim_name("interpreter"))
