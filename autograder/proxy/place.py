"""A fresh copy of the submission, and the conversation with the worker that runs in it."""

from __future__ import annotations

import builtins
import copy
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from autograder import feedback, wire
from autograder.errors import Fault, StaffError
from autograder.proxy import exceptions, handles
from autograder.proxy.clock import Clock
from autograder.proxy.handles import Handle, Module, Target
from autograder.sandbox.process import Ended, Worker
from autograder.worker.modules import NOTEBOOK

if TYPE_CHECKING:
    from autograder.proxy.session import Session

SHARED_VALUES, SHARED_BYTES = 8, 1 << 18  # How much stays shared after the call that passed it.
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


@dataclass
class _SharedValue:
    key: int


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
        record = Call(
            target, tuple(map(_snapshot, args)), {k: _snapshot(v) for k, v in kwargs.items()}
        )
        self.session.calls.append(record)
        swaps = self.session.swaps_for(target.label)
        result = self.request("call", function, args, kwargs, swaps, what=record)
        record.result, record.returned = result, True
        if isinstance(result, Handle):
            result._gradepack.label = result._gradepack.kind
        return result

    def import_now(self, name: str, how: str) -> None:
        """Import as the test's own statement would, with its input and output."""
        self.session.need_module(name)
        self.request("import", name, how, what=f"Importing {name}")
        self.imported.add(name)

    def need(self, name: str) -> None:
        """Import quietly. If that fails, get whatever the module does define."""
        session = self.session
        if name in self.imported or name == NOTEBOOK:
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
        passed = (
            [*operands, *operands[1], *operands[2].values()] if operation == "call" else operands
        )
        for operand in passed:
            if isinstance(operand, Handle | Module) and not operand._gradepack.owner:
                if operand._gradepack.fault:
                    raise operand._gradepack.fault
                self.need(operand._gradepack.reference[1][0])
        worker = self._start()
        small = [key for key, data in self.shared.sent.items() if len(data) < SHARED_BYTES]
        self.shared.keep(small[-SHARED_VALUES:])
        if operation == "call":
            function, args, kwargs, swaps = operands
            kwargs = {name: self._share(value) for name, value in kwargs.items()}
            operands = (function, tuple(map(self._share, args)), kwargs, swaps)
        self.serial += 1
        try:
            body = wire.dumps((operation, *operands), self._refer)
            message = (self.serial, list(self.shared.values), self.shared.changes(), body)
            if len(body) + sum(map(len, message[2].values())) > wire.MAX_BYTES - 1000:
                raise wire.WireError(f"together they are larger than {wire.MAX_BYTES >> 20} MB")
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
            self.shared.sent = dict.fromkeys(self.shared.sent, b"")
            muted, time_left, self.muted = self.muted, self.session.time_left, True
            try:
                for message in self.history:
                    self.session.time_left = self.session.bundle.spec.limits.seconds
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
                    case ("done", bytes(body), dict(changes)):
                        return None if replay else self._outcome(body, changes, message[0], what)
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
        finally:
            session.time_left = clock.deadline - time.monotonic()
        self._replay_output(worker)
        self.stop()
        raise fault

    def _outcome(self, body: bytes, changes: dict[int, bytes], serial: int, what: object) -> Any:
        if (
            not changes.keys() <= {*self.shared.values, -serial}
            or sum(map(len, changes.values())) > wire.MAX_BYTES
        ):
            raise wire.WireError("unknown values")
        try:
            self.shared.apply(changes)
            outcome = wire.loads(body, self._resolve)
        except wire.WireError as error:
            outcome = ("unsent", str(error))
        match outcome:
            case ("returned", value):
                return "returned", value
            case ("shared", int(key)):
                return "returned", self.shared.values[key]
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
        args, kwargs = wire.loads(body, self._resolve)
        reads = target in ("input", "read", "readline")
        if reads and (self.muted or (builtins.input is _INPUT and sys.stdin is self.session.stdin)):
            return "EOFError", wire.dumps(feedback.NO_INPUT)
        if target == "input":
            function: Any = builtins.input
        else:
            function = getattr(sys.stdin, target) if reads else self.callbacks[target]
        try:
            return "", wire.dumps(function(*args, **kwargs), self._refer)
        except StopIteration:
            return "EOFError", wire.dumps("your code asked for more input than this check gives")
        except Exception as error:
            kind = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
            return kind.__name__, wire.dumps(str(error))

    def _share(self, value: Any) -> Any:
        self.serial += 1
        key = self.shared.key(value, self.serial)
        return value if key is None else _SharedValue(key)

    def _refer(self, value: Any) -> Any:
        if isinstance(value, _SharedValue):
            return ("shared", value.key)
        if isinstance(value, Handle | Module) and value._gradepack.owner in (None, self):
            return value._gradepack.reference
        if isinstance(value, PurePath):
            return ("path", str(value))
        if isinstance(value, range | slice):
            return ("range", (type(value).__name__, value.start, value.stop, value.step))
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
