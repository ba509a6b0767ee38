"""Choosing the modules that are imported once, before the workers or the runners are forked."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from pathlib import Path

from autograder.builder import modules, remote
from autograder.model.errors import UserError
from autograder.sandbox import preload

# Other libraries may start threads or open devices on import, which a fork would not survive.
_SAFE_TO_FORK = (
    *("numpy", "scipy", "pandas", "matplotlib", "seaborn"),
    *("sklearn", "statsmodels", "sympy", "networkx", "torch"),
    *("imblearn", "lightgbm", "xgboost", "skimage", "cv2"),
)
# Only the top module of these is loaded ahead, so a missing import of a submodule still shows.
_SAFE_AT_THE_TOP = (
    *("altair", "bs4", "cvxpy", "flask", "gymnasium", "joblib", "mpmath", "openpyxl", "patsy"),
    *("requests", "shapely", "sqlalchemy", "yaml"),
    *("click", "fastapi", "httpx", "jinja2", "pint", "pydantic", "simpy", "tqdm", "xarray"),
    *("argparse", "asyncio", "calendar", "csv", "decimal", "doctest", "fractions", "json"),
    *("logging", "pickle", "statistics", "string", "tempfile", "unittest", "zipfile"),
)
# Nearly all of the time for importing one of these goes on its subpackages.
_IN_PARTS = ("scipy", "sklearn", "statsmodels", "skimage")
LOAD_PYPLOT = {"matplotlib", "mpl_toolkits", "pylab", "seaborn"}
_LOAD_NUMPY = {*_SAFE_TO_FORK, *LOAD_PYPLOT} - {"sympy", "networkx"}
_KNOWN = {*_SAFE_TO_FORK, *_SAFE_AT_THE_TOP, *LOAD_PYPLOT, "PIL", "IPython", "google", "pytest"}


def for_workers(imported: set[str], may_plot: bool) -> list[str]:
    """`imported` has dotted names. `may_plot` says that a plotting library is installed."""
    tops = set(map(top, imported))
    names = _fork_safe(imported)
    names |= {"numpy"} if tops & _LOAD_NUMPY else set()
    # Libraries such as pandas import matplotlib only once they plot, which is too late for
    # recording figures.
    plots = tops & LOAD_PYPLOT or (may_plot and tops - sys.stdlib_module_names - {"numpy"})
    names |= {preload.PYPLOT} if plots else set()
    names |= {name for name in imported if top(name) == "seaborn"}
    ordered = [*_in_order(names), *(name for name in _SAFE_AT_THE_TOP if name in tops)]
    return [*ordered, preload.IMAGES] if preload.IMAGES in imported else ordered


def for_runners(imported: set[str], of_solution: set[str]) -> list[str]:
    # An array or a table that student code returns needs its library here too.
    tops = set(map(top, imported | of_solution))
    names = _fork_safe(imported) | ({"numpy.random"} if tops & _LOAD_NUMPY else set())
    return _in_order(names | (tops & {"pandas"}))


def brought_in_by(python: Path, imported: Iterable[str]) -> set[str]:
    """The safe modules that the other libraries among these import as they load.

    Those libraries are imported again in each worker, but most of their time goes on such modules.
    """
    others = tuple(sorted(name for name in imported if top(name) not in _KNOWN))
    return set(filter(_is_worth_loading, _loaded_by(python, others))) if others else set()


@functools.cache
def _loaded_by(python: Path, names: tuple[str, ...]) -> list[str]:
    try:
        return remote.call(python, modules.loaded_by, names)
    except UserError:  # The import crashed or hung. Grading the solution will explain that.
        return []


def _is_worth_loading(name: str) -> bool:
    package, _, part = name.partition(".")
    if not part:
        return package in (*_SAFE_TO_FORK, *_SAFE_AT_THE_TOP) and package != "matplotlib"
    is_public_part = package in _IN_PARTS and part.isidentifier() and not part.startswith("_")
    return is_public_part or name == preload.PYPLOT


def _fork_safe(imported: set[str]) -> set[str]:
    return {name for name in imported if top(name) in set(_SAFE_TO_FORK) - LOAD_PYPLOT}


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_SAFE_TO_FORK.index(top(name)), name))


def top(module: str) -> str:
    return module.partition(".")[0]
