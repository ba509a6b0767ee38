"""What the runner, and each worker that runs tests, gets to see of an assignment."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from autograder.builder.pruning import cutting, data_files, reach
from autograder.builder.pruning.code import Code, path_of
from autograder.builder.pruning.helpers import Unavailable
from autograder.builder.pruning.pieces import MADE_TESTS, Piece
from autograder.builder.pruning.reach import Reach
from autograder.model import left_out
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, GradedTest
from autograder.worker.testing.helpers import NAMES

# A view has each file's pruned text, or None if the file is as the author wrote it.
View = dict[str, str | None]


def make(
    texts: dict[str, str],
    files: list[str],
    described: list[dict[str, Any]],
    runner_only: bool = False,
) -> dict[str, View]:
    """Each view by its name. `texts` has the code, and `files` all that a worker could be given."""
    tests = [GradedTest(**each) for each in described]
    code = Code(texts, [test.id for test in tests])
    views = {ISOLATED: _for_runner(code, files, tests)}
    for name in dict.fromkeys(test.view for test in tests if test.in_worker and not runner_only):
        ours = [test for test in tests if test.view == name]
        rest, spans = [test for test in tests if test.view != name], ours[0].left_out
        cut = {file: left_out.without(spans, file, texts[file]) for file, _, _ in spans}
        own_code = Code(texts | cut, [test.id for test in tests]) if cut else code
        view = _for_worker(own_code, files, ours, rest)
        views[name] = {file: cut.get(file) if text is None else text for file, text in view.items()}
    return views


def entangled(texts: dict[str, str], moved: list[str], others: list[str]) -> list[str]:
    """The other tests that are made by code which the moved ones need, and so must move too."""
    code = Code(texts, [*moved, *others])
    reaches = reach.of_each_file(code, moved)
    return [t for t in others if any(_is_made_by(ours, GradedTest(t, t)) for ours in reaches)]


def _for_runner(code: Code, files: list[str], tests: Sequence[GradedTest]) -> View:
    """Only what `in_worker` tests alone use is cut, since it may not work through proxies."""
    others = reach.of_each_file(code, [test.id for test in tests if test.in_worker])
    isolated = reach.of_each_file(code, [test.id for test in tests if not test.in_worker])
    ours = [reach.with_unclaimed(each, others, lambda piece: False) for each in isolated]
    kept = {piece for each in ours for piece in each.pieces}
    shared = {file for each in others for file in each.files}
    needed = {file for each in ours for file in each.files}
    view: View = dict.fromkeys({*files, *code.texts} - shared)
    return view | _pruned(code, shared & needed, kept)


def _for_worker(
    code: Code, files: list[str], tests: Sequence[GradedTest], rest: Sequence[GradedTest]
) -> View:
    others, unavailable = reach.of_each_file(code, [test.id for test in rest]), Unavailable(code)
    ours = Reach(code, [test.id for test in tests])
    _refuse_helpers(ours, unavailable, tests[0])
    _refuse_entangled(ours, tests, rest)
    ours = reach.with_unclaimed(ours, others, lambda piece: bool(unavailable.used_by(piece)))
    test_files = {test.file for test in rest}
    spare = [file for file in files if file not in ours.files and file not in test_files]
    view: View = dict.fromkeys(_data_files(ours, spare, tests[0], rest))
    return view | _pruned(code, ours.files, ours.pieces)


def _pruned(code: Code, files: Iterable[str], kept: set[Piece]) -> View:
    texts = {file: cutting.keep_only(code, file, kept) for file in files}
    return {file: None if text == code.texts[file] else text for file, text in texts.items()}


def _data_files(
    ours: Reach, files: list[str], test: GradedTest, rest: Sequence[GradedTest]
) -> Iterable[str]:
    """A file goes to a worker unless tests that are closed to it have a better claim."""
    closed = [each.id for each in rest if not each.in_worker or _is_secret_from(each, test)]
    rivals = reach.of_each_file(ours.code, closed)
    own_texts, rival_texts = _texts([ours]), _texts(rivals)
    has_secrets = any(_is_secret_from(each, test) for each in rest)
    imported_by_rivals = {file for rival in rivals for file in rival.files}
    for file in files:
        own, rival = data_files.claim(file, own_texts), data_files.claim(file, rival_texts)
        if file.endswith(".py"):  # Code that is not imported is needed only if it is named.
            floor = data_files.BY_NAME if file in imported_by_rivals else data_files.BY_FOLDER
        else:
            floor = data_files.BY_FOLDER if rivals else data_files.UNMENTIONED
        if has_secrets and own == rival and data_files.is_guess(own):
            raise UserError(
                f"{test.file}: gradepack cannot tell whether {file} is for {test.visibility} "
                "tests or for others, since they work out its name in the same way. Write the "
                "name out in the tests that use it, or give each kind of test its own folder."
            )
        if own >= max(rival, floor):
            yield file


def _is_secret_from(other: GradedTest, test: GradedTest) -> bool:
    return not other.visible and other.visibility != test.visibility


def _texts(reaches: Iterable[Reach]) -> set[str]:
    return {text for each in reaches for piece in each.pieces for text in piece.mentions.texts}


def _refuse_helpers(ours: Reach, unavailable: Unavailable, test: GradedTest) -> None:
    uses = [(p.is_import, p.file, *use) for p in ours.pieces for use in unavailable.used_by(p)]
    if uses:
        _, file, line, name = min(uses)
        raise UserError(
            f"{file}, line {line}: {name} works only in isolated tests, and an in_worker test of "
            f"{test.file} needs this line. Use plain Python there, or take the test out of "
            f"in_worker. The helpers that work in a worker are {' and '.join(NAMES)}."
        )


def _refuse_entangled(ours: Reach, tests: Sequence[GradedTest], rest: Sequence[GradedTest]) -> None:
    """A test that has no `def` of its own cannot be cut out of the code that makes it."""
    own_functions = [path_of(test.id) for test in tests]
    for other in rest:
        is_closed = not other.in_worker or _is_secret_from(other, tests[0])
        if is_closed and path_of(other.id) not in own_functions and _is_made_by(ours, other):
            raise UserError(
                f"{other.file}: {other.id} is made by code that {tests[0].id} needs too, so that "
                "test's worker would hold it. Move it to a file of its own, or list both under "
                "in_worker with the same visibility."
            )


def _is_made_by(ours: Reach, test: GradedTest) -> bool:
    code, (file, *names) = ours.code, path_of(test.id)
    definition = code.definition(test.id)
    if file not in ours.files or not ours.pieces.issuperset(definition):
        return False
    if definition and not isinstance(definition[-1].own, ast.ClassDef):
        return not definition[-1].is_import and not hasattr(definition[-1].own, "decorator_list")
    every = [piece for pieces in code.pieces.values() for piece in pieces]
    if any(piece.parent and names[-1] in piece.mentions.binds for piece in every):
        return False  # It is inherited, and is cut out of the class that defines it.
    makers = [piece for piece in code.pieces[file] if MADE_TESTS in piece.mentions.binds]
    return not makers or not ours.pieces.isdisjoint(makers)
