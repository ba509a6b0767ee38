"""The packages that a suite or a master needs, from what it declares, installs and imports."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import tomli
from packaging.requirements import InvalidRequirement, Requirement

from autograder.builder import parsing, remote
from autograder.builder.course import Files, code_in
from autograder.builder.locks import have_wheels, name_of
from autograder.builder.locks.libraries import PACKAGE_OF
from autograder.grading import pythons
from autograder.grading.pythons import Python
from autograder.importers import originals
from autograder.importers.master_cells import ForeignMaster, MasterCell
from autograder.model.errors import UserError
from autograder.model.text import Say, decode, text_of
from autograder.model.versions import DEFAULT, Wanted

_Path = TypeVar("_Path", Path, PurePosixPath)
_MOST_INCLUDES = 5  # Two files could include each other.
_PIP = re.compile(r"\bpip[\d.]*\s+install\s+(.*)")
_APT = re.compile(r"\bapt(?:-get)?\s+(?:-\S+\s+)*install\s+(.*)")
_PROGRAM = re.compile(r"""(?:\([\s\[]*["']|-m["', ]+)([\w-]+)""")  # As in run(["pylint"]).
_WORD = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_OPTIONS_WITH_VALUE = {
    *("-r", "-c", "-e", "-f", "-i", "-t", "-o", "--requirement", "--constraint", "--editable"),
    *("--find-links", "--index-url", "--extra-index-url", "--target", "--trusted-host"),
}
# gradepack chooses the versions of these packages, so a suite's requests for them are dropped.
_PROVIDED = {"python", "pip", "wheel", "gradepack", "gradescope-utils"}
_PROVIDED |= {"pytest", "iniconfig", "pluggy"}
_PROVIDED |= {"py", "pytest-pythonpath", "pytest-subtests"}  # These are now part of pytest.
_WITH_PYTEST = re.compile(r"pytest-.*|packaging|pygments")
_FOR_PYTHON = re.compile(r"(lib)?python|pip|software-properties")
# An import alone installs a package only if it is known to be that module's. Any other name could
# be a file that the suite lacks, and a stranger's package of that name must not be run.
_LISTED = Path(__file__).with_name("packages.txt").read_text().splitlines()
_KNOWN = PACKAGE_OF | {n.split()[0]: n.split()[-1] for n in _LISTED if not n.startswith("#")}
# A master's own tool and its editor. With otter installed, a submission would run its checks.
_OLD_TOOL = re.compile(
    r"(otter[-_]grader|nbgrader|jupyter([-_]?(lab|hub)[\w-]*|[-_](server|book|contrib)[\w-]*)?"
    r"|notebook|python|nose)(?![\w.-])",
    re.IGNORECASE,
)
_CONDA_ITEM = re.compile(r"(?:[\w-]+::)?([\w.-]+) *(?:=(\d[\w.]*?)[.*]*(?:=\S+)?|([<>=!~].*))?")
# Code like this makes IPython, pandas or pytest import a library that the code never names.
_IMPLIED = {
    "matplotlib": r"(?m)^\s*%(matplotlib|pylab)\b|\.(plot|hist|boxplot)[.(]|\bscatter_matrix\(",
    "scipy": r"""\.(kde|density)\(|(kind|method) *= *["'](kde|density|spearman|kendall)["']""",
    "openpyxl": r"\b(read_excel|to_excel|ExcelFile|ExcelWriter)\(",
    "pyarrow": r"\b(read|to)_(parquet|feather)\(",
    "lxml": r"\bread_(html|xml)\(",
    "jinja2": r"\.style\.(?!use|context|available)|\.to_latex\(",
    "tabulate": r"\.to_markdown\(",
    "pytest_mock": r"\bmocker\.",
    "pytest_asyncio": r"\bmark\.asyncio\b|\basyncio_mode\b",
    "nbconvert": r"\bjupyter.nbconvert\b",
}
# Each library's limit for early 2024 and for 2022. The first comes before NumPy 2 and pandas 3,
# and the second still has np.float and DataFrame.append.
_BELOW = {
    "numpy": ("2", "1.24"),
    "pandas": ("2.3", "2"),
    "scipy": ("1.13", "1.10"),
    "matplotlib": ("3.9", "3.7"),
    "seaborn": ("0.14", "0.13"),
    "scikit-learn": ("1.5", "1.2"),
    "statsmodels": ("0.15", "0.14"),
    "plotly": ("6", "6"),
    "networkx": ("3.3", "3"),
}
OLDER_PYTHON = "3.11"  # No later one has wheels of all those versions.


class Needs:
    """The packages that some code asks for or imports."""

    def __init__(self, code: list[str], files: Iterable[str], say: Say) -> None:
        """`code` has scripts and cells, and `files` names the modules that need no package."""
        python = pythons.choose(Wanted.parse(DEFAULT), say)[0].path
        usage = remote.call(python, parsing.usages, {"": code})[""]
        own = {part.removesuffix(".py") for file in files for part in file.split("/")}
        # A notebook always has IPython, and a substitute for Colab.
        own |= {*usage["writes"], "IPython", "google", "otter", "pip", "gradescope_utils", "pytest"}
        self._imported = set(map(parsing.top, usage["imports"])) - own
        implied = [module for module, use in _IMPLIED.items() if re.search(use, "\n".join(code))]
        at_hand = metadata.packages_distributions() if self._imported - _KNOWN.keys() else {}
        known = {module: names[0] for module, names in at_hand.items()} | _KNOWN
        self._known = [known[each] for each in sorted({*self._imported, *implied} & known.keys())]
        self._unknown = set(map(name_of, self._imported - known.keys()))
        self._programs = set(_PROGRAM.findall("\n".join(code)))
        self.requirements: list[str] = []
        self.left_out: list[str] = []

    def declare(self, lines: Sequence[str], course_wide: Iterable[str] = ()) -> Needs:
        """A later line about one package replaces an earlier one."""
        found: dict[str, str] = {}
        for line in filter(str.strip, (*dict.fromkeys(course_wide), *lines)):
            text = _requirement(line)
            if text and (line in lines or self.is_used(text) or name_of(text) in _PROVIDED):
                found[name_of(text)] = text
            elif not line.strip().startswith(("#", "--hash")):
                self.left_out.append(f"{line} (nothing imports it)" if text else line)
        for package in self._known:
            # One module can come from several packages, as cv2 from opencv-python and another.
            if name_of(package).removesuffix("-headless") not in found:
                found.setdefault(name_of(package), package)
        self.requirements = [text for name, text in found.items() if name not in _PROVIDED]
        return self

    def is_used(self, requirement: str) -> bool:
        """A package whose module is not known could be the one behind any other import."""
        name, known = name_of(requirement), set(map(name_of, self._known))
        could_be = bool(self._unknown) and name not in map(name_of, _KNOWN.values())
        is_named = bool({name, f"{name}-headless"} & known) or name in self._programs
        return could_be or is_named or name.startswith("pytest-")

    def absent_from(self, python: Path) -> list[str]:
        return sorted(self._imported - {*remote.call(python, parsing.existing, [*self._imported])})


def of_suite(suite: Files, given: Files, tests: list[str], more: Sequence[str], say: Say) -> Needs:
    """What the suite installs, and the known packages behind the imports that its tests reach."""
    lines = _operands(decode(suite.get("setup.sh", b"") + b"\n" + suite["run_autograder"]), _PIP)
    for name in suite:
        if PurePosixPath(name).match("*requirements*.txt") and name.count("/") < 2:
            lines += _lines_of(PurePosixPath(name), lambda path: decode(suite.get(str(path), b"")))
    loaded = [name for name in suite if PurePosixPath(name).name == "conftest.py"]
    scripts = [decode(suite[name]) for name in (*tests, *loaded)]
    # Tests may import an answer from any folder, or by a name that they put together.
    scripts += [decode(given[n]) for n in given if n.endswith(".py") and given[n] != suite.get(n)]
    named = originals.named(suite | given, [*scripts, decode(suite["run_autograder"])])
    scripts += [decode(data) for name, data in named.items() if name.endswith(".py")]
    notebooks = [name for name in given if name.endswith(".ipynb")]
    scripts += [cell for name in notebooks for cell in code_in(name, given[name])]
    settings = [name for name in suite if name.endswith(("run_autograder", ".ini", ".toml"))]
    needs = Needs([*scripts, *(decode(suite[name]) for name in settings)], [*suite, *given], say)
    return needs.declare([*lines, *more], _in_project(given | suite))


def _in_project(files: Files) -> Iterator[str]:
    """What a repository lists for its tests and its tools alike."""
    for name, data in sorted(files.items()):
        if name.startswith(originals.GITHUB) and name.endswith((".yml", ".yaml", ".json")):
            yield from _operands(re.sub(r'(?m)",?\s*$', "", decode(data)), _PIP)
        elif name in ("environment.yml", "environment.yaml"):
            yield from _for_conda(decode(data), name)
        elif name in ("pyproject.toml", "Pipfile"):
            try:
                yield from _in_tables(tomli.loads(decode(data)))
            except tomli.TOMLDecodeError as error:
                yield f"all of {name}, which is not valid TOML: {error}"


def _in_tables(table: dict[str, Any], is_of_groups: bool = False) -> Iterator[str]:
    """The standard's, Poetry's, PDM's, uv's and Pipenv's lists, with those of every group."""
    for key, value in table.items():
        if key in ("optional-dependencies", "dependency-groups"):
            yield from _in_tables(value, is_of_groups=True)
        elif is_of_groups or key in ("dependencies", "dev-dependencies", "dev-packages"):
            yield from (each for each in value if isinstance(each, str))
        elif isinstance(value, dict):
            yield from value if key == "packages" else _in_tables(value)


def of_master(master: ForeignMaster, more: Sequence[str], say: Say) -> Needs:
    """What the master declares or installs, and the known packages behind its imports."""
    parts = [part for notebook in master.notebooks.values() for part in notebook]
    code = [part.text for part in parts if isinstance(part, MasterCell) and part.kind == "code"]
    code += [case["graded"] for test in master.tests for case in test.cases]
    code += [decode(data) for name, data in master.files.items() if name.endswith(".py")]
    installs = _operands("\n".join(re.findall(r"(?m)^\s*[%!].*", "\n".join(code))), _PIP)
    own, shared = (
        [line for line in lines if not _OLD_TOOL.match(line.strip())]
        for lines in (installs + master.requirements, master.course_requirements)
    )
    return Needs(code, master.files, say).declare([*own, *more], shared)


def _lines_of(path: _Path, read: Callable[[_Path], str], depth: int = 0) -> list[str]:
    """The lines of a requirements file, with those of any other that it includes."""
    lines = []
    for line in read(path).splitlines():
        other = depth < _MOST_INCLUDES and re.match(r"\s*(?:-r|--requirement)[ =]*(\S+)", line)
        lines += (other and _lines_of(path.parent / other[1], read, depth + 1)) or [line]
    return lines


def declared_in(folder: Path) -> list[str]:
    paths = [folder / name for name in ("environment.yml", "requirements.txt")]
    return [line for path in paths if path.is_file() for line in in_file(path)]


def in_file(path: Path) -> list[str]:
    """The lines of a requirements file, or such lines for a conda environment's packages."""
    if path.suffix not in (".yml", ".yaml"):
        return _lines_of(path, lambda each: text_of(each) if each.is_file() or each == path else "")
    return _for_conda(text_of(path), path)


def _for_conda(text: str, where: object) -> list[str]:
    try:
        items = originals.mapping(text, where).get("dependencies") or []
    except UserError as error:  # Like any line that is no requirement, it is named and left out.
        return [f"all of {' '.join(str(error).split())}"]
    by_pip = [str(line) for item in items if isinstance(item, dict) for line in item.get("pip", [])]
    return [*(_for_pip(item) for item in items if isinstance(item, str)), *by_pip]


def _for_pip(item: str) -> str:
    """A name on conda's index can be another package's on pip's, so only a known one is taken."""
    found = _CONDA_ITEM.fullmatch(item)
    if not found or name_of(found[1]) not in map(name_of, _KNOWN.values()):
        return f"{item} (from conda)"
    return f"{found[1]}=={found[2]}.*" if found[2] else found[1] + (found[3] or "")


def python_setting(version: object) -> str | None:
    """The `python` setting for a master's version, if that is one that can grade."""
    text = "3.10" if version == 3.1 else str(version)  # YAML reads 3.10 as a number.
    try:
        Wanted.parse(text)
    except ValueError:
        return None
    return text


def older_versions(listed: list[str]) -> list[list[str]]:
    """The list with each period's limits on those libraries that it names without a version."""
    if _BELOW.keys().isdisjoint(listed):
        return [listed]
    # The others are compiled against NumPy, so they need one of their own time.
    listed = listed if "numpy" in map(name_of, listed) else ["numpy", *listed]
    return [
        [f"{text}<{_BELOW[text][period]}" if text in _BELOW else text for text in listed]
        for period in (0, 1)
    ]


def with_wheels(listed: list[str], python: Python) -> list[str]:
    """The list without each version that `python` would have to compile, which can take minutes."""
    pairs = list(zip(listed, without_versions(listed), strict=True))
    if have_wheels([text for text, name in pairs if text != name], python):
        return listed
    return [text if text == name or have_wheels([text], python) else name for text, name in pairs]


def of_the_system(suite: Files) -> list[str]:
    """What setup.sh installs with apt, apart from Python, which gradepack brings."""
    names = _operands(decode(suite.get("setup.sh", b"")), _APT)
    plain = [name for name in names if re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name)]
    return [name for name in dict.fromkeys(plain) if not _FOR_PYTHON.match(name)]


def without_versions(requirements: list[str]) -> list[str]:
    return [re.split(r"[<>=!~;]", text)[0] for text in requirements]


def suiting_our_pytest(requirements: list[str]) -> list[str]:
    """The list without the versions of pytest's plugins, and of the packages that pytest needs."""
    pairs = zip(requirements, without_versions(requirements), strict=True)
    return [name if _WITH_PYTEST.fullmatch(name_of(name)) else text for text, name in pairs]


def _operands(script: str, command: re.Pattern[str]) -> list[str]:
    """The operands of each such command in a shell script."""
    script, found = re.sub(r"\\\r?\n", " ", script), []
    for line in re.split(r"[\n;&|]", re.sub(r"(^|\s)#.*", r"\1", script)):
        if match := command.search(line):
            text = re.split(r"\s\d?>", match[1])[0]  # A redirection is no operand.
            words = [word.strip("\"'") for word in _WORD.findall(text)]
            pairs = zip(["", *words], words, strict=False)
            found += [w for last, w in pairs if w[:1] != "-" and last not in _OPTIONS_WITH_VALUE]
    return found


def _requirement(line: str) -> str:
    """A line in its standard spelling, or nothing if it is an option, a path or an address."""
    try:
        requirement = Requirement(re.split("#| --hash", line)[0].strip(" \\"))
    except InvalidRequirement:
        return ""
    if requirement.name == "sklearn":  # Installing it only gives an error that names this one.
        return PACKAGE_OF["sklearn"]
    return "" if requirement.url else str(requirement)
