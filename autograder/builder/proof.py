"""The build's proof: the solution, the starter and every example, graded through the new zip."""

from __future__ import annotations

import keyword
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.builder import csv_files, examples, graders, remote, routing, uncollected
from autograder.builder.course import Files, Source, code_in, read
from autograder.builder.draft import write
from autograder.builder.starter import checking, completeness
from autograder.model import storage
from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import Grade, GradedTest, Row, total
from autograder.model.text import Say, Show, decode

# A correct submission may be this many times slower than the solution, or run on a slower machine.
HEADROOM = 3
# Chance is fixed, so only the clock, threads, processes and addresses can change a verdict.
_MAY_VARY = re.compile(
    r"\b(import|from)\b.*\b(time|timeit|threading|multiprocessing|concurrent|asyncio)\b"
    r"|\.(now|utcnow|getpid)\(|\bid\("
)
USUAL_RUNS, RUNS_IF_IT_MAY_VARY = 2, 6


class TooSlow(UserError):
    """The solution uses too much of a time limit in this row."""

    def __init__(self, message: str, row: Row) -> None:
        super().__init__(message)
        self.row = row


def verify(
    source: Source, bundle: Bundle, python: Path, starter_zip: Path, say: Say, show: Show
) -> str:
    """Adds check.py to the starter, and says what was proved. Raises UserError on any surprise."""
    config, solution = bundle.config, read(bundle.solution)
    check_points(source.config_file, config, bundle.tests)
    check_leaderboards(source.assignment, bundle.tests)
    given = _unzipped(starter_zip)
    links = "\n".join(completeness.broken_links(config, given, read(bundle.supplied)))
    # An imported assignment keeps its own tool's handout, and that tool's choice of tests.
    if not config.imported:
        found = [test.function for test in bundle.tests]
        remote.call(python, uncollected.refuse, str(source.assignment), _scripts(bundle), found)
        if links:
            raise UserError(f"{links}\nList each such file under `starter`, or mend the link.")
    compared = routing.Comparison(bundle, python)
    show(f"Trying check.py of {source.name}", 0, 0)
    handed_in, notes = checking.add(source, bundle, python, starter_zip, given)

    # A grade is a function of the zip and the submission, and the bundle's folder is named after
    # the zip's bytes. So after an edit of a handout or of an example, most proofs still hold.
    version = "proved", bundle.root.name, bundle.fingerprint, python.resolve()
    proved, known = storage.cached(version, lambda _: None), examples.load(source.solution)
    new = {name: each for name, each in known.items() if not (proved / storage.key(each)).exists()}
    runs = 1 if (proved / "steady").exists() else runs_of_solution(source)
    with tempfile.TemporaryDirectory() as scratch:
        made = examples.submissions(new, bundle, starter_zip, Path(scratch))
        uploads = [*[handed_in] * runs, starter_zip, *(each.folder for each in made[3:])]
        grades = _grade_all(source, bundle, python, uploads, say, show)
        (proved / "steady").touch()
        show(f"Comparing {source.name} with pytest", 0, 0)
        for each in made:
            compared.add(each, grades[each.folder].rows if each.folder in grades else None)
    if compared.found:
        raise routing.Refusal(source, config.in_worker, routing.survey(source, say, compared.found))

    starter = grades[starter_zip]
    problems = [*_prove_starter(source, bundle, python, given, starter)]
    for each in made[3:]:
        if surprises := new[each.name].surprises(grades[each.folder]):
            problems.append("\n  ".join([f"{each.name} was not graded as it says:", *surprises]))
        else:
            (proved / storage.key(new[each.name])).touch()
    if problems:
        raise UserError("\n".join(problems))
    for_code = "" if any(map(earns, starter.scored)) else ", none of it for code"
    free = [row.test.function for row in starter.scored if row.score > 0 and not row.ran_code]
    for_code += f" ({', '.join(dict.fromkeys(free))})" if free else ""
    wrong = sum(bool(example.fails) for example in known.values())
    placed = f"\n{placement(bundle, bundle.tests)}" if config.in_worker else ""
    notes += [*links.splitlines(), *_notes(source, bundle, solution, given)]
    notes += [f"Even the solution is told: {note}" for note in grades[bundle.solution].notes]
    return (
        f"The solution earns {grades[bundle.solution].score:g} of {starter.max_score:g}, and "
        f"the starter {starter.score:g}{for_code}. Examples graded as they say: "
        f"{len(known) - wrong} right, {wrong} wrong.\n"
        f"check.py passes on the solution, and its zip is what was graded.{placed}"
    ) + "".join(f"\nNote: {note}" for note in notes)


