"""Changes to the standard library that make a worker behave alike on every machine and every run.

None of these is a guard: the kernel keeps the rules, and these let ordinary Python work within
them. The package imports nothing else of the harness, because each Python that student code starts
loads a copy of it.
"""

import os

from . import chance, files, imports, pages, parallel, signals, state, tally


def install() -> None:
    """Make the changes, before any library is loaded. The supervisor does this for its forks."""
    imports.install()
    chance.install(0)
    files.install()
    parallel.install()
    signals.install()


def start_worker(home: str, name: str = "worker") -> None:
    """Put them to work in a confined process, which can write only below `home`."""
    state.home = os.environ[state.HOME_VARIABLE] = home
    chance.start(name)
    files.refuse_writes_outside_home()
    os.register_at_fork(after_in_child=_enter_further_process)


def start_new_interpreter(began: float) -> None:
    """`began` is the processor time before this package loaded, which is not the student's."""
    install()
    state.home = os.environ[state.HOME_VARIABLE]
    start_worker(state.home, state.claim_name("interpreter"))
    _enter_further_process()
    tally.report_since(began)


def _enter_further_process() -> None:
    imports.around_libraries(tally.counting)
    pages.use_small_pages()
