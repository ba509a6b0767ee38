"""The libraries that an assignment's code uses: which to install, to preload and to announce."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from autograder.builder import parsing, remote
from autograder.builder.course import Files, Source, code_in
from autograder.builder.parsing import top
from autograder.grading.environment import HARNESS
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.sandbox import preload

# Importing one of these modules is enough to have its package installed.
_NEED_NO_DECLARATION = {
    "numpy": "numpy",
    "matplotlib": "matplotlib",
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "PIL": "pillow",
    "pypdfium2": "pypdfium2",
}
# In a notebook, each of these packages relies on another that comes with Jupyter.
_IN_JUPYTER = {"tqdm": "ipywidgets", "plotly": "nbformat"}
# Well-known packages that are imported under another name.
PACKAGE_OF = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "IPython": "ipython",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "PyMuPDF",
    "imblearn": "imbalanced-learn",
    "jwt": "PyJWT",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}
# Libraries that can be imported once, before workers are forked. Others may start threads or open
# devices on import, which a fork would not survive.
_SAFE_TO_FORK = (
    *("numpy", "scipy", "pandas", "matplotlib", "seaborn"),
    *("sklearn", "statsmodels", "sympy", "networkx", "torch"),
    *("imblearn", "lightgbm", "xgboost", "skimage", "cv2"),
)
# Only the top module of these is loaded ahead, so a missing import of a submodule still shows.
_SAFE_AT_THE_TOP = (
    *("altair", "bs4", "cvxpy", "flask", "gymnasium", "joblib", "mpmath", "openpyxl", "patsy"),
    *("pytest", "requests", "shapely", "sqlalchemy", "yaml"),
    *("click", "fastapi", "httpx", "jinja2", "pint", "pydantic", "simpy", "tqdm", "xarray"),
)
# Nearly all of the time for importing one of these goes on its subpackages.
_IN_PARTS = ("scipy", "sklearn", "statsmodels", "skimage")
_LOAD_PYPLOT = {"matplotlib", "mpl_toolkits", "pylab", "seaborn"}
_LOAD_NUMPY = {*_SAFE_TO_FORK, *_LOAD_PYPLOT} - {"sympy", "networkx"}
_KNOWN = {*_SAFE_TO_FORK, *_SAFE_AT_THE_TOP, *_LOAD_PYPLOT, "PIL", "IPython", "google"}


class Libraries:
    """What the solution, the tests and the supplied code import, as read by `python`."""

    def __init__(self, source: Source, config: Config, files: Files, python: Path) -> None:
        """`files` are named as in the zip, such as `solution/a.py`."""
        self._source, self._config = source, config
        self._declared = [_parse(text, source) for text in config.requirements]
        for_tests = [_parse(text, source) for text in config.test_requirements]
        self.declared = sorted(map(str, self._declared + for_tests))  # In their standard spelling.
        self.only_for_tests = {name_of(str(each)) for each in for_tests}
        self._packages = {name_of(str(each)) for each in self._declared}
        self._submits_pdf = any(name.lower().endswith(".pdf") for name in config.submit)
        code = {name: cells for name, data in files.items() if (cells := code_in(name, data))}
        self._usages = remote.call(python, parsing.usages, code)
        # The names under which the assignment's own files and folders could be imported.
        paths = [Path(name) for name in files if name.endswith((".py", ".pyc", ".so"))]
        self._own = {"autograder", *(top(part) for path in paths for part in path.parts[1:])}
        self._own.update(*(usage["writes"] for usage in self._usages.values()))

    @property
    def requirements(self) -> list[str]:
        """All that the environment must have. Where versions conflict, the earlier ones win."""
        extra = self._undeclared()
        if self._config.notebooks:
            extra |= {"ipython", "pillow"}  # An answer can be a picture.
            extra |= {other for name, other in _IN_JUPYTER.items() if name in self._packages}
        if self._submits_pdf or any(usage["reads_pdf"] for usage in self._usages.values()):
            extra |= {"pillow", "pypdfium2"}
        return list(dict.fromkeys([*self.declared, *sorted(extra), *HARNESS]))

    @property
    def announced(self) -> list[str]:
        """The packages that students are told they can use."""
        undeclared = self._undeclared()
        common = [name for name in ("numpy", "matplotlib", "pillow") if name in undeclared]
        return list(dict.fromkeys([*common, *(each.name for each in self._declared)]))

    def preloads(self, python: Path, in_worker: list[str]) -> dict[str, list[str]]:
        """The manifest's lists of modules. Refuses an import that `python` cannot satisfy."""
        needed = self._needed()
        wanted = {"preload": self._for_workers(python), "preload_for_tests": self._for_runners()}
        present = remote.call(python, parsing.existing, [*needed, *chain(*wanted.values())])
        problems = [
            f"{self._source.config_file}: {file.partition('/')[2]} imports {module}; "
            f"add {PACKAGE_OF.get(module, f'its package, probably {module},')} to requirements"
            for module, file in needed.items()
            if module not in present
        ]
        if problems:
            raise UserError("\n".join(problems))
        lists = {key: [name for name in wanted[key] if name in present] for key in wanted}
        lists["preload"] += [preload.IN_WORKER] if in_worker else []
        return lists | {"preload_for_tests": []} if "*" in in_worker else lists

    def _needed(self) -> dict[str, str]:
        """Each library that the code cannot do without, and the first file to import it."""
        if self._config.imported:
            return {}  # Its own tool ran without it, and the importer names what is absent.
        needed: dict[str, str] = {}
        for file, usage in self._usages.items():
            for name, required in usage["imports"].items():
                # The notebook's worker stands in for Colab's own module.
                is_colab = file.endswith(".ipynb") and name.startswith("google.colab")
                if required and not is_colab and top(name) not in self._own:
                    needed.setdefault(top(name), file)
        return needed

    def _for_workers(self, python: Path) -> list[str]:
        """The modules to import once for all workers."""
        imported = self._imported(("solution/", "supplied/"))
        if self._found("names", "assignment/") & {"check_tests_pass", "check_tests_catch"}:
            imported |= {"pytest"}  # Importing it is most of the time for a run of their tests.
        # Each worker imports any other library again, but most of its time goes on the safe ones.
        if others := tuple(sorted(name for name in imported if top(name) not in _KNOWN)):
            imported |= set(filter(_is_worth_loading, _loaded_by(python, others)))
        imported = {name for name in imported if top(name) not in self._own}
        tops, names = set(map(top, imported)), _fork_safe(imported)
        names |= {"numpy"} if tops & _LOAD_NUMPY else set()
        # Libraries such as pandas import matplotlib only once they plot, which is too late for
        # recording figures.
        plots = tops & _LOAD_PYPLOT or (self._packages & _LOAD_PYPLOT and tops - {"numpy"})
        names |= {preload.PYPLOT} if plots else set()
        names |= {name for name in imported if top(name) == "seaborn"}
        ordered = [*_in_order(names), *(name for name in _SAFE_AT_THE_TOP if name in tops)]
        ordered += ["IPython"] if self._config.notebooks else []
        return [*ordered, "pypdfium2"] if self._submits_pdf else ordered

    def _for_runners(self) -> list[str]:
        """The modules to import once for all runners, where a submission's isolated tests run."""
        imported, of_solution = self._imported("assignment/"), self._imported("solution/")
        if self._found("names", "assignment/") & {"expect", "solution"}:  # Both run the solution.
            imported |= of_solution
        # An array or a table that student code returns needs its library here too.
        tops = set(map(top, imported | of_solution))
        names = _fork_safe(imported) | (tops & {"pandas"})
        names |= {"numpy.random"} if tops & _LOAD_NUMPY else set()
        return _in_order(names)

    def _imported(self, folders: str | tuple[str, ...] = "") -> set[str]:
        names = self._found("imports", folders)
        # The first optimizer imports torch's compiler, which takes as long as torch itself.
        if "torch.optim" in names or (
            "torch" in names and "optim" in self._found("names", folders)
        ):
            names.add(preload.TORCH_COMPILER)
        return {name for name in names if top(name) not in self._own}

    def _found(self, kind: Literal["imports", "names"], folders: str | tuple[str, ...]) -> set[str]:
        usages = [usage for file, usage in self._usages.items() if file.startswith(folders)]
        return {name for usage in usages for name in usage[kind]}

    def _undeclared(self) -> set[str]:
        """The packages that are installed without being listed in `requirements`."""
        tops = set(map(top, self._imported()))
        packages = {_NEED_NO_DECLARATION[name] for name in tops if name in _NEED_NO_DECLARATION}
        packages -= self.only_for_tests
        # torch does not depend on numpy, but warns on import without it.
        needs_numpy = "torch" in self._packages or "matplotlib" in packages
        return packages | ({"numpy"} if needs_numpy else set())


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _parse(text: str, source: Source) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise UserError(
            f"{source.config_file}: {text!r} is not a requirement, such as scipy>=1.11"
        ) from None
    if requirement.url:
        raise UserError(
            f"{source.config_file}: the requirement {requirement.name} names an address, but a "
            "zip records only versions. Name a release, or put the code under `supplied`"
        )
    return requirement


# Preloading


@functools.cache
def _loaded_by(python: Path, names: tuple[str, ...]) -> list[str]:
    try:
        return remote.call(python, parsing.loaded_by, names)
    except UserError:  # The import crashed or hung. Grading the solution will explain that.
        return []


def _is_worth_loading(name: str) -> bool:
    package, _, part = name.partition(".")
    if not part:
        return package in (*_SAFE_TO_FORK, *_SAFE_AT_THE_TOP) and package != "matplotlib"
    is_public_part = package in _IN_PARTS and part.isidentifier() and not part.startswith("_")
    return is_public_part or name == preload.PYPLOT


def _fork_safe(imported: set[str]) -> set[str]:
    return {name for name in imported if top(name) in set(_SAFE_TO_FORK) - _LOAD_PYPLOT}


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_SAFE_TO_FORK.index(top(name)), name))
