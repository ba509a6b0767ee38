"""What becomes of each file of a suite and of its solution, given what its own run used.

No copy of the solution may reach students, so copies are told from stubs and from given code.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from pathlib import Path, PurePosixPath

from autograder.builder.course import Files, code_in
from autograder.builder.starter.completeness import linked
from autograder.grading.arranging import CODE
from autograder.importers import originals
from autograder.importers.stock_run import StockRun, StockTest, Use
from autograder.importers.usual_runs import DEFINES_TEST
from autograder.model import markers
from autograder.model.errors import UserError
from autograder.model.text import decode

# Files of these kinds can hold a solution in a form that is hard to recognise, so they are kept
# only if the tests use or name them. Any other may be data for a program that was not watched.
_KEPT_IF_USED = re.compile(
    r"(?i)\.(py.?|py\..*|ipynb|sh|zip|tar.*|tgz|md|pdf|html|tex|docx|ini|cfg|toml|patch|diff)$"
    r"|solution|readme|run_autograder|requirements|(make|docker|pip)file|^github/"
)
_PAGE_OR_PICTURE = re.compile(r"(?i)\.(md|pdf|html|png|jpe?g|gif|svg)$")
_FIRST_PAGE = re.compile(r"(?i)readme|instructions\.(md|txt)$")
_LIKE_A_KEY = re.compile(r"(?i)solution|answer|expected|rubric|\bkey")
_LOADED_BY_PYTEST = ("conftest.py", "__init__.py")
_ASSEMBLED = Path(__file__).with_name("assembled.txt")
_NOTEBOOK_SCRIPT = Path(__file__).with_name("notebook_script.txt")
_FOR_TESTING = re.compile(rb"(?m)^\s*(import|from) +\w*(pytest|unittest|gradescope)")
_TOOL = re.compile(r"/(?![^/]*test)[^/]*\.py$")
_IN_TESTS = re.compile(r"\btest(s|ing)?/")
_STUB_NAME = re.compile(r"[_-]?(template|starter|stub|skeleton)[_-]?")
_PLACEHOLDER = re.compile(
    r"""(?m)TODO|FIXME|NotImplemented|(?i:your (code|answer))|^\s*(pass|\.\.\.|return)\s*(#.*)?$"""
    r"""|(return|=) *(None|False|0|-1|_+|\.\.\.|\[\]|\{\}|""|'')\s*(#.*)?$"""
)
_DOCSTRING = re.compile(r"""(?ms)^[ \t]*("{3}|'{3}).*?\1""")
# Lines that are shorter than this, such as `else:`, are in every program.
_TELLING_LENGTH = 8
_LONG_ANSWER = 8  # An answer with this many longer lines is not given away by one.
_COPIED_SHARE = 0.6
_NOT_TELLING = ("#", "--", "//", "import", "from", "def", "class", "@", "if__name__")