def _unzipped(path: Path) -> Files:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _grade_all(
    source: Source, bundle: Bundle, python: Path, uploads: Sequence[Path], say: Say, show: Show
) -> dict[Path, Grade]:
    """The first uploads are check.py's zip of the solution. Unless it passes, no grade counts."""
    grades: dict[Path, Grade] = {}
    runs: list[Grade] = []
    stage = f"Grading the solution, starter and examples of {source.name}"
    show(stage, 0, len(uploads))
    for done, (upload, grade) in enumerate(graders.grade_each(bundle, python, uploads), 1):
        show(stage, done, len(uploads))
        is_solution = upload == uploads[0]
        if is_solution and (reason := grade.fault or grade.refusal):
            raise UserError(f"{source.solution} could not be graded: {reason}")
        grades[bundle.solution if is_solution else upload] = grade
        runs += [grade] if is_solution else []
        if is_solution and len(runs) == uploads.count(upload):
            _check_steady(source, runs)
            _check_solution(source, bundle, runs, upload, say)
            _check_headroom(source, runs)
    return grades


def _check_solution(
    source: Source, bundle: Bundle, runs: Sequence[Grade], upload: Path, say: Say
) -> None:
    for grade in runs:
        if failed := bundle.solutions_failures(grade.rows):
            obstacles = routing.survey(source, say)
            if not (obstacles.failed or obstacles.reasons):  # The solution's own folder passes.
                obstacles.failed = failed
                lost = read(bundle.solution).keys() - _unzipped(upload) - {*read(bundle.supplied)}
                for name in sorted(lost):
                    obstacles.edits.append(f"check.py's zip lacks {name}. List it under `submit`.")
            raise routing.Refusal(source, bundle.config.in_worker, obstacles)


def _check_headroom(source: Source, runs: Sequence[Grade]) -> None:
    slowest = (max(grade.rows, key=lambda row: row.time.share) for grade in runs)
    row = min(slowest, key=lambda row: row.time.share)  # A busy moment may have slowed the others.
    if row.time.share > 1 / HEADROOM:
        table, _, key = row.time.setting.rpartition(".")
        advice = f"Raise `{key}` under [{table}]"
        if (table, key) == ("limits", "seconds"):
            advice += ", or for that test alone with @limits(seconds=...)"
        if row.time.on_messages:
            advice += ". Or list the test under `in_worker`, where nothing has to be passed"
        raise TooSlow(
            f"{source.config_file}: a time limit is too tight for {row.test.id}. With the "
            f"solution: {row.time}. A limit must be at least {HEADROOM} times what the solution "
            f"takes, or correct work would fail on a slower machine. {advice}",
            row,
        )


def earns(row: Row) -> bool:
    """Whether a test gave points for code. A penalty is no points."""
    return row.ran_code and row.score > 0


def _prove_starter(
    source: Source, bundle: Bundle, python: Path, given: Files, grade: Grade
) -> Iterator[str]:
    def failures(upload: Files, tests: Sequence[GradedTest]) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch), upload)
            rows = graders.grade(bundle, python, Path(scratch), tests).rows
        return [row.test.id for row in rows if not row.passed]

    config, solution, free = bundle.config, read(bundle.solution), []
    allowed = config.stock.starter_passes
    for row in grade.scored:
        if row.grader_fault:
            said = "This test breaks on the untouched starter."
            raise UserError(f"{source.assignment}/{row.trace}\n{said}")
        # A test that was written for another tool may hold of the starter, and keeps its points.
        if (config.imported and row.test.is_cell) or row.test.function in allowed:
            continue
        if earns(row):
            raise UserError(
                f"{source.solution}: the untouched starter earns {row.score:g} for {row.test.id}. "
                "Put that code between solution markers, or give the test a way to fail."
            )
        free += [row.test] if row.score > 0 else []
    yield from completeness.unmarked(source, config, solution, given, bundle.folders)
    if lacking := completeness.lacking(source, config, solution, given):
        filled_in = {name: data for name, data in solution.items() if name not in lacking}
        for test in failures(filled_in, bundle.tests)[:1]:
            yield (
                f"{source.config_file}: with the solution's answers put in, the starter fails "
                f"{test}. It lacks {', '.join(lacking)}. List a file under `starter` if students "
                "are given it. If they write it, list it under `submit` and mark its code."
            )
    # Only a test of whether files are there can pass text that is no Python, is too long a line,
    # and has every word that the tests could forbid.
    junk = " ".join(["?", *keyword.kwlist, *_scripts(bundle).values(), "?" * 1000]).encode()
    for test in failures(given | {n: junk for n in config.submit if n.endswith(".py")}, free):
        yield (
            f"{source.assignment}: the untouched starter earns points for how its code is written, "
            f"in {test}. Have it first call check_started(), or check a result of the code."
        )


def _scripts(bundle: Bundle) -> dict[str, str]:
    paths = (path for path in storage.files_in(bundle.as_written) if path.suffix == ".py")
    return {str(path.relative_to(bundle.as_written)): decode(path.read_bytes()) for path in paths}


