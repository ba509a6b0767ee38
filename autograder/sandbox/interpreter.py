"""The Python that a zip is graded with, and starting the harness's own processes on it."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

# The harness is not installed in a zip's environment. Its folder is on the path only for a moment,
# so that nothing else can be imported from there.
_BOOT = (
    "import sys; sys.path[:1] = [{root!r}]; import autograder; del sys.path[0]; "
    "from {module} import main; main(*sys.argv[1:])"
)
# Every machine gets the same settings, so that none of them can change a result.
_SETTINGS = {
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "USER": "student",  # A worker's uid has no name, and libraries ask for one.
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
    "MPLBACKEND": "agg",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
FOR_TESTS = "for_tests"  # This folder of an environment has the packages of `test_requirements`.
# Some machines cannot run Python or BLAS without these.
_INHERITED = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "pyvenv.cfg")
_FRAMEWORK_PARTS = ("Python", "Resources")  # A framework build for macOS has these beside its lib.
_SYSTEM_FILES = (
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/etc/mime.types", "/etc/passwd"),
    *("/dev/zero", "/dev/random", "/dev/urandom"),
    *("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu"),
)


class Interpreter:
    def __init__(self, python: Path) -> None:
        self.python = python
        self.prefix = python.parents[1]  # The virtual environment, if there is one.
        self.base_prefix = python.resolve().parents[1]

    def start(
        self, module: str, arguments: Sequence[object], descriptors: Sequence[int], home: Path
    ) -> subprocess.Popen[bytes]:
        """Run a module's `main` in a new session, with a clean environment.

        The process must end when its standard input closes. Libraries keep their caches in `home`.
        """
        boot = _BOOT.format(root=str(Path(__file__).parents[2]), module=module)
        return subprocess.Popen(
            [self.python, "-c", boot, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=self.environment(home),
            cwd="/",
            pass_fds=descriptors,
            start_new_session=True,
        )

    def environment(self, home: Path) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        paths = {"PATH": f"{self.python.parent}:/usr/local/bin:/usr/bin:/bin", "HOME": str(home)}
        return _SETTINGS | inherited | paths

    def readable_paths(self) -> list[str]:
        """Python, its libraries and the system's programs, but not the folders that hold them."""
        roots = {"/", "/usr", "/usr/local", str(self.prefix), str(self.base_prefix)}
        real = {os.path.realpath(f"{root}/{part}") for root in roots for part in _PROGRAM_FOLDERS}
        real |= {str(self.base_prefix / part) for part in _FRAMEWORK_PARTS}
        outermost = [path for path in real if not any(path.startswith(f"{top}/") for top in real)]
        return [path for path in (*sorted(outermost), *_SYSTEM_FILES) if os.path.exists(path)]

    def essential_files(self) -> list[Path]:
        """A sample of the files that a worker has to be able to open."""
        return [
            self.python,
            *self.base_prefix.glob("lib*/python3*/os.py"),
            *self.prefix.glob("lib/python3*/site-packages/pytest/__init__.py"),
        ]
