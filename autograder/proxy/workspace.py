"""A fresh copy of the submission and the worker that runs in it, for one test or for several."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autograder.model.config import Limits
from autograder.model.errors import Fault, StaffError
from autograder.proxy import importing, surroundings
from autograder.proxy.calls import Call
from autograder.proxy.conversation import Connect, Conversation, Reply, Terms
from autograder.proxy.exceptions import fault_of
from autograder.proxy.handles import Handle, Module
from autograder.proxy.recent import RecentAttributes
from autograder.proxy.references import References
from autograder.proxy.session import Session
from autograder.sandbox.connection import Connection
from autograder.sandbox.folders import Folder

_ON_OBJECTS = ("get", "set", "apply", "operate")
_RUN_CODE = ("call", "import", *_ON_OBJECTS)
_PROXIES = (Handle, Module)
_ONLY_LOOK = ("import", "salvage", "get", "names")


@dataclasses.dataclass(frozen=True)
class Borrowed:
    """A folder that outlasts a workspace, and the way to a worker in it. Notebooks have these."""

    folder: Folder
    connect: Connect
    owner: Workspace | None = None  # The two are set up, shared and closed together.


class Workspace:
    def __init__(
        self, session: Session, limits: Limits | None = None, borrowed: Borrowed | None = None
    ) -> None:
        """Without `limits`, its worker gets those of the test that first needs it."""
        self._session, self._limits, self._borrowed = session, limits, borrowed
        with session.reporter.watching_the_machine():
            self.folder = borrowed.folder if borrowed else session.workers.take_folder()
        connect = borrowed.connect if borrowed else self._start_worker
        self._conversation = Conversation(session, self.folder, References(session, self), connect)
        self._owner: Workspace = (borrowed and borrowed.owner) or self
        self._setting_up = self._seeded = False
        self._recent = RecentAttributes()
        self.closed = False
        self.shared = False  # It holds something that several tests need.
        self.of_notebooks: dict[str, Workspace] = {}  # It owns these, by the notebook's name.

    def _start_worker(self, limits: Limits) -> Connection:
        worker = self._session.workers.start(self.folder, limits)
        self._session.workers.prepare_next()
        return worker

    @property
    def has_worker(self) -> bool:
        return self._conversation.worker is not None

    @property
    def is_reading(self) -> bool:
        return self._conversation.is_reading

    @property
    def requests(self) -> int:
        """How many have been made so far."""
        return self._conversation.serial

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        """What is asked meanwhile is for several tests, and a replacement worker repeats it."""
        before, self._setting_up = self._setting_up, True
        try:
            yield
        finally:
            self._setting_up = before
            self.shared |= self.folder.changed()

    def share(self) -> None:
        self.shared = True

    def forget_failed_test(self) -> None:
        """Spare the next test any damage, where the worker holds no set-up that would be lost."""
        for each in (self, *self.of_notebooks.values()):
            if not each._conversation.has_set_up:
                each.stop_worker()

    def stop_worker(self) -> None:
        """The next request gets a new worker, which repeats any set-up."""
        self._conversation.stop()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        for each in self.of_notebooks.values():
            each.close()
        if self._borrowed:
            self.stop_worker()
        else:
            self._session.workers.give_back(self.folder, self._conversation.worker)

    def ask(
        self, request: tuple[Any, ...], terms: Terms, swaps: dict[str, Any] | None = None
    ) -> Reply:
        """Have the worker do one operation. What student code raises comes back in the reply.

        `swaps` has the functions that stand in for the student's meanwhile, by their names.
        """
        if self.closed:
            raise StaffError(
                "This test uses an object from another test, whose worker has ended. "
                "Make it in setUp, setUpClass or a fixture."
            )
        operation, turn = request[0], self._session.turn
        if operation != "get":
            self._recent.note_other_request()
        self._session.before_request(self.folder, operation)
        if operation not in ("pdf", "read_notebook", "read_picture"):
            turn.record_code_run()
        self.load_modules_of(*request)
        if operation in ("call", "import") and not terms.quiet:
            request, terms = self._with_surroundings(request, terms)
        elif operation in _ON_OBJECTS and any(map(_is_object, request)):
            self._record_use_of_object(request)
            # A property, an operator or a generator can call a broken helper, as a method can.
            swaps = turn.stand_ins.under("")
        if operation in _RUN_CODE and surroundings.hides_logs():
            request = ("within", (("absorb_logs", True),), *request)
        if swaps:
            request = ("within", (("swaps", tuple(swaps.items())),), *request)
        limits = self._limits or turn.limits
        reply = self._conversation.ask(request, terms, limits, set_up=self._owner._setting_up)
        if self._owner._setting_up and not reply.worker_ended:
            # At the top of a test file, looking a name up binds only the name.
            self._owner.shared |= operation not in _ONLY_LOOK or not turn.collecting
        return reply

    def _record_use_of_object(self, request: tuple[Any, ...]) -> None:
        """Leave out reprs and functions, which pytest asks about as it explains an assertion."""
        is_repr = request[0] == "apply" and request[1] == "repr"
        if not (is_repr or all(map(callable, filter(_is_object, request)))):
            self._session.turn.record_use_of_object()

    def _with_surroundings(
        self, request: tuple[Any, ...], terms: Terms
    ) -> tuple[tuple[Any, ...], Terms]:
        if not self._seeded:
            self._seeded = True
            self._session.surroundings.begin_worker()
        if state := self._session.surroundings.take(self.folder.path, self.folder.home):
            request = ("within", tuple(state.items()), *request)
            terms = dataclasses.replace(terms, on_note=surroundings.warn_again)
        return request, terms

    def request(self, operation: str, *operands: Any, what: object) -> Any:
        """Do one operation on the test's time, and return or raise as it did."""
        return self.ask((operation, *operands), Terms(what, self._session.turn.allowance)).unwrap()

    def attribute(self, owner: Handle | Module, name: str) -> Any:
        known, place = self._conversation.bindings, (owner._gradepack.reference, name)
        # A set-up asks again, since a new worker gets its handles by repeating those requests.
        if place in known and not (self.closed or self._owner._setting_up):
            self._session.turn.record_code_run()
            return known[place]
        try:
            terms = Terms(f"{owner._gradepack.label}.{name}", self._session.turn.allowance)
            reply = self.ask(("get", owner, name), terms)
            self._recent.note_read(place, reply.value)
            if reply.is_watched and isinstance(reply.value, Handle):
                known[place] = reply.value
            return reply.unwrap()
        except AttributeError as error:
            if isinstance(owner, Module) and fault_of(error):
                fault = self._session.blame.undefined(owner.__name__, name)
                vars(error)["_gradepack_fault"] = fault
            raise

    def call(self, function: Handle, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """Call one of the student's functions, and return the whole record of the call."""
        target, turn = function._gradepack, self._session.turn
        args = tuple(map(self._local_path, args))
        kwargs = {name: self._local_path(value) for name, value in kwargs.items()}
        given = args, tuple(kwargs.items())
        call = Call(target.label, target.defined_at, given, next(turn.call_numbers))
        turn.stand_ins.note_arguments(target.label, *args, *kwargs.values())
        # A set-up serves other tests too, so it is never left with the solution's result.
        if not self._owner._setting_up and turn.stand_ins.answer(call):
            return call
        swaps = turn.stand_ins.under(target.label, given)
        try:
            self.load_modules_of(*args, *kwargs.values())
            reply = self.ask(("call", function, *given), Terms(call, turn.allowance), swaps)
        except Fault as fault:  # A module that the call needs could not be loaded.
            reply = Reply(error=fault)
        if isinstance(reply.value, Handle):
            reply.value._gradepack.label = reply.value._gradepack.kind
            if function._seen_as is type:
                reply.value._gradepack.made_by = target.label
        call.result, call.error = reply.value, reply.error
        if reply.changed_kind:
            turn.record_change(f"{call.name} changed the {reply.changed_kind} that it was given")
        turn.record_call(call)
        return call

    def run_import(self, name: str, again: bool = False, quiet: bool = False) -> Reply:
        """Import as a statement in the test would: on its time, and with no second chance."""
        self._session.blame.require_module(name)
        terms = Terms(f"Importing {name}", self._session.turn.allowance, quiet)
        reply = self.ask(("import", name, again), terms)
        if reply.error is None:
            self._conversation.imported.add(name)
        return reply

    def load_module(self, name: str) -> None:
        """Make sure that the worker has one of the student's modules."""
        is_students = name.partition(".")[0] in self._session.bundle.modules
        if is_students and name not in self._conversation.imported:
            importing.load_quietly(self._session, name, self.ask)
            self._conversation.imported.add(name)

    def load_modules_of(self, *values: Any) -> None:
        """A handle that stands for a name needs that name's module in this worker."""
        for value in values:
            if issubclass(type(value), _PROXIES) and not value._gradepack.owner:
                if value._gradepack.fault:
                    raise value._gradepack.fault
                self.load_module(value._gradepack.reference[1][0])

    def _local_path(self, value: Any) -> Any:
        """A worker cannot read the tests' folder, but it has its own copy of a supplied file."""
        bundle = self._session.bundle
        if not isinstance(value, (str, Path)) or not str(value).startswith(f"{bundle.assignment}/"):
            return value
        name = os.path.relpath(value, bundle.assignment)
        if not (bundle.supplied / name).exists():
            raise StaffError(f"Student code can read {name} only if it is listed under supplied.")
        return type(value)(self.folder.path / name)


def _is_object(value: Any) -> bool:
    """Whether it is a handle to something that student code made, and that is no module."""
    target = value._gradepack if issubclass(type(value), Handle) else None
    return bool(target and target.owner and target.kind != "module")
