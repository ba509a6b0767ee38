#!/usr/bin/env python3
"""The gradepack command line for this checkout. On first use it installs itself into .venv."""

import os
import sys

ROOT = os.path.dirname(os.path.abspath(__file__))
VENV = os.path.join(ROOT, ".venv")
PYTHON = os.path.join(VENV, "bin", "python")
PROJECT = os.path.join(ROOT, "pyproject.toml")
# This is a copy of pyproject.toml as it was when .venv was filled.
STAMP = os.path.join(VENV, "installed.toml")


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def is_installed() -> bool:
    return os.path.exists(STAMP) and os.path.exists(PYTHON) and read(STAMP) == read(PROJECT)


def installation_steps() -> "list[list[str]]":
    import subprocess
    from importlib.util import find_spec

    make, pip = [sys.executable, "-m", "venv", VENV], [PYTHON, "-m", "pip"]
    if not find_spec("ensurepip"):  # Debian and Ubuntu put it in a package of its own.
        probe = [sys.executable, "-m", "pip", "--help"]  # pip has had --python since 22.3.
        if b"--python " not in subprocess.run(probe, capture_output=True, check=False).stdout:
            sys.exit(
                "gradepack: this Python cannot fill a venv. Run: sudo apt install python3-venv"
            )
        make, pip = [*make, "--without-pip"], [sys.executable, "-m", "pip", "--python", PYTHON]
    return [
        make,
        [*pip, "install", "--quiet", "--editable", ROOT + "[test]"],
        [PYTHON, "-m", "compileall", "-q", os.path.join(ROOT, "autograder")],
    ]


def install() -> None:
    import shutil
    import subprocess

    print("Setting up .venv; this happens once.", file=sys.stderr)
    for step in installation_steps():
        done = subprocess.run(step, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}gradepack: could not set up .venv; see above")
    shutil.copyfile(PROJECT, STAMP)


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("gradepack: Python 3.10 or later is needed")
    # On Windows, the command line only says where to go instead. Help needs nothing installed.
    if sys.platform != "win32" and not {"-h", "--help"} & set(sys.argv):
        if not is_installed():
            install()
        if os.path.realpath(sys.prefix) != os.path.realpath(VENV):
            os.execv(PYTHON, [PYTHON, os.path.abspath(__file__), *sys.argv[1:]])
    from autograder.cli import main as cli

    cli.main(course=ROOT)


if __name__ == "__main__":
    main()
