"""The libraries that an assignment's code uses: which to install, to preload and to announce."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from autograder.builder import modules, preloading, remote, syntax
from autograder.builder.course import Files, Source
from autograder.builder.preloading import top
from autograder.grading.environment import HARNESS
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.text import decode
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


class Libraries:
    """What the solution, the tests and the supplied code import, as read by `python`."""

    def __init__(self, source: Source, config: Config, files: Files, python: Path) -> None:
        """`files` are named as in the zip, such as `solution/a.py`."""
        self._source, self._config = source, config
        self._declared = [_parse(text, source) for text in config.requirements]
        code = {name: cells for name, data in files.items() if (cells := _code(name, data))}
        self._usages = remote.call(python, syntax.usages, code)
        self._own = {"autograder", *_module_names(files)}
        self._own.update(*(usage["writes"] for usage in self._usages.values()))

    @property
    def declared(self) -> list[str]:
        """The `requirements` setting, each item in its standard spelling."""
        return sorted(map(str, self._declared))

    @property
    def requirements(self) -> list[str]:
        """All that the environment must have. Where versions conflict, the earlier ones win."""
        extra = self._undeclared()
        if self._config.notebooks:
            extra |= {"ipython", "pillow"}  # An answer can be a picture.
        if self._submits_pdf or any(usage["reads_pdf"] for usage in self._usages.values()):
            extra |= {"pillow", "pypdfium2"}
        return list(dict.fromkeys([*self.declared, *sorted(extra), *HARNESS]))

    @property
    def announced(self) -> list[str]:
        """The packages that students are told they can use."""
        undeclared = self._undeclared()
        common = [name for name in ("numpy", "matplotlib", "pillow") if name in undeclared]
        return list(dict.fromkeys([*common, *(each.name for each in self._declared)]))

    def check_installed(self, python: Path) -> None:
        """Refuse an import that the environment, whose interpreter this is, cannot satisfy."""
        if self._config.imported and self._config.notebooks:
            return  # Otter and nbgrader go on after such an import too, and the importer names it.
        needed: dict[str, str] = {}
        for file, usage in self._usages.items():
            for name, required in usage["imports"].items():
                # The notebook's worker stands in for Colab's own module.
                is_colab = file.endswith(".ipynb") and name.startswith("google.colab")
                if required and not is_colab and top(name) not in self._own:
                    needed.setdefault(top(name), file)
        present = remote.call(python, modules.existing, list(needed))
        problems = [
            f"{self._source.config_file}: {file.partition('/')[2]} imports {module}; "
            f"add {PACKAGE_OF.get(module, f'its package, probably {module},')} to requirements"
            for module, file in needed.items()
            if module not in present
        ]
        if problems:
            raise UserError("\n".join(problems))

    def preload(self, python: Path) -> list[str]:
        """The modules to import once for all workers, out of those that the environment has."""
        imported = self._imported(folders := ("solution/", "supplied/"))
        imported |= preloading.brought_in_by(python, imported)
        standard = {top(name) for usage in self._in(folders) for name in usage["standard"]}
        declared = {canonicalize_name(each.name) for each in self._declared}
        imported = {name for name in imported | standard if top(name) not in self._own}
        ordered = preloading.for_workers(imported, bool(declared & preloading.LOAD_PYPLOT))
        ordered += ["IPython"] if self._config.notebooks else []
        ordered += ["pypdfium2"] if self._submits_pdf else []
        return remote.call(python, modules.existing, ordered)

    def preload_for_tests(self, python: Path) -> list[str]:
        """The modules to import once for all runners, where a submission's isolated tests run."""
        imported, of_solution = self._imported(("assignment/",)), self._imported(("solution/",))
        if self._names(("assignment/",)) & {"expect", "solution"}:  # These run the solution.
            imported |= of_solution
        return remote.call(python, modules.existing, preloading.for_runners(imported, of_solution))

    @property
    def _submits_pdf(self) -> bool:
        return any(name.lower().endswith(".pdf") for name in self._config.submit)

    def _imported(self, folders: tuple[str, ...] = ("",)) -> set[str]:
        names = {name for usage in self._in(folders) for name in usage["imports"]}
        # The first optimizer imports torch's compiler, which takes as long as torch itself.
        if "torch.optim" in names or ("torch" in names and "optim" in self._names(folders)):
            names.add(preload.TORCH_COMPILER)
        return {name for name in names if top(name) not in self._own}

    def _names(self, folders: tuple[str, ...]) -> set[str]:
        return {name for usage in self._in(folders) for name in usage["names"]}

    def _in(self, folders: tuple[str, ...]) -> list[syntax.Usage]:
        return [usage for file, usage in self._usages.items() if file.startswith(folders)]

    def _undeclared(self) -> set[str]:
        """The packages that are installed without being listed in `requirements`."""
        tops = set(map(top, self._imported()))
        packages = {_NEED_NO_DECLARATION[name] for name in tops if name in _NEED_NO_DECLARATION}
        # torch does not depend on numpy, but warns on import without it.
        has_torch = any(canonicalize_name(each.name) == "torch" for each in self._declared)
        return packages | ({"numpy"} if has_torch or "matplotlib" in packages else set())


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


def _code(name: str, data: bytes) -> list[str]:
    """A script's text, or a notebook's code cells."""
    if name.endswith(".py"):
        return [decode(data)]
    try:
        cells = json.loads(data)["cells"] if name.endswith(".ipynb") else []
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError):
        return []  # The solution's notebook has been checked. Any other is only data.


def _module_names(files: Iterable[str]) -> set[str]:
    """The names under which the assignment's own files and folders could be imported."""
    paths = [Path(name) for name in files if name.endswith((".py", ".pyc", ".so"))]
    return {part.partition(".")[0] for path in paths for part in path.parts[1:]}
