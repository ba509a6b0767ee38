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


def run(step: "list[str]") -> "tuple[str, int]":
    """A step's output and status. Meanwhile a terminal gets a bar that grows each second."""
    import subprocess

    process = subprocess.Popen(step, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    while True:
        try:
            return process.communicate(timeout=1)[0], process.returncode
        except subprocess.TimeoutExpired:
            print("#" * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)


def install() -> None:
    import shutil

    print("Setting up .venv; this happens once. ", end="", flush=True, file=sys.stderr)
    for step in installation_steps():
        output, status = run(step)
        if status:
            sys.exit(f"\n{output}gradepack: could not set up .venv; see above")
    print(file=sys.stderr)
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
