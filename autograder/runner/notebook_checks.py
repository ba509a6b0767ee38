"""Running the grader's copy of a check that the master has in a cell."""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import linecache
import math
import numbers
import os
import random
import re
import sys
import traceback
from types import ModuleType
from typing import Any

from autograder.checks.expecting import Mismatch, expect_result, expect_value
from autograder.model.cell_checks import CellCheck
from autograder.model.config import Seed
from autograder.model.errors import Fault, Unusable
from autograder.model.results import GradedTest
from autograder.proxy import exceptions, feedback, operators
from autograder.proxy.context import Context
from autograder.proxy.conversation import Terms
from autograder.proxy.handles import Handle
from autograder.proxy.notebooks import recorded
from autograder.proxy.notebooks.notebook import Notebook
from autograder.runner import hosting, scoring
from autograder.values import stored
from autograder.values.comparing import TOLERANCE, Comparison
from autograder.values.self_check import self_check
from autograder.values.showing import show
from autograder.wire.messages import Request
from autograder.worker.adapters import chance
from autograder.worker.notebooks import cell_code
from autograder.worker.testing.frameworks import decoy_lines

_MAX_VALUES_SHOWN = 4
_AWAITED = "__awaited__"


def run(context: Context, test: GradedTest) -> scoring.Outcome:
    """Run the check that has just begun."""
    session, check = context.session, context.session.bundle.cell_checks[test.id]
    errors: list[BaseException] = []
    way = (_InWorker if test.in_worker else _Isolated)(context, check)
    value = None
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed if check.as_text else sys.stdout):
            value = way.evaluate(context.notebooks.get(check.notebook))
        if check.as_text:
            _compare_text(context, check, printed.getvalue() + ("" if value is None else value))
        elif test.leaderboard is None and not check.as_score:
            _compare_value(context, check, value)
        way.confirm()
    except BaseException as error:
        errors.append(error)
    is_for_board = test.leaderboard is not None and not (errors or isinstance(value, Handle))
    points = _points(value) if check.as_score and not errors else None
    outcome = scoring.score(test, errors, session, points, value if is_for_board else None)
    row = outcome.row
    if not errors:
        said = check.praise if row.passed else f"{scoring.PARTIAL_CREDIT}\n{check.hint}"
        row.message = f"{said.strip()}\n\n{row.message}".strip()
    if errors and not (outcome.gave_no_answer or row.grader_fault):
        row.message = "\n".join(filter(None, [row.message, way.explain(errors[0]), check.hint]))
    if test.in_worker:
        row.doubtful = False  # Student code in the worker could make any check seem to be at fault.
    return outcome


def _points(value: Any) -> float | None:
    """The score that a check's last value stands for. Any other value leaves it its points."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool | Handle)
    return float(value) if is_number and 0 <= float(value) < math.inf else None


def _compare_text(context: Context, check: CellCheck, shown: str) -> None:
    shown = self_check.plain_text(shown)
    expected = recorded.recall(context.session, recorded.LAST_VALUE, lambda: shown)
    literal = stored.text_for_students(expected, check.is_answer and check.students_compare)
    if problem := self_check.wrong_text(shown, literal):
        raise Mismatch(problem)


def _compare_value(context: Context, check: CellCheck, value: Any) -> None:
    if not (last := cell_code.last_expression(check.source, ast.parse(check.source))):
        return
    expected = recorded.recall(context.session, recorded.LAST_VALUE, lambda: value)
    if expected is None:
        return
    name, any_order = ast.unparse(last)[:300], check.any_order
    tolerance = TOLERANCE if check.tolerance is None else check.tolerance
    if not check.students_compare:
        return expect_result(name, value, expected, tolerance, any_order)
    # The student's own helper gives the verdict. `expect` only puts a failure in better words.
    literal, allowed = stored.for_students(expected, check.tolerance, any_order, check.is_answer)
    plain = _ThroughHandles.plain(value, any_order)
    if not (problem := self_check.difference(plain, literal, allowed, name, any_order)):
        return
    if not self_check.has_digest(literal):
        expect_result(name, value, expected, tolerance, any_order)
    elif not Comparison(tolerance, any_order=True).difference(value, expected):
        problem += " It has the right items, in another order."
    try:
        expect_value(name, value, expected, tolerance, reveal=False, any_order=any_order)
    except Mismatch as mismatch:
        if mismatch.mistake:
            raise
    raise Mismatch(problem)


class _ThroughHandles(self_check):
    @classmethod
    def plain(cls, value: Any, any_order: bool = False) -> Any:
        return super().plain(operators.plain(value), any_order)


class _Isolated:
    """The check runs here. It gets the libraries from us, and all else through proxies."""

    def __init__(self, context: Context, check: CellCheck) -> None:
        self._session, self._check = context.session, check
        self._file = f"{self._session.bundle.assignment}/{check.notebook}, cell {check.number}"
        self._names: dict[str, Any] = {}

    def evaluate(self, notebook: Notebook) -> Any:
        check, seed = self._check, self._session.bundle.config.seed
        lines = check.source.splitlines(keepends=True)
        linecache.cache[self._file] = (len(check.source), None, lines, self._file)
        imported = {"__name__": "__main__", "display": print}
        exec("\n".join(check.imports), imported)
        self._names = _Names(imported | {_AWAITED: _awaited}, notebook, check)
        _begin(notebook, seed)
        os.chdir(notebook.workspace.folder.path)  # The check may read a file that a cell wrote.
        if seed and not seed.variable:
            chance.seed_common_generators(seed.value)
        tree = ast.parse(check.source, self._file)
        for node in [node for node in ast.walk(tree) if isinstance(node, ast.Await)]:
            node.value = ast.Call(ast.Name(_AWAITED, ast.Load()), [node.value], [])
        ast.fix_missing_locations(tree)
        value = cell_code.evaluate(check.source, self._file, self._names, tree)
        return repr(value) if check.as_text and value is not None else value

    def confirm(self) -> None:
        """Nothing of the student's has run in this process, so there is nothing to doubt."""

    def explain(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 0 for frame in frames if frame.filename == self._file]
        if isinstance(error, Mismatch) or not lines:
            return ""
        values = getattr(self._names, "seen", {}) | dict(self._names)
        shown = {
            name: show(value)
            for name, value in values.items()
            if not (callable(value) or isinstance(value, ModuleType))
        }
        return _where(self._check, lines[-1], shown)


