"""Writing out nbgrader's AUTOTEST lines as assertions, with the course's own templates."""

from __future__ import annotations

import hashlib
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from autograder.importers import originals
from autograder.importers.master_cells import ForeignMaster, MasterCell, Notebook, Test
from autograder.importers.nbgrader import NbgraderConfig
from autograder.importers.standalone import Case
from autograder.model.errors import UserError
from autograder.model.text import text_of

REPORT = "import json\nprint(json.dumps(autotest_values))"
# Runs a notebook and then `REPORT`, and returns what the report has printed.
Run = Callable[[Notebook], dict[str, Any]]
_LINE = re.compile(r"(?P<indent>\s*)#(?P<before>.*?)AUTOTEST(?P<snippets>.*)")
# nbgrader takes each result as the text that IPython shows for it, without its quotes.
_RECORDER = """
autotest_values = {}

def _record(key, dispatch, tests):
    from IPython.lib.pretty import pretty

    def shown(code):
        return pretty(eval(code, globals())).strip('"').strip("'")

    try:
        kind = kind if (kind := shown(dispatch)) in tests else "default"
        autotest_values[key] = [kind, [shown(code) for code in tests[kind]]]
    except Exception as error:
        autotest_values[key] = repr(error)
"""


def expand(master: ForeignMaster, folder: Path, run: Run) -> None:
    """Run each notebook that has such lines, and put assertions of its values in their place."""
    for name, notebook in master.notebooks.items():
        tests = [part for part in notebook if isinstance(part, Test)]
        if first := next((test for test in tests if _has_autotests(test)), None):
            templates = _Templates(folder, first.cell.where)
            try:
                values = run(
                    [MasterCell("code", _RECORDER, name), *map(templates.recording, notebook)]
                )
                master.notebooks[name] = [templates.expanded(part, values) for part in notebook]
            except (jinja2.TemplateError, LookupError, TypeError) as error:
                raise UserError(
                    f"{templates.file}: a template is missing or wrong: {error}"
                ) from None


def _has_autotests(test: Test) -> bool:
    return any(map(_LINE.fullmatch, test.cases[0]["graded"].split("\n")))


class _Templates:
    def __init__(self, folder: Path, where: str) -> None:
        if not (file := NbgraderConfig(folder).find("autotests.yml")):
            raise UserError(
                f"{where}: its AUTOTEST lines need the course's autotests.yml, which is neither "
                f"in {folder} nor in the two folders above it"
            )
        self.file, kernels = file, originals.mapping(text_of(file), file)
        self._templates: dict[str, Any] = kernels.get("python3") or kernels.get("python") or {}

    def recording(self, part: MasterCell | Test) -> MasterCell:
        """A test as an ordinary cell, which notes the value of each snippet."""
        if isinstance(part, MasterCell):
            return part
        lines = part.cases[0]["graded"].split("\n")

        def record(key: str, snippet: str, salt: str) -> Iterator[str]:
            tests = {
                kind: self._codes(kind, snippet, salt) for kind in self._templates["templates"]
            }
            yield f"_record({key!r}, {self._render('dispatch', snippet=snippet)!r}, {tests!r})"

        return replace(part.cell, text=self._rewritten(part, list(enumerate(lines)), record))

    def expanded(self, part: MasterCell | Test, values: dict[str, Any]) -> MasterCell | Test:
        if isinstance(part, MasterCell) or not _has_autotests(part):
            return part

        def assertions(key: str, snippet: str, salt: str) -> Iterator[str]:
            result = values.get(key, "the cell stopped before it")
            if isinstance(result, str):
                raise UserError(f"{part.cell.where}: AUTOTEST {snippet} has no value: {result}")
            kind, texts = result
            tests = self._templates["templates"][kind]
            for test, code, text in zip(
                tests, self._codes(kind, snippet, salt), texts, strict=True
            ):
                message = jinja2.Template(test["fail"]).render(snippet=snippet).replace('"', '\\"')
                yield self._render("check", snippet=code, value=text, message=message)

        graded = list(enumerate(part.cases[0]["graded"].split("\n")))
        rest = iter(graded)  # The shown lines are some of the graded ones, in the same order.
        shown = [
            next((each for each in rest if each[1] == line), (-1, line))
            for line in part.cases[0]["shown"].split("\n")
        ]
        success = self._templates.get("success") or ""
        whole, visible = (
            f"{self._rewritten(part, v, assertions)}\n{success}" for v in (graded, shown)
        )
        return replace(part, cases=[Case(graded=whole, shown=visible)])

    def _rewritten(
        self,
        test: Test,
        lines: Sequence[tuple[int, str]],
        write: Callable[[str, str, str], Iterator[str]],
    ) -> str:
        """The numbered lines of a test, with what `write` gives for each snippet."""
        written, setup = [], self._templates.get("setup")
        for number, line in lines:
            if not (found := _LINE.fullmatch(line)):
                written.append(line)
                continue
            code, setup = [setup] if setup else [], None
            for snippet in filter(None, map(str.strip, found["snippets"].split(";"))):
                key = f"{test.name} {number} {snippet}"
                is_hashed = "HASHED" in found["before"]
                code += write(
                    key, snippet, hashlib.sha256(key.encode()).hexdigest()[:6] * is_hashed
                )
            written += [textwrap.indent(each, found["indent"]) for each in code]
        return "\n".join(written)

    def _codes(self, kind: str, snippet: str, salt: str) -> list[str]:
        """The expressions whose values are compared, for a snippet of this type."""
        tests = [jinja2.Template(each["test"]) for each in self._templates["templates"][kind]]
        codes = [self._render("normalize", snippet=each.render(snippet=snippet)) for each in tests]
        return [self._render("hash", snippet=code, salt=salt) for code in codes] if salt else codes

    def _render(self, template: str, **values: str) -> str:
        return str(jinja2.Template(self._templates[template]).render(values))
