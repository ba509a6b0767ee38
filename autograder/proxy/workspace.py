"""A copy of the submission, and the worker that runs in it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autograder.model.config import Limits
from autograder.model.errors import Fault
from autograder.proxy import importing, surroundings
from autograder.proxy.calls import Call
from autograder.proxy.conversation import Connect, Conversation, Reply, Terms
from autograder.proxy.exceptions import NeedsWorker, fault_of
from autograder.proxy.handles import Handle, Module
from autograder.proxy.references import References
from autograder.proxy.session import RECORDED_CALLS, Session
from autograder.sandbox.folders import Folder
from autograder.wire.messages import Request

CALLS = "calls"  # The kind of exhibit in which the build gets what `_traced` saw.
_AS_IT_IS = contextlib.nullcontext()
_ON_OBJECTS = (Request.GET, Request.SET, Request.APPLY)
_RUN_CODE = (Request.CALL, Request.IMPORT, *_ON_OBJECTS)
_ON_FILES = (Request.READ_PDF, Request.READ_NOTEBOOK, Request.READ_PICTURE)
_PROXIES = (Handle, Module)
_ONLY_LOOK = (Request.IMPORT, Request.SALVAGE, Request.GET, Request.NAMES)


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
            self.folder = borrowed.folder if borrowed else session.workers.new_folder()
        start = functools.partial(session.workers.start, self.folder)
        self._references = References(session, self)
        self._conversation = Conversation(
            session, self.folder, self._references, borrowed.connect if borrowed else start
        )
        self._owner: Workspace = (borrowed and borrowed.owner) or self
        self._at_top_level = self._seeded = self._keeps_files = False
        self._recent = RecentAttributes()
        self.closed = False
        self.has_top_level = False  # It holds something that a test file made on import.
        self.fixtures = 0  # So many fixtures that several tests share have put something in it.
        self.uses = 0  # The requests that it has answered, and the files that tests have written.
        self.of_notebooks: dict[str, Workspace] = {}  # It owns these, by the notebook's name.

    @property
    def shared(self) -> bool:
        """Whether it holds something that later tests need."""
        return self.has_top_level or self.fixtures > 0

    @property
    def is_spent(self) -> bool:
        """Whether a worker here has crashed or met a limit."""
        return any(each._conversation.is_spent for each in (self, *self.of_notebooks.values()))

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
    def at_top_level(self) -> Iterator[None]:
        """A test file is imported only once, so each new worker repeats what is asked meanwhile."""
        self._at_top_level = True
        try:
            yield
        finally:
            self._at_top_level = False

    def note_written_file(self) -> None:
        """A file that a test writes at its top level could not be written again."""
        self._keeps_files |= self._at_top_level
        self._note_use()

    def _note_use(self) -> None:
        self.has_top_level |= self._at_top_level
        self.uses += 1

    def finish_collecting(self) -> None:
        if not self.has_top_level:  # Only names were looked up, and any worker can find those.
            self._conversation.forget_set_up()

    def prepare_for(self, limits: Limits) -> None:
        """Begin a test, for which the worker of the tests before it may serve."""
        worker, self._seeded = self._conversation.worker, False
        if worker and dataclasses.replace(worker.limits, seconds=limits.seconds) != limits:
            self.stop_worker()
        for each in (self, *self.of_notebooks.values()):
            each._renew_output()
        if not self.shared:
            self._leave_notebooks()

    def _renew_output(self) -> None:
        if worker := self._conversation.worker:
            worker.out.renew()
            worker.err.renew()

    def release_unused(self) -> None:
        """Have the worker free the objects of finished tests, as they would be under pytest."""
        self._recent = RecentAttributes()
        if (keys := self._references.take_unused()) and self.has_worker:
            limits, what = self._session.running.limits, "Freeing your objects"
            terms = Terms(what, self._session.budget.grant(what, limits.seconds), quiet=True)
            self._conversation.ask((Request.RELEASE, keys), terms, limits, set_up=False)

    def renew(self) -> None:
        """Leave nothing of the tests so far, in the worker or in the folder."""
        self._conversation.start_afresh()
        if self.has_top_level:
            for each in self.of_notebooks.values():
                each._conversation.start_afresh()
        else:
            self._leave_notebooks()
        if not self._keeps_files:
            with self._session.reporter.watching_the_machine():
                self.folder.renew()

    def _leave_notebooks(self) -> None:
        while self.of_notebooks:
            self.of_notebooks.popitem()[1].close()

    def stop_worker(self) -> None:
        """The next request gets a new worker, which repeats any set-up."""
        self._conversation.stop()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._leave_notebooks()
        self.stop_worker()
        if not self._borrowed:
            self.folder.discard()

    def ask(
        self, request: tuple[Any, ...], terms: Terms, swaps: dict[str, Any] | None = None
    ) -> Reply:
        """Have the worker do one operation. What student code raises comes back in the reply.

        `swaps` has the functions that stand in for the student's meanwhile, by their names.
        """
        if self.closed:
            raise NeedsWorker(
                "This test uses an object from another test, whose worker has ended. "
                "Make it in setUp, setUpClass or a fixture."
            )
        operation, running = request[0], self._session.running
        operands = request[2] if operation is Request.APPLY else request[1:]
        if operation is not Request.GET:
            self._recent.note_other_request()
        self._session.before_request(self.folder, operation)
        if operation not in _ON_FILES:
            running.record_code_run()
        self.load_modules_of(*operands)
        state: dict[str, Any] = {}
        if operation in (Request.CALL, Request.IMPORT) and not terms.quiet:
            state, terms.on_note = self._surroundings(), surroundings.warn_again
        elif operation in _ON_OBJECTS and (objects := list(filter(_is_object, operands))):
            # pytest asks for reprs, and about functions, as it explains an assertion.
            if not (
                (operation is Request.APPLY and request[1] == "repr") or all(map(callable, objects))
            ):
                running.record_use_of_object()
            # A property, an operator or a generator can call a broken helper, as a method can.
            swaps = running.substitutes.under("", self.folder.home)
            if operation is Request.GET:  # The method that a test asks for stays the student's.
                swaps = {k: v for k, v in swaps.items() if not k.endswith(f".{request[2]}")}
        if operation in _RUN_CODE and surroundings.hides_logs():
            state["absorb_logs"] = True
        if swaps:
            state["swaps"] = tuple(swaps.items())
        terms.state = tuple(state.items())
        limits = self._limits or running.limits
        reply = self._conversation.ask(request, terms, limits, set_up=self._owner._at_top_level)
        # At the top of a test file, looking a name up binds only the name.
        if not (reply.worker_ended or (running.collecting and operation in _ONLY_LOOK)):
            self._owner._note_use()
        for watcher in self._session.after_request:
            watcher(request, reply.value)
        return reply

    def _surroundings(self) -> dict[str, Any]:
        if not self._seeded:
            self._seeded = True
            self._session.surroundings.repeat_standing_seeds()
        return self._session.surroundings.take(self.folder.path, self.folder.home)

    def request(self, operation: Request, *operands: Any, what: object) -> Any:
        """Do one operation on the test's time, and return or raise as it did."""
        return self.ask(
            (operation, *operands), Terms(what, self._session.running.allowance)
        ).unwrap()

    def attribute(self, owner: Handle | Module, name: str) -> Any:
        known, place = self._conversation.bindings, (owner._gradepack.reference, name)
        # A set-up asks again, since a new worker gets its handles by repeating those requests.
        if place in known and not (self.closed or self._owner._at_top_level):
            self._session.running.record_code_run()
            return known[place]
        try:
            terms = Terms(f"{owner._gradepack.label}.{name}", self._session.running.allowance)
            reply = self.ask((Request.GET, owner, name), terms)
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
        target, running = function._gradepack, self._session.running
        args = tuple(map(self._local_path, args))
        kwargs = {name: self._local_path(value) for name, value in kwargs.items()}
        given = args, tuple(kwargs.items())
        call = Call(target.label, target.defined_at, given, running.call_count)
        running.call_count += 1
        running.substitutes.note_arguments(target.label, *args, *kwargs.values())
        # A set-up serves other tests too, so it is never left with the solution's result.
        home = self.folder.home
        if not self._session.is_setting_up and running.substitutes.answer(call, function, home):
            return call
        swaps = running.substitutes.under(target.label, home, given)
        call.helpers = tuple(swaps)
        try:
            self.load_modules_of(*args, *kwargs.values())
            is_traced = self._session.bundle.is_tracing and call.number < RECORDED_CALLS
            with self._traced(call, target.kind) if is_traced else _AS_IT_IS:
                reply = self.ask(
                    (Request.CALL, function, *given), Terms(call, running.allowance), swaps
                )
        except Fault as fault:  # A module that the call needs could not be loaded.
            reply = Reply(error=fault)
        if isinstance(reply.value, Handle):
            reply.value._gradepack.label = reply.value._gradepack.kind
        call.result, call.error = reply.value, reply.error
        if reply.changed_kind:
            running.record_change(f"{call.name} changed the {reply.changed_kind} that it was given")
        running.record_call(call)
        if call.error is None and call.function in self._session.calls_seen:
            self._session.calls_seen[call.function].append(call)
        return call

    @contextlib.contextmanager
    def _traced(self, call: Call, kind: str) -> Iterator[None]:
        """Tell the build which of the solution's functions a test's call leads to."""
        self.request(Request.SPY, (), what=call)
        yield
        inner = [place for name, place in self.request(Request.SPIED, what=call) if name != "open"]
        if call.defined_at:
            trace = json.dumps([call.function, kind, call.defined_at, inner])
            self._session.reporter.exhibit(CALLS, self._session.running.name, trace)

    def run_import(self, name: str, again: bool = False, quiet: bool = False) -> Reply:
        """Import as a statement in the test would: on its time, and with no second chance."""
        self._session.blame.require_module(name)
        terms = Terms(f"Importing {name}", self._session.running.allowance, quiet)
        # An earlier test may have left a broken module loaded, a statement at a time.
        again |= name in self._session.blame.failed_imports
        reply = self.ask((Request.IMPORT, name, again), terms)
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
            raise NeedsWorker(f"Student code can read {name} only if it is listed under supplied.")
        return type(value)(self.folder.path / name)