class SuiteLayout:
    """One folder stands for both of Gradescope's. A file's place is its path in that folder."""

    def __init__(self, suite: Files, given: Files, run: StockRun) -> None:
        self._run = run
        self._data = {
            path: (given if o.is_submitted else suite)[o.name] for path, o in run.origins.items()
        }
        outputs = self._outputs()
        own = {self._place(f"source/{name}"): data for name, data in suite.items()}
        self._own = {name: data for name, data in own.items() if name not in outputs}
        tests = {*run.loaded, *(test.path for test in run.tests)} & run.origins.keys()
        folders = {str(folder) for path in tests for folder in PurePosixPath(path).parents}
        testing = tests | {f"{each}/{name}" for each in folders for name in _LOADED_BY_PYTEST}
        self._uses = [use for use in run.uses if use.is_for_tests or use.stack & testing]
        self._uses += self._looked_for()
        inputs = {use.path for use in self._uses if self._place(use.path) not in outputs}
        used = (testing | inputs) & run.origins.keys()
        self._find_submitted(used - testing, used & testing)
        needed = {self._place(path): self._data[path] for path in used - self._paths.keys()}
        if twice := needed.keys() & self.solution.keys() - set(map(self._place, testing)):
            raise UserError(
                f"the tests use both the submitted {min(twice)} and the suite's own, which "
                "would be one file. Give the suite's another name"
            )
        self.test_code = "\n".join(decode(needed[name]) for name in needed if name.endswith(".py"))
        self._sort(self._own | needed, needed, set(map(self._place, tests)))
        self.assignment |= self.scripts
        self.handed_out |= self.scripts.keys()
        self._name_tests(tests)
        unused = suite.keys() - {run.origins[path].name for path in used}
        self.other_tests = sorted(
            n for n in unused if n.endswith(".py") and DEFINES_TEST.search(suite[n])
        )
        kept = {*self.assignment, *self.solution, "run_autograder"}
        answers = {run.origins[path].name for path in self._paths}
        self.not_submitted = sorted(
            name
            for name in given.keys() - answers - self.handed_out
            if name.endswith(CODE) and not name.endswith(_LOADED_BY_PYTEST)
        )
        kept.update(self.not_submitted)
        self.left_out = sorted({*own, *given} - kept - {run.origins[p].name for p in used})

    def _outputs(self) -> set[str]:
        """The files that the solution writes before anything reads them, which hold answers."""
        code = {path for path, origin in self._run.origins.items() if origin.is_submitted}
        code -= {test.path for test in self._run.tests} | {*self._run.loaded}
        first: dict[str, str] = {}
        for use in self._run.uses:
            if use.how == "read" or (use.how and use.stack & code and not use.path.endswith(".py")):
                first.setdefault(self._place(use.path), use.how)
        return {place for place, how in first.items() if how == "write"}

    def _looked_for(self) -> list[Use]:
        """A test that lists a folder uses each submitted file in it that its own file names."""
        listings = {
            (use.path, use.test.path): use for use in self._uses if use.test and not use.how
        }
        return [
            use._replace(path=path)
            for path, origin in self._run.origins.items()
            for (folder, test), use in listings.items()
            if origin.is_submitted and posixpath.dirname(path) == folder
            if posixpath.basename(path).encode() in self._data.get(test, b"")
        ]

    def _place(self, path: str) -> str:
        """Grading begins at the top of the folder, so that stands for the tests' working folder."""
        tops = (self._run.folder or "source", "source", "submission")
        top = next((top for top in tops if PurePosixPath(path).is_relative_to(top)), ".")
        return PurePosixPath(path).relative_to(top).as_posix()

    def _find_submitted(self, used: set[str], testing: set[str]) -> None:
        origins, homes = self._run.origins, dict[str, str]()
        uploaded = {path for path in used if origins[path].is_submitted}
        scripts = {path for path in uploaded if path.endswith(".py")}
        self._refuse_several_names(scripts)
        given = self._given(scripts)
        self.scripts: Files = {}  # Each stands for one that the run made of a notebook.
        # A copy in source/ comes first, since the tests know the file by that name.
        for path in sorted(uploaded):
            name, place = origins[path].name, self._place(path)
            is_given = path in given
            if path in scripts and name.endswith(".ipynb"):
                notebook = PurePosixPath(name).name
                homes[name] = str(PurePosixPath(place).with_name(notebook))
                text = _NOTEBOOK_SCRIPT.read_text().replace("NOTEBOOK", notebook)
                self.scripts[place] = text.replace("QUOTED", repr(notebook)).encode()
            elif not name.endswith(".py"):
                is_given = path.startswith("source/") and self._own.get(place) == self._data[path]
                is_given |= all(use.stack & uploaded for use in self._uses if use.path == path)
            if not is_given:
                module = self._run.modules.get(path, "").replace(".", "/")
                homes.setdefault(name, name if name == f"{module}.py" else place)
        if not homes and (mixed := {origins[p].name for p in testing if origins[p].is_submitted}):
            raise UserError(f"{min(mixed)} holds both answers and tests. Move the tests to a file")
        if not homes:
            raise UserError(
                "the tests use none of the solution's files. Name those as students do. If the "
                "runner makes a script from a notebook, give that script as the solution"
            )
        self._paths = {p: homes[origins[p].name] for p in uploaded if origins[p].name in homes}
        self.solution = {
            self._paths[path]: _without_near_markers(path, self._data[path])
            for path in sorted(self._paths)
        }
        self.stubs = {n: s for n, data in self.solution.items() if (s := self._stub(n, data))}
        self.renamed = [f"{name} to {home}" for name, home in homes.items() if name != home]
        moved = [
            home[: -len(name) - 1] for name, home in homes.items() if home.endswith(f"/{name}")
        ]
        self.submitted_to = min(moved, default=".")

    def _refuse_several_names(self, scripts: set[str]) -> None:
        used_as: dict[str, str] = {}
        for path in sorted(scripts):
            name, base = self._run.origins[path].name, posixpath.basename(path)
            if used_as.setdefault(name, base) != base:
                raise UserError(
                    f"the runner copies {name} to several names, and an assignment has one for it. "
                    "In the suite, have the tests import one. importlib.reload gives a fresh copy"
                )

    def _given(self, scripts: set[str]) -> set[str]:
        """A module in both folders is taken for a copy of the solution, and so is not handed out,
        unless it belongs to the tests or the suite has a stub for another file."""
        uploaded = {name for is_submitted, name in self._run.origins.values() if is_submitted}
        if sum(name.endswith(CODE) for name in uploaded) == 1:
            return set()  # The only file of code has to be the answer.
        both = {path for path in scripts if self._own.get(self._place(path)) == self._data[path]}
        if any(self._stub(self._place(path), self._data[path]) for path in scripts):
            return both
        tools = {name for name, data in self._own.items() if _FOR_TESTING.search(data)}
        # A folder of tools belongs to the tests. A file of tests may well lie beside the answers.
        folders = {posixpath.dirname(name) for name in tools if _TOOL.search(name)}
        return {
            path
            for path, place in zip(both, map(self._place, both), strict=True)
            if place in tools or posixpath.dirname(place) in folders or _IN_TESTS.search(place)
        }

    def _stub(self, name: str, solution: bytes) -> bytes | None:
        """The suite's version of a file, if it has one that leaves work undone."""
        for each in sorted(self._own, key=len):
            if _is_version(each, name):
                data = _without_near_markers(name, self._own[each])
                if _is_stub(_code_of(name, data), _code_of(name, solution)):
                    return data
        return None

    def _sort(self, files: Files, needed: Files, tests: set[str]) -> None:
        """Decide which of the other files are kept, and which of them students get."""
        files = {name: data for name, data in files.items() if name not in self.solution}
        self.copies = {
            name for name in files.keys() - tests if self._may_be_copy(name, files[name])
        }
        plain = {name: files[name] for name in files.keys() - self.copies - tests}
        answers, stubs = (
            "\n".join(map(_code_of, each, each.values())) for each in (self.solution, self.stubs)
        )
        homes = {folder for name in self.solution for folder in PurePosixPath(name).parents}
        read = [u for u in self._uses if u.stack & {*self._paths} and self._place(u.path) in plain]
        # Any student code can read a supplied file, so a hidden test's input stays with that test.
        shown = [use for use in read if not use.test or self._run.is_visible(use.test)]
        # What the students' code names is handed out. What a test passes to it is only supplied.
        self.handed_out = self._named(plain, shown, [answers, stubs])
        spare = plain.keys() - needed.keys() | {self._place(use.path) for use in shown}
        self._add_instructions(
            files, homes, _telling(answers) - _telling(stubs), spare & plain.keys()
        )
        self.handed_out |= {self._place(use.path) for use in read if use.path in self._run.modules}
        self.handed_out |= (
            {str(home / "__init__.py") for home in homes} & needed.keys() & plain.keys()
        )
        self.supplied = sorted({self._place(use.path) for use in shown} - self.handed_out)
        kept = {*needed, *originals.named(plain, [self.test_code]), *self.handed_out}
        kept |= {name for name in plain if not _KEPT_IF_USED.search(name)}
        self.assignment = {name: data for name, data in files.items() if name in kept}
        # Tests that ran in folders of their own get those from pytest, as they did not share them.
        apart = {test.folder for test in self._run.tests} - {self._run.folder}
        folders = {self._place(f) for test in self._run.tests for f in {*test.import_path} - apart}
        code = [name for name in (*self.assignment, *self.solution) if name.endswith(".py")]
        self.import_path = sorted(f for f in folders if any(n.startswith(f"{f}/") for n in code))

    def _add_instructions(
        self, files: Files, homes: set[PurePosixPath], secrets: set[str], spare: set[str]
    ) -> None:
        """Hand out each README, and the pages and pictures that it leads to, unless one quotes the
        solution. A suite with stubs was a handout, so any `spare` file that those name goes too."""
        paths = [path for path in map(PurePosixPath, files) if path.parent in homes]
        waiting = [str(path) for path in paths if _FIRST_PAGE.match(path.name)]
        offered = {n: b"" for n in spare if self.stubs or _PAGE_OR_PICTURE.search(n)}
        offered = {n: b"" for n in offered if not (_LIKE_A_KEY.search(n) or n == "run_autograder")}
        self.telltales: list[str] = []
        for name in waiting:  # The list grows on the way.
            text = decode(files[name])
            if len(secrets & _telling(text)) > 1 or markers.seems_marked(text):
                self.telltales.append(name)
                continue
            self.handed_out.add(name)
            if name.lower().endswith(".md") or "readme" in name.lower():
                found = {*linked(name, files[name]), *originals.named(offered, [text])}
                waiting += sorted(found & offered.keys() - {*waiting})
        self.handed_out -= {*self.telltales}
        pages = {name for name in files if name.lower().endswith((".md", ".pdf", ".docx"))}
        self.other_pages = sorted(pages - self.handed_out - {*self.telltales})

    def _named(self, plain: Files, read: list[Use], code: list[str]) -> set[str]:
        """Code names a file by its path, by its name on the import path, or by its name alone if a
        library finds it, as Flask does a template."""
        places = {posixpath.basename(use.path): self._place(use.path) for use in read}
        places |= {
            f"{m.replace('.', '/')}.py": self._place(p) for p, m in self._run.modules.items()
        }
        places = {name: place for name, place in places.items() if place in plain}
        places |= {place: place for place in plain}
        found = originals.named({name: plain[place] for name, place in places.items()}, code)
        return {places[name] for name in found}

    def _name_tests(self, paths: set[str]) -> None:
        """Find the tests' ids. Those that code assembles get a file that offers them to pytest."""
        run, files = self._run, {path: self._place(path) for path in paths}
        scripts = {test.script for test in run.tests if test.is_assembled}
        makers = {test.path: test.script for test in run.tests if test.script in scripts}
        makers |= {path: path for path, has_load_tests in run.loaded.items() if has_load_tests}
        for path, maker in filter(lambda pair: pair[1] in run.origins, makers.items()):
            place = PurePosixPath(self._place(maker))
            files[path] = str(place.with_name(f"test_from_{place.name}"))
            start = f"import {place.stem}\n\n_suite = _loader.loadTestsFromModule({place.stem})"
            start = start if run.loaded.get(maker) else f"_suite = _run_by({place.name!r})"
            text = _ASSEMBLED.read_text().replace("MAKER", place.name).replace("START", start)
            self.assignment |= {files[path]: text.encode(), str(place): self._data[maker]}
        self.tests, times = sorted({*files.values()}), Counter[tuple[str, str]]()
        self.ids: dict[str, StockTest] = {}
        for test in run.tests:
            times[key := (files.get(test.path, ""), test.name)] += 1
            name = test.name.replace("::", f"{times[key]}::", 1) if times[key] > 1 else test.name
            self.ids[f"{key[0]}::{name}"] = test
        # The tests that spell out /autograder, or the files that do so outside any test.
        self.on_gradescope: list[str] = []
        for use in filter(lambda use: use.is_by_name, self._uses):
            own = [id for id, test in self.ids.items() if test is use.test]
            self.on_gradescope += own or sorted(files[p] for p in use.stack & paths) or self.tests

    def _may_be_copy(self, name: str, data: bytes) -> bool:
        """Whether a file is named as a solution is, or has most of the lines of a submitted one."""
        text = re.sub(r"""\\"|'""", '"', "".join(decode(data).split()))  # Notebooks escape quotes.
        for own, answer in self.solution.items():
            lines = _telling(_code_of(own, answer))
            is_alike = len(lines) > 1 and sum(n in text for n in lines) > _COPIED_SHARE * len(lines)
            if is_alike or _is_version(name, own) or (text and answer.split() == data.split()):
                return True
        return name.endswith(".py") and "solution" in name.lower()


