"""All of a submission's notebooks, each opened when it is first needed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from autograder.model.errors import Fault, StaffError
from autograder.model.text import suggest
from autograder.proxy.notebooks.notebook import Notebook
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace

_EXHIBITS = {"code": "code", "markdown": "prose"}


class Shelf:
    def __init__(self, session: Session, find_owner: Callable[[], Workspace]) -> None:
        self._session, self._find_owner = session, find_owner
        self._notebooks: dict[str, Notebook | Fault] = {}

    @property
    def opened(self) -> list[Notebook]:
        return [each for each in self._notebooks.values() if isinstance(each, Notebook)]

    def get(self, file: str | None = None) -> Notebook:
        """Without a name, this is the running check's own notebook, or else the only one."""
        file = self.name_of(file)
        if file not in self._notebooks:
            try:
                self._notebooks[file] = Notebook(
                    self._session, file, self._find_owner, lambda: self._close_all_but(file)
                )
            except Fault as fault:
                self._notebooks[file] = fault
        if isinstance(notebook := self._notebooks[file], Fault):
            raise notebook
        return notebook

    def name_of(self, file: str | None) -> str:
        bundle = self._session.bundle
        files, check = bundle.config.notebooks, bundle.cell_checks.get(self._session.turn.name)
        if not files:
            raise StaffError("assignment.toml lists no notebook under submit.")
        if not (file or check or len(files) == 1):
            raise StaffError(f'There are several notebooks. Name one: notebook("{files[0]}").')
        if file and file not in files:
            raise StaffError(f"assignment.toml has no {file} under submit.{suggest(file, files)}")
        return file or (check.notebook if check else files[0])

    def show_to_staff(self) -> None:
        """Report each notebook's text and code, and every answer that staff are to grade."""
        for file in self._session.bundle.config.notebooks:
            with contextlib.suppress(Fault):  # The tests that need the notebook will say why.
                self._show(self.get(file))

    def _show(self, notebook: Notebook) -> None:
        reporter, file = self._session.reporter, notebook.file
        for cell in notebook.cells:
            reporter.exhibit(_EXHIBITS.get(cell.kind, "raw"), file, cell.source, cell.number)
        several = len(self._session.bundle.config.notebooks) > 1
        for number, answer in enumerate(notebook.answers, 1):
            title = f"{f'{file}, answer' if several else 'Answer'} {number}: {answer.title}"
            drawn = notebook.figures_of(answer.cells) if answer.is_code else []
            first = answer.cells[0].number if answer.cells else 0
            reporter.exhibit("answer", title, answer.text, first)
            for picture in filter(None, [*answer.pictures, *(each.picture for each in drawn)]):
                reporter.exhibit("image", title, picture)
            if answer.note:
                reporter.note(answer.note)

    def _close_all_but(self, file: str) -> None:
        for notebook in self.opened:
            if notebook.file != file:
                notebook.release(altogether=True)
