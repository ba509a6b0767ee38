"""Running a suite's own runner on the solution, confined, in a copy of Gradescope's layout.

Only root could make /autograder, so the copies of the files name a link to the copy in its place.
"""

from __future__ import annotations

import ast
import contextlib
import json
import os
import posixpath
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from autograder.builder.course import Files, under
from autograder.builder.draft import write
from autograder.importers import watcher
from autograder.importers.usual_runs import TEST_FILE
from autograder.model.errors import UserError
from autograder.model.results import total
from autograder.model.storage import files_in
from autograder.model.text import decode, text_of, trim
from autograder.sandbox import linux, probe
from autograder.sandbox.folders import LONG_AGO
from autograder.sandbox.interpreter import Interpreter
from autograder.sandbox.scratch import Scratch
from autograder.worker.adapters.state import HOME_VARIABLE

SECONDS = 600  # Gradescope's default.
_MAX_BYTES = 4 << 30  # For each process's memory, and for each file.
_LINK = "by-name"
_LOADER = "/_pytest/assertion/rewrite.py"
_PROBLEM_SIZE = 1500
_FAILS = "the solution fails {} under the suite's own runner. Correct one of the two.\n{}"
_NO_TESTS = (
    "its own runner ran no unittest or pytest test. If it checks the solution in another way, put "
    "each check in a function named test_..., in a file named test_*.py, and import that. It said:"
)
# A first submission that is on time, for a runner that reads it.
_DATES = dict.fromkeys(
    ("created_at", "release_date", "due_date"), "2020-01-01T00:00:00.000000-08:00"
)
_USER = {"name": "Staff", "email": "staff@example.edu", "assignment": _DATES}
_ON_TIME = _DATES | {"assignment": _DATES, "users": [_USER], "previous_submissions": []}
_METADATA = {"submission_metadata.json": json.dumps(_ON_TIME).encode()}
# These can change another submission's score, and leave the solution's as it is.
_OPTIONS = re.compile(r"post_processor|submission_metadata")
_STEP = re.compile(r"(?m)^\++step (.*)\n")
_PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(5, 20)))
# Only its `run` does anything. The project that it would have installed is on the path.
_PROJECT_TOOL = """[ "$1" = run ] || exit 0
shift; case $1 in *.py) set -- python "$@";; esac
PYTHONPATH=$PWD exec"""
_TRACED = "PS4='+step '; set -x; . \"$0\""
# pytest's settings for finding tests and reporting on them, whose part the log tells.
_ROUTINE_SETTING = re.compile(
    r"testpaths|python_?paths?|python_files|norecursedirs|minversion|required_plugins|markers"
    r"|cache_dir|(log|junit|console|verbosity|strict)\w*"
)
_SETTINGS_NOT_KEPT = ("addopts", "filterwarnings", "timeout")  # A limit is `[limits]`' to set.
# Commands that only put files in place or start Python, whose part the log tells.
_ROUTINE = re.compile(
    r"(\w+=|\S*python|(cd|cp|mv|rm|ls|mkdir|touch|chmod|cat|echo|printf|set|export|exit|for|test"
    r"|pwd|dirname|basename|find|read|true|pytest|pip3?|poetry|uv|pipenv|pdm|jupyter.nbconvert)\b"
    r"|['.\[])"
)


class Origin(NamedTuple):
    is_submitted: bool  # Otherwise it is the suite's.
    name: str


@dataclass
class StockTest:
    path: str  # Paths begin inside /autograder.
    folder: str  # The working folder.
    import_path: list[str]
    script: str
    name: str  # As in pytest's id, after the file.
    labels: list[str]  # What a runner might call it in the results.
    row: dict[str, Any]  # Its row of the results, or else what its decorators say.
    can_stop_run: bool  # If it fails, the runner may run no more tests.
    is_assembled: bool = False  # Code has made it in a way that pytest would not.
    is_buffered: bool = False
    is_skipped: bool = False


class Use(NamedTuple):
    path: str
    how: str  # "read", "write" from its start, or "" if the file was only looked at or named.
    test: StockTest | None
    stack: set[str]  # The files whose code was running.
    is_for_tests: bool  # A test was running, or pytest was loading a module, as for a plugin.
    is_by_name: bool  # The code spelled out /autograder, and not for an import.


@dataclass
class StockRun:
    tests: list[StockTest] = field(default_factory=list)
    loaded: dict[str, bool] = field(default_factory=dict)  # Whether each file has `load_tests`.
    uses: list[Use] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)  # The name that each file ran under.
    steps: list[str] = field(default_factory=list)  # What it did beside running tests.
    origins: dict[str, Origin] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    other_rows: list[str] = field(default_factory=list)  # These come from no one test.
    settings: dict[str, str] = field(default_factory=dict)  # Those of pytest that tests rely on.
    problem: str = ""

    @cached_property
    def folder(self) -> str:
        """The tests' working folder, or the one that holds all of theirs."""
        return posixpath.commonpath({test.folder for test in self.tests})

    def is_visible(self, test: StockTest) -> bool:
        return (test.row.get("visibility") or self.results.get("visibility")) in (None, "visible")


