"""Everything that the tests of one submission share."""

from __future__ import annotations

import contextlib
import io
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from autograder import wire
from autograder.grading.uploads import Submission
from autograder.model.bundle import Bundle
from autograder.model.config import Limits, suggest
from autograder.model.errors import Fault, StaffError
from autograder.model.results import Exhibit
from autograder.model.text import trim
from autograder.proxy import feedback
from autograder.proxy.place import Call, Place
from autograder.sandbox import Sandbox
from autograder.sandbox.layers import Layers
from autograder.sandbox.supply import Supply

Stack = Sequence[tuple[str, int, str]]
ORACLE_BYTES = 1 << 14  # Student code chooses these arguments, and the grader's memory is at stake.
EXHIBIT_SIZE = 100_000
_current: Session | None = None


def current() -> Session:
    if not _current:
        raise StaffError("This helper works only while gradepack is grading a submission.")
    return _current


class Session:
    def __init__(
        self,
        bundle: Bundle,
        submission: Submission,
        sandbox: Sandbox,
        layers: Layers,
        emit: Callable[[str, Any], None],
    ) -> None:
        global _current
        _current = self
        self.bundle, self.submission, self.sandbox = bundle, submission, sandbox
        self.emit = emit
        self.supply = Supply(sandbox, layers, submission.folder, bundle.config.limits)
        self.stdin = io.StringIO()  # A test that supplies input replaces sys.stdin or input.
        self.collecting = self.visible = True
        self.before_request: Callable[[Place, str], None] = lambda place, operation: None
        self.cache: dict[str, Any] = {}  # Runs and the notebook, each made once.
        self.mistakes: dict[str, list[tuple[str, str, Callable[..., Any]]]] = {}
        self.unbound: list[Fault] = []  # Names that test files import, and the submission lacks.
        self.unimportable: dict[str, Fault] = {}
        self.salvaged: dict[str, Fault | None] = {}  # Modules that cannot be imported plainly.
        self.stuck: dict[tuple[str, str], str] = {}  # Functions that have hung, and the cause.
        self.exhibits: set[Exhibit] = set()
        self.place: Place
        self.begin(bundle.config.limits, [])

    def begin(self, limits: Limits, stand_ins: Sequence[str]) -> None:
        """Start a test. The solution stands in for the named helpers of what it calls."""
        self.limits, self.time_left = limits, limits.seconds
        self.stand_ins = stand_ins
        self.stood_in: set[str] = set()
        self.calls: deque[Call] = deque(maxlen=4)
        self.ran_code = self.used_run = self.extended = False
        self.hint = ""  # Added to the message if the test fails.
        self.remark = ""  # Shown in any case.
        self.image = ""

    def note(self, text: str) -> None:
        if self.visible:
            self.emit("note", text)

    def exhibit(self, kind: str, title: str, body: str) -> None:
        exhibit = Exhibit(kind, title, body if kind == "image" else trim(body, EXHIBIT_SIZE))
        if exhibit not in self.exhibits:
            self.exhibits.add(exhibit)
            self.emit("exhibit", exhibit)

    def file_of(self, module: str) -> str:
        path = module.replace(".", "/")
        return f"{path}/__init__.py" if (self.bundle.solution / path).is_dir() else f"{path}.py"

    def need_module(self, name: str) -> None:
        if (file := self.file_of(name)) in self.submission.missing:
            self.submission.need(file)

    def note_salvage(self, name: str) -> None:
        self.note(
            f"Importing {name} does not go cleanly, so what it defines was tested on its own."
        )

    def lean_on(self, function: str, helpers: Sequence[str]) -> list[str]:
        """The helpers that may be stood in for under a function: those listed before it."""
        order = self.bundle.config.follow_through
        allowed = order[: order.index(function)] if function in order else order
        return [name for name in helpers if name in allowed]

    def swaps_for(self, function: str) -> dict[str, Callable[..., Any]]:
        return {name: self._oracle(name) for name in self.lean_on(function, self.stand_ins)}

    def _oracle(self, name: str) -> Callable[..., Any]:
        def oracle(*args: Any, **kwargs: Any) -> Any:
            if len(wire.dumps((args, kwargs))) > ORACLE_BYTES:
                raise ValueError(f"these arguments are too large for the stand-in for {name}")
            self.stood_in.add(name)
            return self.reference(name)(*args, **kwargs)

        return oracle

    def reference(self, name: str) -> Any:
        module, _, attribute = name.rpartition(".")
        if module.partition(".")[0] in self.bundle.modules:
            with contextlib.suppress(ImportError, AttributeError):
                return getattr(self.bundle.reference(module), attribute)
        raise StaffError(f"The solution has no function {name}; give the value as equals=.")

    def undefined(self, module: str, name: str) -> Fault:
        file = self.file_of(module)
        path = self.submission.folder / file
        text = path.read_bytes()[:100_000].decode(errors="replace") if path.is_file() else ""
        defined = re.findall(r"^(?:def|class) +(\w+)", text, re.MULTILINE)
        if (fault := self.salvaged.get(module)) and re.search(rf"\b{re.escape(name)}\b", text):
            return fault
        return Fault(f"{file} does not define {name}.{suggest(name, defined)}")

    def raised(self, what: object, error: feedback.Raised, limits: Limits) -> Fault:
        """The fault for an exception. Those from one line of student code have one cause."""
        missing = error.missing_module and self.submission.missing.get(
            self.file_of(error.missing_module)
        )
        if missing:
            return Fault(missing)
        for fault in filter(None, self.salvaged.values()):
            # The line that should have bound the name may be the one that failed on import.
            if error.missing_name and re.search(rf"import\b.*\b{error.missing_name}\b", str(fault)):
                return fault
        packages = self.bundle.packages
        cause = f"import {error.missing_module}" if error.missing_module else ""
        cause = cause or (f"{error.kind} at {error.place}" if error.frames else "")
        return Fault(feedback.raised(str(what), error, limits, packages), cause)

    def stuck_in(self, stack: Stack) -> str | None:
        return next((self.stuck[f, name] for f, _, name in stack if (f, name) in self.stuck), None)

    def ended(self, what: object, ending: str, limits: Limits, stack: Stack) -> Fault:
        if ending == "lost":
            raise ChildProcessError("the parent of the workers has stopped")
        cause = f"{ending} at {stack[0][:2]}" if stack else ""
        if ending == "time":
            cause = self.stuck_in(stack) or cause
            if isinstance(what, Call):
                self.stuck |= {(file, name): cause for file, _, name in stack}
        return Fault(feedback.ended(str(what), ending, limits, stack), cause)