def _code_of(name: str, data: bytes) -> str:
    return "\n".join(code_in(name, data)) or decode(data)


def _without_near_markers(name: str, data: bytes) -> bytes:
    """A comment such as `# ANSWER ENDS HERE` marks nothing, and a build takes it for a slip."""
    if not name.endswith(".py") or b"BEGIN SOLUTION" in data:
        return data
    comments = re.compile(rb"(?m)^[ \t]*#.*\n?")
    return comments.sub(
        lambda line: b"" if markers.seems_marked(decode(line[0])) else line[0], data
    )


def _is_version(name: str, submitted: str) -> bool:
    """Whether a file has the name of a submitted one, as a stub or another's attempt would."""
    base = _STUB_NAME.sub("", posixpath.basename(name))
    return name == submitted or base == posixpath.basename(submitted) != "__init__.py"


def _is_stub(text: str, solution: str) -> bool:
    """One that was made by turning the solution's lines into comments is of no use."""
    ours, theirs = (_telling(_DOCSTRING.sub("", each)) for each in (solution, text))
    answers = ours - theirs
    commented = _telling("\n".join(line.lstrip("#-/ \t") for line in text.splitlines()))
    commented -= _telling(text)
    has_gaps = len(_PLACEHOLDER.findall(text)) > len(_PLACEHOLDER.findall(solution))
    # Another's attempt has about as many lines of its own. A solution may keep the stub's TODOs.
    is_shorter = len(theirs - ours) * (1 if "TODO" in text else 3) < len(answers)
    is_shorter |= not ours and len(text) < len(solution)  # It has only imports, say.
    # One line of a long answer may be there by chance, as a `# print(result)` to try things with.
    is_commented = len(answers & commented) > (1 if len(answers) >= _LONG_ANSWER else 0)
    return (has_gaps or is_shorter) and not (is_commented or markers.seems_marked(text))


def _telling(text: str) -> set[str]:
    lines = {"".join(line.split()).replace("'", '"') for line in text.splitlines()}
    return {n for n in lines if len(n) >= _TELLING_LENGTH and not n.startswith(_NOT_TELLING)}