def watch(suite: Files, solution: Files, python: Path) -> StockRun:
    """`suite` must have a `run_autograder`. `python` is that of an environment for it."""
    with contextlib.closing(Scratch()) as scratch:
        top = (home := scratch.new_job()) / "autograder"
        files = under("submission", solution) | under("source", suite)
        files = {path: _pointed_at(home, path, data) for path, data in files.items()}
        write(top, files | {"run_autograder": files["source/run_autograder"]} | _METADATA)
        _run(scratch, home, Interpreter(python))
        run = _read_log(home)
        run.origins = _origins(top, files)
        _read_results(run, top)
        printed = _as_on_gradescope(decode((home / "printed").read_bytes()), home)
    run.steps += [step for step in _STEP.findall(printed) if not _ROUTINE.match(step)]
    for script in {test.script for test in run.tests} & files.keys():
        run.steps += [f"{word} in {script}" for word in {*_OPTIONS.findall(decode(files[script]))}]
    run.steps += sorted({f"cd {test.folder}" for test in run.tests if test.folder != run.folder})
    run.steps += ["stopping at a failure"] * any(test.can_stop_run for test in run.tests)
    if all(test.is_skipped for test in run.tests) and not run.problem:
        run.problem = f"{_NO_TESTS}\n{_STEP.sub('', printed)}"
    run.problem = trim(re.sub("Traceback.*\n", "", run.problem).strip(), _PROBLEM_SIZE)
    return run


def _as_on_gradescope(text: str, home: Path) -> str:
    return text.replace(f"{home}/{_LINK}", "/autograder").replace(str(home), "")


def _pointed_at(home: Path, path: str, data: bytes) -> bytes:
    places = {"/autograder": _LINK, "/usr(/local)?/bin(?=/(python|pip))": "bin"}
    if path.endswith(("run_autograder", ".sh")):
        data = data.replace(b"\r\n", b"\n")
        places = {"/tmp": "tmp", r"[\w./~${}-]+/bin(?=/(python|pip|pytest))": "bin"} | places
    for old, new in () if b"\0" in data else places.items():
        data = re.sub(rf"(?<![\w./)}}]){old}(?![\w.-])".encode(), os.fsencode(home / new), data)
    return data