def _is_object(value: Any) -> bool:
    """Whether it is a handle to something that student code made, and that is no module."""
    target = value._gradepack if issubclass(type(value), Handle) else None
    return bool(target and target.owner and target.kind != "module")


# Holding on to attributes that a test keeps reading, so that they need not be sent whole again.
#
# A collection that both sides hold crosses as its key alone, but every request has to check it for
# changes. So it is held only until the moment at which the test is due to read it again.

_PLACES = 4
_LONGEST_GAP = 20  # Checking a collection this often costs about as much as sending it once.


class RecentAttributes:
    def __init__(self) -> None:
        self._now = 0  # This counts the requests that do more than read an attribute.
        self._read_at: dict[object, int] = {}
        self._held: dict[object, tuple[int, Any]] = {}  # Each has the last moment for its value.

    def note_read(self, place: object, value: Any) -> None:
        gap = self._now - self._read_at.pop(place, self._now)
        self._read_at[place] = self._now
        is_due = type(value) in (list, dict) and gap <= _LONGEST_GAP
        self._held[place] = self._now + (gap if is_due else 0), value
        if len(self._read_at) > _PLACES:
            del self._read_at[oldest := next(iter(self._read_at))]
            self._held.pop(oldest, None)

    def note_other_request(self) -> None:
        self._now += 1
        if self._held:
            self._held = {place: each for place, each in self._held.items() if each[0] >= self._now}
