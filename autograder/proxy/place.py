"""A fresh copy of the submission, and the conversation with the worker that runs in it."""

from __future__ import annotations

import builtins
import copy
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autograder import wire
from autograder.model.errors import Fault, StaffError
from autograder.proxy import exceptions, feedback, handles
from autograder.proxy.clock import Clock
from autograder.proxy.handles import Handle, Module, Target
from autograder.sandbox.process import Ended, Worker

if TYPE_CHECKING:
    from autograder.proxy.session import Session

SLOW_IMPORT_SECONDS = 0.5
_INPUT = builtins.input


@dataclass
class Call:
    """A call that a test made, with its arguments as they were before."""

    function: Target
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None
    returned: bool = False

    def __str__(self) -> str:
        return feedback.call(self.function.label.rpartition(".")[2], self.args, self.kwargs)


class Place:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.folder = session.supply.folder()
        self.worker: Worker | None = None
        self.closed = self.muted = False
        self.unheard: list[str] = []  # What was printed while muted.
        self.serial = 0
        self.imported: set[str] = set()
        self.shared = wire.Shared(self._refer, self._resolve)
        self.handles: dict[Any, Handle] = {}
        self.callbacks: list[Callable[..., Any]] = []
        # Requests made for several tests, as in setUpClass. A replacement worker repeats them.
        self.history: list[tuple[Any, ...]] = []
        self.recording = self.worth_keeping = False
        self.on_note: Callable[[Any], None] = lambda note: None

    def close(self) -> None:
        self.closed = True
        self.session.supply.give_back(self.folder, self.worker)

    def stop(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None
        self.imported.clear()

    def attribute(self, owner: Handle | Module, name: str) -> Any:
        try:
            return self.request("get", owner, name, what=f"{owner._gradepack.label}.{name}")
        except AttributeError as error:
            if isinstance(owner, Module):
                vars(error)["_gradepack_fault"] = self.session.undefined(owner.__name__, name)
            raise

    def call(self, function: Handle, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        target = function._gradepack
        args = tuple(map(self._local_path, args))
        kwargs = {name: self._local_path(value) for name, value in kwargs.items()}
        before = tuple(map(_snapshot, args)), {k: _snapshot(v) for k, v in kwargs.items()}
        self.session.calls.append(record := Call(target, *before))
        self._bind(*args, *kwargs.values())
        swaps = tuple(self.session.swaps_for(target.label).items())
        result = self.request("call", function, args, tuple(kwargs.items()), swaps, what=record)
        record.result, record.returned = result, True
        if isinstance(result, Handle):
            result._gradepack.label = result._gradepack.kind
        return result

    def _local_path(self, value: Any) -> Any:
        """A worker cannot read the tests' folder, but it has its own copy of a supplied file."""
        bundle = self.session.bundle
        if not isinstance(value, str | Path) or not str(value).startswith(f"{bundle.assignment}/"):
            return value
        name = os.path.relpath(value, bundle.assignment)
        if not (bundle.supplied / name).exists():
            raise StaffError(f"Student code can read {name} only if it is listed under supplied.")
        return type(value)(self.folder.path / name)

    def _bind(self, *values: Any) -> None:
        """Import the modules that these handles name."""
        for value in values:
            if isinstance(value, Handle | Module) and not value._gradepack.owner:
                if value._gradepack.fault:
                    raise value._gradepack.fault
                self.need(value._gradepack.reference[1][0])

    def import_now(self, name: str, how: str) -> None:
        """Import as the test's own statement would, with its input and output."""
        self.session.need_module(name)
        self.request("import", name, how, what=f"Importing {name}")
        self.imported.add(name)

    def need(self, name: str) -> None:
        """Import quietly. If that fails, get whatever the module does define."""
        session = self.session
        if name in self.imported or name.partition(".")[0] not in session.bundle.modules:
            return
        if name in session.unimportable:
            raise session.unimportable[name]
        session.need_module(name)
        self._start()
        self.muted, time_left = True, session.time_left
        try:
            if name not in session.salvaged:
                self._import(name)
            if name not in self.imported:
                session.time_left = session.limits.seconds
                self.request("import", name, "salvage", what=f"Importing {name}")
                self.imported.add(name)
                session.note_salvage(name)
        except (Exception, Fault) as error:
            if fault := exceptions.fault_of(error):
                raise session.unimportable.setdefault(name, fault) from None
            raise
        finally:
            self.muted, session.time_left = False, time_left

    def _import(self, name: str) -> None:
        session, known = self.session, len(self.history)
        session.time_left, self.unheard = session.limits.seconds, []
        try:
            self.import_now(name, "plain")
        except (Exception, Fault) as error:
            if not (fault := exceptions.fault_of(error)):
                raise
            session.salvaged[name] = fault
            del self.history[known:]
        else:
            slow = session.limits.seconds - session.time_left > SLOW_IMPORT_SECONDS
            if slow and self.unheard:  # It runs an experiment, which later tests need not sit out.
                session.salvaged[name] = None

    def request(self, operation: str, *operands: Any, what: object) -> Any:
        """Have the worker do one thing. `what` describes it, should it go wrong."""
        if self.closed:
            raise StaffError(
                "This test uses an object from another test, whose worker has ended. "
                "Make it in setUp, setUpClass or a fixture."
            )
        self.session.before_request(self, operation)
        self._bind(*operands)
        worker = self._start()
        self.serial += 1
        self.shared.begin(self.serial << 32)
        try:
            message = (self.serial, self.shared.dumps((operation, *operands)))
        except wire.WireError as error:
            raise StaffError(f"These arguments cannot reach a worker: {error}.") from None
        outcome, value = self._exchange(worker, message, what)
        if self.recording:
            self.history.append(message)
            # At the top of a test file, looking a name up binds only the name.
            self.worth_keeping |= operation not in ("import", "get") or not self.session.collecting
        if outcome == "raised":
            raise value
        return value

    def _start(self) -> Worker:
        if not self.worker:
            self.worker = self.session.supply.worker(self.folder, self.session.limits)
            self.session.supply.prepare()
            self.worker.wait_until_ready()
            muted, time_left, self.muted = self.muted, self.session.time_left, True
            try:
                for message in self.history:
                    self.session.time_left = self.session.bundle.config.limits.seconds
                    self._exchange(self.worker, message, "Setting up again", replay=True)
            finally:
                self.muted, self.session.time_left = muted, time_left
        return self.worker

    def _exchange(self, worker: Worker, message: Any, what: object, replay: bool = False) -> Any:
        session = self.session
        clock = Clock(session, worker, what)
        worker.send(message, clock.deadline)
        try:
            while True:
                reply = clock.receive()
                self._replay_output(worker)
                match reply:
                    case ("done", bytes(body)):
                        return None if replay else self._outcome(body, what)
                    case ("callback", target, bytes(body)):
                        worker.send(self._call_back(target, body), clock.deadline)
                    case _ if not replay:
                        self.on_note(reply)
        except Fault as error:
            fault = error
        except Ended as end:
            fault = session.ended(what, end.args[0], session.limits, worker.stack())
        except wire.GARBLED:
            fault = session.ended(what, "garbled", session.limits, [])
        except BaseException:  # Such as the test's own alarm. The worker's answer is now stale.
            self.stop()
            raise
        finally:
            session.time_left = clock.deadline - time.monotonic()
        self._replay_output(worker)
        self.stop()
        raise fault

    def _outcome(self, body: bytes, what: object) -> Any:
        try:
            outcome = self.shared.loads(body)
        except wire.WireError as error:
            outcome = ("unsent", str(error))
        match outcome:
            case ("returned", value):
                return "returned", value
            case ("raised", description):
                raised = exceptions.read(description, str(self.folder.path))
                fault = self.session.raised(what, raised, self.session.limits)
                return "raised", exceptions.rebuild(description, raised, fault)
            case ("unsent", str(reason)):
                raise Fault(f"{what} gave a result that cannot be checked: {reason[:200]}.")
        raise wire.WireError("not an outcome")

    def _replay_output(self, worker: Worker) -> None:
        for output, stream in ((worker.out, sys.stdout), (worker.err, sys.stderr)):
            if output.data:
                text = output.take().replace(f"{self.folder.path}/", "")
                (self.unheard.append if self.muted else stream.write)(text)

    def _call_back(self, target: Any, body: bytes) -> tuple[str, bytes]:
        args, kwargs = self.shared.loads(body)
        reads = target in ("input", "read", "readline")
        if reads and (self.muted or (builtins.input is _INPUT and sys.stdin is self.session.stdin)):
            return "EOFError", self.shared.dumps(feedback.NO_INPUT)
        if target == "input":
            function: Any = builtins.input
        else:
            function = getattr(sys.stdin, target) if reads else self.callbacks[target]
        try:
            return "", self.shared.dumps(function(*args, **kwargs))
        except StopIteration:
            return "EOFError", self.shared.dumps(
                "your code asked for more input than this check gives"
            )
        except Exception as error:
            kind = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
            return kind.__name__, self.shared.dumps(str(error))

    def _refer(self, value: Any) -> Any:
        if isinstance(value, Handle | Module) and value._gradepack.owner in (None, self):
            return value._gradepack.reference
        if exceptions.is_twin(value):
            return ("name", (value.__module__, *value.__qualname__.split(".")))
        if callable(value) and getattr(value, "__module__", None) == "builtins":
            return ("name", ("builtins", value.__name__))
        if callable(value) and not isinstance(value, type | Handle):
            if not any(value is known for known in self.callbacks):
                self.callbacks.append(value)
            return ("callback", [known is value for known in self.callbacks].index(True))
        raise StaffError(
            f"A {type(value).__name__} cannot reach this worker. Pass plain data, a function, or "
            "an object that student code made during this test."
        )

    def _resolve(self, reference: Any) -> Any:
        match reference:
            case ("exception", lineage):
                return exceptions.twin(lineage)
            case (
                "handle",
                (int(), int()) as key,
                str(kind),
                bool(call),
                None | (str(), int()) as where,
            ):
                if key not in self.handles and len(self.handles) < 2 * handles.MAX_ITERATION:
                    kind, where = kind[:100], where and (where[0][:200], where[1] % 10**9)
                    target = Target(self.session, ("handle", key), kind, kind, self, where)
                    self.handles[key] = (handles.Callable if call else Handle)(target)
                return self.handles[key]
        raise wire.WireError("not a reference")


def _snapshot(value: Any) -> Any:
    return copy.copy(value) if type(value).__name__ in ("list", "dict", "set", "ndarray") else value