async def _awaited(value: Any) -> Any:
    """What belongs to the notebook is awaited there."""
    if not isinstance(value, Handle):
        return await value
    return value._gradepack.host.request(Request.AWAIT, value, what="What this check awaited")


class _Names(dict[str, Any]):
    """A check's globals. A name that the check has not set is looked up in the notebook."""

    def __init__(self, imported: dict[str, Any], notebook: Notebook, check: CellCheck) -> None:
        super().__init__({name: imported[name] for name in imported if name not in check.shadowed})
        self._notebook, self._check = notebook, check
        self.seen: dict[str, Any] = {}

    def __missing__(self, name: str) -> Any:
        # Python itself looks for some names among the globals, as for `__lazy_modules__`.
        is_pythons = name.startswith("__") and name not in self._check.source
        if is_pythons or (hasattr(builtins, name) and name not in self._check.shadowed):
            raise KeyError(name)
        self.seen[name] = self._notebook[name]
        return self.seen[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._check.globals:
            setattr(self._notebook.names, name, value)
        else:
            super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        if name in self:
            super().__delitem__(name)
        else:
            delattr(self._notebook.names, name)


class _InWorker:
    """The check runs in the notebook's own process, as it would in Jupyter."""

    def __init__(self, context: Context, check: CellCheck) -> None:
        self._session, self._check = context.session, check
        self._notebook: Notebook
        self._where = ""

    def evaluate(self, notebook: Notebook) -> Any:
        self._notebook = notebook
        notebook.visit.names.update(re.findall(r"\w+", self._check.source))
        _begin(notebook, self._session.bundle.config.seed)
        match self._run(self._check.source):
            case ("passed", value):
                return value
            case ("failed", description, bool(is_assertion), tuple(values)):
                raise self._failure(description, is_assertion, values)
        raise Fault(hosting.TAMPERED)

    def confirm(self) -> None:
        """Each assertion that the check mentions is given values for which it has to fail."""
        draws = random.Random(self._check.source)
        a, b = draws.randrange(100, 500), draws.randrange(600, 1000)
        words = set(re.findall(r"\w+", "\n".join([*self._check.imports, self._check.source])))
        for module, line in decoy_lines(words, in_test_case=False):
            start = f"import {module} as m\n" if module else ""
            answer = self._run(f"{start}a, b = {a}, {b}\n{line}")
            if type(answer) is not tuple or answer[:1] != ("failed",):
                raise Fault(hosting.TAMPERED)

    def _run(self, source: str) -> Any:
        check = self._check
        request = (
            Request.RUN_CHECK,
            tuple(check.imports),
            tuple(check.shadowed),
            source,
            check.as_text,
        )
        notes = hosting.Notes(self._session)
        terms = Terms("This check", self._session.running.allowance, on_note=notes.receive)
        reply = self._notebook.workspace.ask(request, terms)
        if notes.remark:
            self._session.running.remark_in_any_case(notes.remark)
        if notes.refusal:
            raise notes.refusal
        return reply.unwrap()

    def _failure(self, description: Any, is_assertion: bool, values: Any) -> BaseException:
        session, notebook = self._session, self._notebook
        raised = exceptions.read(description, str(notebook.workspace.folder.path))
        if error := hosting.helpers_error(description):
            return error
        students = [frame for frame in raised.frames if frame[0] != cell_code.FILE]
        if students or raised.missing_module:
            own = feedback.Raised(raised.kind, raised.message, students)
            what = hosting.failed_call(description) or "Your code"
            return session.blame.raised(what, own, session.running.limits)
        if name := raised.missing_name:
            return notebook.missing(name)
        shown = {str(name): str(text)[:200] for name, text in values[:100]}
        self._where = _where(self._check, raised.frames[-1][1], shown) if raised.frames else ""
        if is_assertion:
            return AssertionError(raised.message)
        return Unusable(f"{raised.kind}: {raised.message}")

    def explain(self, error: BaseException) -> str:
        return self._where


def _begin(notebook: Notebook, seed: Seed | None) -> None:
    """Have the check's copy of the state made, with the notebook's files as they were there."""
    request: Any = (Request.RESEED, seed.value, seed.variable) if seed else (Request.RELEASE, ())
    notebook.workspace.request(*request, what="Starting this check")


def _where(check: CellCheck, line: int, values: dict[str, str]) -> str:
    """The statement that failed, and the values of the names in it."""
    statements = [
        node
        for node in ast.walk(ast.parse(check.source))
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    if not statements:
        return ""
    part = statements[-1].test if isinstance(statements[-1], ast.Assert) else statements[-1]
    text = ("assert " if part is not statements[-1] else "") + ast.unparse(part).partition("\n")[0]
    used = dict.fromkeys(node.id for node in ast.walk(part) if isinstance(node, ast.Name))
    shown = [f"{name} is {values[name]}" for name in used if name in values]
    return "\n  ".join([feedback.CHECK_WAS_AT.format(text), *shown[:_MAX_VALUES_SHOWN]])
