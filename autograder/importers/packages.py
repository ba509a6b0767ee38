"""The packages that a suite needs, from its requirements files, its setup.sh and its imports."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement

from autograder.builder.libraries import PACKAGE_OF
from autograder.builder.resolver import name_of
from autograder.importers.folders import Folder, module_names

_PIP = re.compile(r"\bpip[\d.]*\s+install\s+(.*)")
_APT = re.compile(r"\bapt(?:-get)?\s+(?:-\S+\s+)*install\s+(.*)")
_OPTIONS_WITH_VALUE = {
    *("-r", "-c", "-e", "-f", "-i", "-t", "-o", "--requirement", "--constraint", "--editable"),
    *("--find-links", "--index-url", "--extra-index-url", "--target", "--trusted-host"),
}
# gradepack chooses the versions of these packages, so a suite's requests for them are dropped.
_PROVIDED = {"gradescope-utils", "pytest", "pip", "wheel"}
_FOR_PYTHON = re.compile(r"(lib)?python|pip|software-properties")
# An import alone installs a package only if it is known to be that module's. Any other name could
# be a file that the suite lacks, and a stranger's package of that name must not be run.
_NAMED_AS_IMPORTED = (
    "numpy scipy pandas matplotlib seaborn statsmodels sympy networkx torch torchvision nltk "
    "requests flask django hypothesis mock parameterized timeout_decorator func_timeout tabulate "
    "tqdm toolz more_itertools sortedcontainers freezegun pexpect pycodestyle pylint flake8 lxml "
    "openpyxl polars pyarrow pydantic pytz regex six sqlalchemy jinja2 joblib psutil plotly "
    "xgboost numba shapely colorama termcolor click rich mypy typing_extensions "
    "datascience ipywidgets altair bokeh folium geopandas xarray h5py astropy pint graphviz "
    "pydot patsy lightgbm gensim spacy cvxpy tensorflow keras duckdb xlrd imageio nbformat "
    "mpmath gymnasium fastapi httpx simpy"
)
_KNOWN = PACKAGE_OF | {name: name.replace("_", "-") for name in _NAMED_AS_IMPORTED.split()}
_KNOWN |= {"PIL": "pillow", "dateutil": "python-dateutil"}
_KNOWN |= {"nose": "pynose"}  # nose itself cannot be imported on Python 3.12 or later.


def declared(suite: Folder) -> list[str]:
    """What the suite installs. A later line about one package replaces an earlier one."""
    lines = installed_by(suite.text("setup.sh"))
    for name in suite.files:
        if PurePosixPath(name).match("*requirements*.txt") and name.count("/") < 2:
            lines += suite.text(name).splitlines()
    return from_lines(lines)


def installed_by(script: str) -> list[str]:
    """What a script's `pip install` commands name."""
    return [word for command in _commands(script, _PIP) for word in command]


def from_lines(lines: Iterable[str]) -> list[str]:
    """The requirements among the lines of a requirements file, with one for each package."""
    bare = [line.partition("#")[0].strip(" \\") for line in lines]
    found = {name_of(text): text for text in map(_requirement, bare) if text}
    return [text for name, text in found.items() if name not in _PROVIDED]


def imported(code: list[Folder], already: list[str]) -> list[str]:
    """The packages behind the imports of some code, other than those `already` listed."""
    files = [file for folder in code for file in folder.files]
    outlines = [outline for folder in code for outline in folder.outlines.values()]
    own = {module.partition(".")[0] for file in files for module in module_names(file)}
    required = {module.partition(".")[0] for each in outlines for module in each["required"]}
    return behind(required - own, already)


def behind(modules: set[str], already: list[str]) -> list[str]:
    """The packages that are known to provide some modules, other than those `already` listed."""
    at_hand = metadata.packages_distributions() if modules - _KNOWN.keys() else {}
    known = {module: names[0] for module, names in at_hand.items()} | _KNOWN
    listed = {name_of(each).removesuffix("-headless") for each in already}
    listed |= {*_PROVIDED, "gradepack"}
    packages = [known[module] for module in sorted(modules) if module in known]
    # One module can come from several packages, as cv2 from opencv-python and its headless build.
    return [name for name in packages if name_of(name).removesuffix("-headless") not in listed]


def is_known(package: str) -> bool:
    return name_of(package) in map(name_of, _KNOWN.values())


def of_the_system(suite: Folder) -> list[str]:
    """What setup.sh installs with apt, apart from Python, which gradepack brings."""
    names = [word for command in _commands(suite.text("setup.sh"), _APT) for word in command]
    plain = [name for name in names if re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name)]
    return [name for name in dict.fromkeys(plain) if not _FOR_PYTHON.match(name)]


def without_versions(requirements: list[str]) -> list[str]:
    return [re.split(r"[<>=!~;]", text)[0] for text in requirements]


def _commands(script: str, command: re.Pattern[str]) -> Iterator[list[str]]:
    """The operands of each such command in a shell script."""
    script = re.sub(r"\\\r?\n", " ", script)
    for line in re.split(r"[\n;&|]", re.sub(r"(^|\s)#.*", r"\1", script)):
        if match := command.search(line):
            words = _words(match[1])
            pairs = zip(["", *words], words, strict=False)
            yield [w for before, w in pairs if w[:1] != "-" and before not in _OPTIONS_WITH_VALUE]


def _words(text: str) -> list[str]:
    text = re.split(r"\s\d?>", text)[0]  # This drops any redirection of the command's output.
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _requirement(line: str) -> str:
    """A line in its standard spelling, or nothing if it is an option, a path or an address."""
    try:
        requirement = Requirement(line.partition(" --hash")[0])
    except InvalidRequirement:
        return ""
    return "" if requirement.url else str(requirement)
