"""The pinned packages that Gradescope installs, and those that workers load ahead of time."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import importlib_metadata as metadata  # Python 3.10's own misses many packages' modules.
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from autograder.build.course import LOCK, Source
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.text import decode

PINS = Path(__file__).with_name("pins")
_PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 36))]
_IMPORT = re.compile(r"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +(\w+))", re.MULTILINE)
# Others may start threads or open devices on import, which a fork would not survive.
_PRELOADS = {"numpy": "numpy", "matplotlib": "matplotlib.pyplot", "pandas": "pandas"}


def resolve(
    source: Source, spec: Config, solution: dict[str, bytes], assignment: dict[str, bytes]
) -> tuple[list[str], list[str], list[str]]:
    """The pins, the modules to preload, and the packages to tell students about."""
    pins = _pins((PINS / "base.txt").read_text())
    if spec.notebook:
        pins |= _pins((PINS / "notebook.txt").read_text())
    wanted = [Requirement(text) for text in spec.requirements]
    if not all(_satisfied(each, pins) and not each.extras for each in wanted):
        pins |= _locked(source, spec, pins)
    used = _imports(solution)
    _check_declared(source, solution | assignment, pins)
    if "seaborn" in used:
        used.add("matplotlib")
    if "matplotlib" in used:
        used.add("numpy")
    preload = [module for name, module in _PRELOADS.items() if name in used]
    preload += ["IPython"] if spec.notebook else []
    preload += ["pypdfium2"] if any(name.lower().endswith(".pdf") for name in spec.submit) else []
    packages = dict.fromkeys(["numpy", "matplotlib", *(each.name for each in wanted)])
    return [f"{name}=={pins[name]}" for name in sorted(pins)], preload, list(packages)


def _pins(text: str) -> dict[str, str]:
    return {
        canonicalize_name(n): v for n, v in re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    }


def _satisfied(requirement: Requirement, pins: dict[str, str]) -> bool:
    version = pins.get(canonicalize_name(requirement.name))
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _locked(source: Source, spec: Config, pins: dict[str, str]) -> dict[str, str]:
    """Resolve once and keep the answer, so that later builds are the same and need no network."""
    lock, wanted = source.assignment / LOCK, list(map(Requirement, spec.requirements))
    heading = f"# Pinned for Python 3.10 from: {' '.join(sorted(map(str, wanted)))}\n"
    if lock.exists() and (text := decode(lock.read_bytes())).startswith(heading):
        return _pins(text)
    names = {canonicalize_name(each.name) for each in wanted}
    with tempfile.TemporaryDirectory() as scratch:
        limits = Path(scratch, "constraints.txt")
        limits.write_text("".join(f"{n}=={v}\n" for n, v in pins.items() if n not in names))
        command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "-q"]
        command += [
            "--report=-",
            "--python-version=3.10",
            "--only-binary=:all:",
            f"--target={scratch}",
        ]
        command += [f"--constraint={limits}", *(f"--platform={name}" for name in _PLATFORMS)]
        # The versions installed here are the ones that the build proves, so try those first.
        for extra in ([f"{name}=={metadata.version(name)}" for name in sorted(names)], []):
            done = subprocess.run(
                [*command, *spec.requirements, *extra], capture_output=True, check=False
            )
            if not done.returncode:
                break
        else:
            reason = decode(done.stderr).strip().rpartition("\n")[2]
            raise UserError(
                f"{source.config_file}: pip cannot pin the requirements for Python 3.10: {reason}"
            )
    found = [each["metadata"] for each in json.loads(done.stdout)["install"]]
    text = heading + "".join(sorted(f"{each['name']}=={each['version']}\n" for each in found))
    lock.write_text(text)
    return _pins(text)


def _imports(files: dict[str, bytes]) -> set[str]:
    texts = [decode(data) for name, data in files.items() if name.endswith(".py")]
    for name, data in files.items():
        if name.endswith(".ipynb"):
            texts += ["".join(cell["source"]) for cell in json.loads(data)["cells"]]
    return {first or second for text in texts for first, second in _IMPORT.findall(text)}


def _check_declared(source: Source, files: dict[str, bytes], pins: dict[str, str]) -> None:
    """A package that is installed here but not declared would be missing on Gradescope."""
    own = {part.removesuffix(".py") for name in files for part in name.split("/")}
    providers = metadata.packages_distributions()
    for name, data in files.items():
        for module in sorted(_imports({name: data}) - own - {"autograder"}):
            packages = providers.get(module, [])
            if packages and not pins.keys() & set(map(canonicalize_name, packages)):
                raise UserError(
                    f"{source.config_file}: {name} imports {module}; add {packages[0]} to requirements"
                )
