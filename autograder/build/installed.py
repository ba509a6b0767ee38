"""Whether this machine has what an assignment declares. If not, students would get the blame."""

from __future__ import annotations

import shutil
import sys

from autograder.model.config import Config
from autograder.model.errors import UserError


def check(spec: Config, where: object) -> None:
    for text in spec.requirements:
        _python(text, where)
    for package in spec.system_packages:
        _system(package.partition("=")[0], where)


def _python(text: str, where: object) -> None:
    import shlex
    from importlib import metadata

    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text)
        version = metadata.version(requirement.name)
    except InvalidRequirement:
        raise UserError(f"{where}: {text!r} is not a requirement, such as scipy>=1.11") from None
    except metadata.PackageNotFoundError:
        problem = "it is not installed"
    else:
        if requirement.specifier.contains(version, prereleases=True):
            return
        problem = f"version {version} is installed"
    command = shlex.join([sys.executable, "-m", "pip", "install", text])
    raise UserError(f"{where} requires {text}, but {problem}. Run: {command}")


def _system(name: str, where: object) -> None:
    import subprocess

    if shutil.which(name):
        return
    if shutil.which("dpkg-query"):
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
        if subprocess.run(query, capture_output=True, check=False).stdout.startswith(b"installed"):
            return
    raise UserError(f"{where} requires the system package {name}, but it is not installed")