def _notes(source: Source, bundle: Bundle, solution: Files, given: Files) -> Iterator[str]:
    """What is allowed, but may not be what the author meant."""
    config, scored = bundle.config, [test for test in bundle.tests if test.leaderboard is None]
    if absent := [name for name in config.submit if name not in given]:
        yield f"The starter has no {', '.join(absent)}, which students must make from nothing."
    for name, data in solution.items():
        if data.strip() and given.get(name) == data and not (source.assignment / name).exists():
            yield f"Students get the solution's {name} whole, with nothing taken out."
        elif name not in config.submit and completeness.is_marked(source, name):
            yield f"{name} has marked answers, but is not under `submit`, so it is not graded."
    for name, form in config.tables.items():
        table = (bundle.as_written / "data" / name).read_text("utf-8")
        yield from (f"data/{name}: {doubt}." for doubt in csv_files.doubts(table, form))
    for function in dict.fromkeys(test.function for test in scored):
        weights = [test.weight for test in scored if test.function == function]
        if len(weights) > 1 and (worth := total(filter(None, weights))):
            yield f"parametrize makes {function} worth {worth:g}, its weight times {len(weights)}."
        elif weights[0] is None:
            yield f"{function} has no @weight, so it is worth nothing."


def placement(bundle: Bundle, tests: Sequence[GradedTest]) -> str:
    """How many points each kind of test has, and what students can read in the visible workers."""
    scored = [test for test in tests if test.leaderboard is None]
    isolated = total(test.weight or 0 for test in scored if not test.in_worker)
    in_worker = total(test.weight or 0 for test in scored if test.in_worker)
    warning = " Determined code could fake an in_worker test's verdict." if in_worker else ""
    lines = [f"Points: {isolated:g} isolated, {in_worker:g} in_worker.{warning}"]
    for view in dict.fromkeys(t.view for t in tests if t.visible and t.view in bundle.defined):
        lines.append(f"Student code can read these in the worker for the {view}:")
        for file in sorted(bundle.views[view]):
            names = ", ".join(bundle.defined[view].get(file, ()))
            lines.append(f"  {file}: {names}" if names else f"  {file}")
    return "\n".join(lines)


# Mistakes that no grade of the solution would show


def check_points(config_file: Path, config: Config, tests: Sequence[GradedTest]) -> None:
    """A contest with only a leaderboard, or work that only staff grade, needs no weights."""
    scored = [test for test in tests if test.leaderboard is None]
    has_points = any(test.weight or test.unbounded for test in scored)
    is_practice = config.imported and config.notebooks  # Its master gave no points, on purpose.
    if scored and not (has_points or is_practice or any(config.manual.values())):
        raise UserError(
            f"{config_file}: the assignment is worth no points, so every submission would score 0 "
            f"of 0. Give {scored[0].id} and the other tests their points: @weight(1) in a file of "
            "tests, `# points: 1` in a check's cell, or `weight` under [public] for a file that "
            "is handed out."
        )


def check_leaderboards(assignment: Path, tests: Sequence[GradedTest]) -> None:
    for test in tests:
        if test.leaderboard is not None and not test.visible:
            raise UserError(
                f"{assignment}: {test.id} is {test.visibility}, but Gradescope shows its "
                "leaderboard value at once, and student code can put the test's inputs in that "
                "value. Make it visible, and give it inputs that no hidden test uses. Students "
                "will see only its value."
            )


def runs_of_solution(source: Source) -> int:
    """How often to grade the solution, to see whether its verdicts stay the same."""
    paths = [*storage.files_in(source.assignment), *storage.files_in(source.solution)]
    paths = [path for path in paths if path.suffix in (".py", ".ipynb")]
    code = (text for path in paths for text in code_in(path.name, path.read_bytes()))
    return RUNS_IF_IT_MAY_VARY if any(map(_MAY_VARY.search, code)) else USUAL_RUNS


def _check_steady(source: Source, grades: Sequence[Grade]) -> None:
    """Refuse a test whose verdict differs between some grades of the solution."""
    for rows in zip(*(grade.rows for grade in grades), strict=True):
        ranked = sorted(rows, key=lambda row: (row.passed, row.score))
        worst, best = ranked[0], ranked[-1]
        # A test that ran out of time has a limit that is too tight, which is said elsewhere.
        if (worst.passed, worst.score) != (best.passed, best.score) and worst.time.share < 1:
            why = "\n".join(filter(None, (worst.trace.strip(), worst.message)))
            raise UserError(
                f"{source.assignment}: {worst.test.id} gives the solution different verdicts: it "
                f"{best.told} in one run and {worst.told} in another.\n{why}\nA student's "
                "grade would be luck too. Make the test and the solution independent of the "
                "clock, the order of threads and processes, and objects' addresses, or allow for "
                "them with a wider margin."
            )
