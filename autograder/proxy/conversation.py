"""Requests to one worker, and its replies. A worker that dies is replaced and set up again."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autograder import wire
from autograder.model.config import Limits
from autograder.model.errors import Fault, StaffError
from autograder.proxy import exceptions, feedback
from autograder.proxy.budget import Account, Allowance, OutOfTime
from autograder.proxy.callbacks import Callbacks
from autograder.proxy.calls import Call
from autograder.proxy.references import References
from autograder.proxy.session import Session
from autograder.proxy.turn import Turn
from autograder.sandbox.connection import Connection, Ended
from autograder.sandbox.folders import Folder
from autograder.worker.tracebacks import ObjectGone

Connect = Callable[[Limits], Connection]  # This starts a worker.
Outcome = tuple[Any, BaseException | None]  # This is a request's value and its error.


@dataclass
class Terms:
    """How one request is to be handled."""

    what: object  # This names the request in any message about it.
    allowance: Allowance
    quiet: bool = False  # Its output goes into the reply, not to the test, and it gets no input.
    on_note: Callable[[Any], None] = lambda note: None  # It is given the worker's progress reports.


@dataclass
class Reply:
    value: Any = None
    error: BaseException | None = None  # What student code raised, or why it gave no answer.
    worker_ended: bool = False
    ending: str = ""  # If it ended by itself, this is its exit status or the name of a limit.
    output: list[str] = field(default_factory=list)
    is_watched: bool = False  # The worker will say if the name that was looked up is bound anew.
    changed_kind: str = ""  # Student code changed a value of this type that the test had made.

    @property
    def fault(self) -> Fault | None:
        return None if self.error is None else exceptions.fault_of(self.error)

    @property
    def printed(self) -> str:
        return "".join(self.output)

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Conversation:
    def __init__(
        self, session: Session, folder: Folder, references: References, connect: Connect
    ) -> None:
        self._connect = connect
        self._session, self._folder = session, folder
        self._shared = wire.Shared(references.refer, references.resolve)
        self.serial = 0
        self.is_reading = False
        self._asker: int | None = None  # This thread has a request under way.
        self._set_up: list[tuple[int, bytes]] = []  # The requests that a new worker repeats.
        self._callbacks = Callbacks(self._shared, references)
        # This says why the last worker ended, and in which test's turn.
        self._last_ending: tuple[BaseException | None, Turn] | None = None
        self._account: Account
        self.worker: Connection | None = None
        self.imported: set[str] = set()  # The student's modules that this worker has loaded.
        # The functions and classes that the worker is watching, by their module and name.
        self.bindings: dict[tuple[Any, str], Any] = {}

    @property
    def has_set_up(self) -> bool:
        return bool(self._set_up)

    def stop(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None
        self.imported.clear()
        self.bindings.clear()

    def ask(self, request: tuple[Any, ...], terms: Terms, limits: Limits, set_up: bool) -> Reply:
        """Have the worker do one thing. `limits` are for the worker, if one has to be started."""
        asker, thread = self._asker, threading.get_ident()
        if asker not in (None, thread):
            raise StaffError("Two threads of a test cannot use student code at the same time.")
        if self.is_reading:  # A handle is posing as a part of the answer, such as a list of frames.
            raise wire.WireError("not an answer")
        self._asker = thread
        try:
            return self._ask(request, terms, limits, set_up)
        finally:
            self._asker = asker

    def _ask(self, request: tuple[Any, ...], terms: Terms, limits: Limits, set_up: bool) -> Reply:
        with self._session.reporter.watching_the_machine():
            if not self.worker and (failure := self._start(limits, terms)):
                return failure
            self._account.resume(time.thread_time())
            self.serial += 1
            self._shared.begin(self.serial << 32)
            if set_up:  # A new worker has to be able to read it with nothing that came between.
                self._shared.lose_track()
            try:
                sent = self._shared.write(request)
            except wire.WireError as error:
                raise StaffError(f"These arguments cannot reach a worker: {error}.") from None
            if isinstance(terms.what, Call):
                terms.what.given = sent
            reply = self._exchange(message := (self.serial, sent.message), terms)
        if set_up and not reply.worker_ended:
            self._set_up.append(message)
        return reply

    def _start(self, limits: Limits, terms: Terms) -> Reply | None:
        """Start a worker and repeat the set-up. Returns the reply to give if that fails."""
        session = self._session
        self.worker = self._connect(limits)
        try:
            self._account = session.budget.open_account(self.worker)
        except Ended as end:
            self.stop()
            fault = session.blame.ended(terms.what, end.args[0], limits, [])
            return Reply(error=fault, worker_ended=True, ending=end.args[0])
        # The set-up may have been made under a longer limit than this test's.
        seconds = max(session.bundle.config.limits.seconds, limits.seconds)
        for message in self._set_up:
            again = Terms("Setting up again", session.budget.grant("A set-up", seconds), quiet=True)
            if (reply := self._exchange(message, again, repeated=True)).worker_ended:
                return Reply(error=reply.error, worker_ended=True)
        self._shared.lose_track()  # What this worker holds is not what the last one held.
        return None

    def _exchange(self, message: tuple[int, bytes], terms: Terms, repeated: bool = False) -> Reply:
        worker, blame, reply = self.worker, self._session.blame, Reply()
        assert worker
        try:
            worker.send(message)
            body = self._wait_for_answer(worker, terms, reply)
            if not repeated:
                reply.value, reply.error = self._only_read(body, terms.what, worker.limits)
                for key, kind in self._shared.overwritten.items():
                    if key >> 32 == message[0]:  # It first crossed in this request.
                        reply.changed_kind = kind.__name__
            self._account.settle(terms.allowance)
            return reply
        except Fault as fault:  # It came from the answer itself, or from a test's callback.
            reply.error = fault
        except OutOfTime as late:
            reply.error = blame.timed_out(terms.what, late.allowance, worker.stack())
        except Ended as end:
            reply.ending = end.args[0]
            reply.error = blame.ended(terms.what, reply.ending, worker.limits, worker.stack())
        except wire.GARBLED:
            reply.error = blame.ended(terms.what, "garbled", worker.limits, [])
        except BaseException:  # It may be the test's own alarm. The worker's answer is now stale.
            self.stop()
            raise
        self._pass_on_output(worker, terms, reply)
        self.stop()
        self._last_ending = reply.error, self._session.turn
        return Reply(None, reply.error, True, reply.ending, reply.output)

    def _wait_for_answer(self, worker: Connection, terms: Terms, reply: Reply) -> bytes:
        while True:
            message = self._account.receive(terms.allowance)
            self._pass_on_output(worker, terms, reply)
            match message:
                case ("done", bytes(body)):
                    return body
                case ("callback", target, bytes(body)):
                    self.bindings.clear()  # Student code has run, and is not finished.
                    worker.send(self._callbacks.answer(target, body, terms.quiet))
                case ("watching",):
                    reply.is_watched = True
                case ("rebound",):
                    reply.is_watched = False
                    self.bindings.clear()
                case note:
                    terms.on_note(note)

    def _only_read(self, body: bytes, what: object, limits: Limits) -> Outcome:
        self.is_reading = True
        try:
            return self._read_answer(body, what, limits)
        finally:
            self.is_reading = False

    def _read_answer(self, body: bytes, what: object, limits: Limits) -> Outcome:
        try:
            answer = self._shared.loads(body)
        except wire.WireError as error:
            answer = ("unsent", str(error))
        match answer:
            case ("returned", value):
                return value, None
            case ("raised", description):
                raised = exceptions.read(description, str(self._folder.path))
                fault = self._session.blame.raised(what, raised, limits)
                return None, self._error_for(description, raised, fault)
            case ("unsent", str(reason)):
                raise Fault(f"{what} gave a result that cannot be checked: {reason[:200]}.")
        raise wire.WireError("not an answer")

    def _error_for(self, description: Any, raised: feedback.Raised, fault: Fault) -> BaseException:
        if raised.kind == ObjectGone.__name__:
            ending, turn = self._last_ending or (None, None)
            return (ending if turn is self._session.turn else None) or Fault(feedback.OBJECT_GONE)
        # The test gets its own exception back.
        if (own := self._callbacks.errors.get(description["from_callback"])) is not None:
            vars(own).setdefault("_gradepack_fault", fault)
            return own
        error = exceptions.rebuild(description, raised, fault, not self._session.turn.collecting)
        if cause := description.get("cause"):
            raised = exceptions.read(cause, str(self._folder.path))
            error.__cause__ = self._error_for(cause, raised, Fault(str(fault)))
        return error

    def _pass_on_output(self, worker: Connection, terms: Terms, reply: Reply) -> None:
        for output, stream in ((worker.out, sys.stdout), (worker.err, sys.stderr)):
            if output.data:
                text = output.take().replace(f"{self._folder.path}/", "")
                (reply.output.append if terms.quiet else stream.write)(text)
