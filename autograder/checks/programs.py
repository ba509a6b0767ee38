"""Running a submission as a whole: as a program, as an import, or as a notebook."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autograder.model.errors import Fault, StaffError
from autograder.proxy import exceptions, handles
from autograder.proxy.notebook import Notebook
from autograder.proxy.runs import Run
from autograder.proxy.session import current

_WARNING = re.compile(r"^.*:\d+: \w*Warning: .*\n(  .*\n)?", re.MULTILINE)  # Python prints these.


def run(*command: str | os.PathLike[str], stdin: str = "") -> Run:
    """Run a script, or another program, in the test's own copy of the submission."""
    session = current()
    session.before_request(session.place, "run")
    session.used_run = True
    session.cache["runs"].wait()  # So that its time is its own.
    return Run(session, session.place.folder, list(map(str, command)), stdin, session.limits)


def shared_run(name: str, **changes: Any) -> Run:
    """The run `[runs.NAME]` of `assignment.toml`, or a variation on its settings."""
    session = current()
    session.ran_code = session.used_run = True
    shared: Run = session.cache["runs"].get(name, changes)
    return shared


def library(name: str) -> Any:
    """A library's module in the worker, for making objects that are not plain data."""
    session = current()
    proxy = handles.module(session, name)
    proxy._gradepack.owner = notebook().run().place if session.bundle.config.notebook else None
    return proxy


def notebook() -> Notebook:
    """The submitted notebook. It is run when a test first asks for one of its values."""
    session = current()
    if not session.bundle.config.notebook:
        raise StaffError("assignment.toml lists no notebook under submit.")
    ran_code = session.ran_code
    if "notebook" not in session.cache:
        try:
            session.cache["notebook"] = Notebook(session, session.bundle.config.notebook)
        except Fault as fault:
            session.cache["notebook"] = fault
    session.ran_code = ran_code  # Reading the file runs none.
    found: Notebook | Fault = session.cache["notebook"]
    if isinstance(found, Fault):
        raise found
    return found


@dataclass(frozen=True)
class Effects:
    """What importing a module did."""

    printed: str
    called: list[str]  # The student's own functions.
    read: list[str]  # Files of the submission, other than code.
    wrote: list[str]
    fault: Fault | None


def import_effects(module: str, after: Sequence[str] = (), remove: Sequence[str] = ()) -> Effects:
    """Import a module in a fresh worker, once the modules in `after` are loaded."""
    session = current()
    place, folder = session.place, session.place.folder
    session.need_module(module)
    for name in after:
        try:
            place.need(name)
        except Fault:
            continue  # If the module needs it, importing the module says so.
    folder.delete(remove)
    before, fault = folder.state(), None
    place.request("spy", (), what="Starting")
    place.muted, place.unheard = True, []
    try:
        place.import_now(module, "plain")
    except (Exception, Fault) as error:
        if not (fault := exceptions.fault_of(error)):
            raise
    finally:
        place.muted = False
    seen = place.request("spied", what=f"Importing {module}") if place.worker else ()
    opened = {str(arguments[0]) for name, arguments in seen if name == "open"}
    changed = [path for path, state in folder.state().items() if before.get(path) != state]
    inside = [path for path in changed if path.startswith(f"{folder.path}/")]
    wrote = sorted(os.path.relpath(path, folder.path) for path in inside)
    return Effects(
        printed=_WARNING.sub("", "".join(place.unheard)),
        called=sorted({str(name) for name, _ in seen if name != "open" and name[0] != "<"}),
        read=sorted(
            name for name in opened if not name.endswith((".py", ".pyc")) and name not in wrote
        ),
        wrote=wrote,
        fault=fault,
    )