def _run(scratch: Scratch, home: Path, interpreter: Interpreter) -> None:
    scratch.write_site()
    layers, gap = probe.detect(interpreter, scratch, [])
    if gap:
        raise UserError(f"this machine cannot confine the suite's own scripts: {gap}")
    _add_programs(home, scratch.site, interpreter.python)
    script = home / "autograder/run_autograder"
    is_shell = not re.match(r"#!(?!.*sh\b)", text_of(script))
    variables = {HOME_VARIABLE: str(home), "TMPDIR": f"{home}/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"PYTEST_PLUGINS": "gradepack_watcher", "PYTEST_ADDOPTS": "--tb=short"}
    variables |= interpreter.environment(home)
    variables["PATH"] = f"{home}/bin:{variables['PATH']}"
    with contextlib.ExitStack() as stack:
        printed = stack.enter_context(open(home / "printed", "ab"))
        lease = layers.own_uid and stack.enter_context(contextlib.closing(linux.UidLease()))
        uid = lease.number if lease else None
        for path in (home, *home.rglob("*")):
            os.chown(path, uid or -1, uid or -1)
            path.chmod(0o700)  # Confined, a script's own chmod does nothing.
            os.utime(path, (LONG_AGO, LONG_AGO))

        def confine() -> None:
            linux.limit_resources(_MAX_BYTES, _MAX_BYTES)
            layers.apply(str(home), uid)

        process = subprocess.Popen(
            ["bash", "-c", _TRACED if is_shell else '"$0"', script],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            cwd=script.parent,
            env=variables,
            start_new_session=True,  # Confined, nothing can leave its process group.
            preexec_fn=confine,
        )
        try:
            process.wait(SECONDS)
        except subprocess.TimeoutExpired:
            raise UserError(f"its own runner takes over {SECONDS} s with the solution") from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _add_programs(home: Path, site: Path, python: Path) -> None:
    """Under any of its names, Python is the environment's, with the watcher. pip does nothing."""
    start = f"import gradepack_watcher\ngradepack_watcher.start({str(home)!r})\n".encode()
    files = {"site/sitecustomize.py": (site / "sitecustomize.py").read_bytes() + start, "log": b""}
    files["site/gradepack_watcher.py"] = Path(watcher.__file__).read_bytes()
    path, program = shlex.quote(f"{home}/site:{site}"), shlex.quote(str(python))
    commands = dict.fromkeys(_PYTHONS, f"PYTHONPATH={path}${{PYTHONPATH:+:$PYTHONPATH}} {program}")
    commands |= {"pytest": "python -m pytest", "pip": "true", "pip3": "true"}
    commands |= dict.fromkeys(("poetry", "uv", "pipenv", "pdm"), _PROJECT_TOOL)
    files |= {
        f"bin/{name}": f'#!/bin/sh\n{line} "$@"\n'.encode() for name, line in commands.items()
    }
    write(home, files)
    for folder in ("tmp", "autograder/results", "autograder/submission"):
        (home / folder).mkdir(exist_ok=True)
    (home / _LINK).symlink_to("autograder")


def _read_log(home: Path) -> StockRun:
    def inside(path: str) -> str:
        return posixpath.normpath(path).removeprefix(f"{home}/").partition("/")[2]

    run, script, command = StockRun(), "", ""
    running: list[StockTest] = []  # A test may run others, such as the student's own.
    for event in map(ast.literal_eval, text_of(home / "log").splitlines()):
        match event:
            case ("process", arguments) if not running:
                run.steps.append(command := _as_on_gradescope(f"python3 {arguments}", home))
            case ("began", path, folder, folders, more):
                test = StockTest(
                    inside(path), inside(folder), [*map(inside, folders)], script, **more
                )
                run.tests += [] if running else [test]
                run.steps = [step for step in run.steps if step != command]
                running.append(test)
            case ("setting", name, value) if not running:
                if name in _SETTINGS_NOT_KEPT:
                    run.steps.append(f"pytest's setting {name}")
                elif not _ROUTINE_SETTING.fullmatch(name):
                    run.settings[name] = value
            case ("ended",):
                del running[-1:]
            case ("loaded", path, assembles) if not running:
                run.loaded[inside(path)] = assembles
            case ("skipped", *_) if len(running) == 1:
                running[0].is_skipped = True
            case ("failed", name, text) if len(running) < 2 and not run.problem:
                run.problem = _as_on_gradescope(_FAILS.format(name, text), home)
                run.steps = [step for step in run.steps if step != command]
            case ("ran", path, module):
                run.modules.setdefault(inside(path), str(module))
                script = inside(path) if module == "__main__" and not running else script
            case ("used", path, how, is_import, *stack):
                own = {inside(file) for file in stack if file.startswith(str(home))}
                is_by_name = path.startswith(f"{home}/{_LINK}") and not is_import
                # pytest's settings may have it load every module, before a test file imports one.
                is_loaded = not TEST_FILE.fullmatch(path) and any(_LOADER in f for f in stack)
                is_loaded |= is_import and any("/_pytest/" in file for file in stack)
                by_pytest = is_loaded and how == "read"
                flags = bool(running or by_pytest), is_by_name
                run.uses.append(Use(inside(path), how, next(iter(running), None), own, *flags))
    return run


def _origins(top: Path, files: Files) -> dict[str, Origin]:
    """Which of the original files each one is, wherever the run has copied or moved it."""
    first = {p: Origin(p.startswith("submission/"), p.partition("/")[2]) for p in files}
    origins = dict(first)
    submitted = [each for each in first.values() if each.is_submitted]
    scripts = [each for each in submitted if each.name.endswith(".py")]
    notebooks = [each for each in submitted if each.name.endswith(".ipynb")]
    for file in files_in(top):
        path = file.relative_to(top).as_posix()
        if path not in first or file.stat().st_mtime != LONG_AGO:
            data = file.read_bytes()
            same = [origin for each, origin in first.items() if files[each] == data]
            named = [origin for origin in same if posixpath.basename(origin.name) == file.name]
            # An empty file could be a copy of any other. A step may also have edited a script.
            edited = [o for o in scripts if posixpath.basename(o.name) == file.name and not same]
            best = [o for o in named or edited if path.endswith(o.name)]
            if found := best or named or (data and same) or edited:
                origins[path] = found[0]
            elif file.suffix == ".py" and (made_of := _made_of(file.stem, data, notebooks)):
                origins[path] = made_of
    return origins


def _made_of(module: str, script: bytes, notebooks: list[Origin]) -> Origin | None:
    """A notebook's script has its name, or else the marks that nbconvert leaves between cells."""
    if len(notebooks) == 1 and b"# In[" in script:
        return notebooks[0]
    return next((each for each in notebooks if Path(each.name).stem == module), None)


def _read_results(run: StockRun, top: Path) -> None:
    """Give each test its row: by its title, else by its function's name, else by its turn."""
    for path in (*top.rglob("results.json"), top / "results/results.json"):
        with contextlib.suppress(OSError, ValueError):
            text = path.read_text(errors="replace")  # What the solution printed may come first.
            run.results = json.JSONDecoder().raw_decode(text, f"\n{text}".rindex("\n{"))[0]
    rows, left = run.results.get("tests") or [], [t for t in run.tests if not t.is_skipped]
    if rows:
        run.results.setdefault("score", total(row.get("score") or 0 for row in rows))
    for row in rows:
        name = str(row.get("name"))
        words = re.findall(r"\w+(?:\[.*\])?", name)
        found = [test for test in left if name in test.labels]
        found = found or [test for test in left if test.name.rpartition("::")[2] in words]
        if found := found or (left if len(rows) == len(run.tests) else []):
            found[0].row |= {key: value for key, value in row.items() if value is not None}
            left = [test for test in left if test is not found[0]]
        else:
            run.other_rows.append(f"{name!r} ({row.get('max_score', 0)} points)")
