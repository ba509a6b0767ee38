"""Deciding who is to blame when student code gives no answer, and which failures share a cause."""

from __future__ import annotations

import re
import signal

from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.errors import Fault, MachineError
from autograder.model.events import Event
from autograder.model.submission import Submission
from autograder.model.text import suggest
from autograder.proxy import feedback
from autograder.proxy.budget import Allowance
from autograder.proxy.exceptions import MissingModule, OverMemory
from autograder.proxy.reporter import Reporter
from autograder.sandbox.connection import Stack
from autograder.worker import unused_imports

# Student code can bring these endings about, but so can the machine. The grader finds out which.
_AMBIGUOUS = {"unstarted", *(str(-n) for n in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM))}


class Blame:
    def __init__(
        self, bundle: Bundle, submission: Submission, reporter: Reporter, filtered: bool
    ) -> None:
        """`filtered` says that seccomp is on, so that no worker can kill itself unannounced."""
        self._bundle, self._submission, self._reporter = bundle, submission, reporter
        self._filtered = filtered
        self.failed_imports: dict[str, Fault] = {}
        # For each file and function that has timed out, the cause that was given.
        self._hung: dict[tuple[str, str], str] = {}
        self.has_unbound = False  # A test file has imported a name that the submission lacks.

    def file_of(self, module: str) -> str:
        return self._bundle.file_of(module) or f"{module.replace('.', '/')}.py"

    def require_module(self, name: str) -> None:
        """Fail the test if the module is one of the required files, and is missing."""
        if (file := self.file_of(name)) in self._submission.missing:
            self._submission.require(file)

    def undefined(self, module: str, name: str) -> Fault:
        """The fault for a name that a module lacks."""
        if missing := self._submission.missing.get(self.file_of(f"{module}.{name}")):
            return Fault(missing)
        file = self.file_of(module)
        path = self._submission.folder / file
        text, fault = self._source(module), self.failed_imports.get(module)
        if fault and re.search(rf"\b{re.escape(name)}\b", text):
            return fault
        # A worker skips the import of a missing module if the file itself makes no use of it.
        for origin in re.findall(
            rf"^from (\w+) import .*\b{re.escape(name)}\b", text, re.MULTILINE
        ):
            if missing := self._submission.missing.get(self.file_of(origin)):
                return Fault(missing)
            if not (unused_imports.exists(origin) or any(path.parent.glob(f"{origin}.py"))):
                return Fault(f"{file} gets {name} from {origin}, which is not in your submission.")
        defined = re.findall(r"^(?:def|class) +(\w+)", text, re.MULTILINE)
        return Fault(f"{file} does not define {name}.{suggest(name, defined)}")

    def _source(self, module: str) -> str:
        path = self._submission.folder / self.file_of(module)
        return path.read_bytes()[:100_000].decode(errors="replace") if path.is_file() else ""

    def raised(self, what: object, error: feedback.Raised, limits: Limits) -> Fault:
        """The fault for an exception. Those from one line of student code have one cause."""
        module = error.missing_module
        if module and (missing := self._submission.missing.get(self.file_of(module))):
            return Fault(missing)
        for fault in self.failed_imports.values():
            # The line that should have bound the name may be the one that failed on import.
            if error.missing_name and re.search(rf"import\b.*\b{error.missing_name}\b", str(fault)):
                return fault
        cause = f"{error.kind} at {error.location}" if error.frames else ""
        message = feedback.raised(str(what), error, limits, self._bundle.packages)
        message += feedback.misspelled_path(error, self._submission.folder)
        for failed, fault in self.failed_imports.items() if error.missing_name else ():
            if re.search(
                rf"^(\w+, *)*{error.missing_name}\b[^=\n]{{0,80}}=",
                self._source(failed),
                re.MULTILINE,
            ):
                why = f"{error.missing_name} was never set, and this error came first:\n{fault}"
                message, cause = f"{message}\n{why}", fault.cause
                break
        kind = MissingModule if module else OverMemory if error.is_over_memory else Fault
        made = kind(message, f"import {module}" if module else cause)
        made.raised, made.missing_name = error.kind, error.missing_name or ""
        made.missing_module = module or ""
        return made

    def ended(self, what: object, ending: str, limits: Limits, stack: Stack) -> Fault:
        """The fault for a worker that has gone. Raises MachineError if that was not its doing."""
        if ending == "killed" and self._filtered:
            raise MachineError("a worker was killed from outside, or the machine ran out of memory")
        if ending == "killed" or ending in _AMBIGUOUS:
            self._reporter.send(Event.INTERRUPTION, feedback.ended("A worker", ending, limits, []))
        cause = f"{ending} at {stack[0][:2]}" if stack else ""
        kind = OverMemory if ending == "memory" else Fault
        return kind(feedback.ended(str(what), ending, limits, stack), cause)

    def timed_out(self, what: object, allowance: Allowance, stack: Stack) -> Fault:
        """A timeout inside a function whose call has timed out before has the same cause."""
        functions = [(file, name) for file, _, name in stack]
        earlier = next((self._hung[each] for each in functions if each in self._hung), None)
        cause = earlier or (f"time at {stack[0][:2]}" if stack else "")
        if isinstance(what, feedback.Call) and not allowance.cut_short:
            self._hung |= dict.fromkeys(functions, cause)
        if allowance.went_on_messages and not (stack or isinstance(what, feedback.Call)):
            return Fault(feedback.ENDLESS_LOOKING.format(allowance.seconds, what))
        advice = feedback.MANY_CALLS if allowance.went_on_messages else feedback.ENDLESS_LOOP
        advice = feedback.ASLEEP if allowance.asleep >= allowance.used() else advice
        return Fault(feedback.timed_out(str(what), allowance.seconds, advice, stack), cause)
