"""Starting confined workers. docs/security.md says what each layer protects."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_BOOT = (
    "import sys; sys.path[:1] = [{root!r}]; import autograder; del sys.path[0]; "
    "sys.path += [path for path in {sites!r} if path not in sys.path]; "
    "from autograder.sandbox.supervisor import main; main(*sys.argv[1:])"
)
_ONE_THREAD = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# The only settings that a worker inherits. Some machines cannot run Python or BLAS without them.
_INHERITED = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
SINGLE_THREADED = dict.fromkeys(_ONE_THREAD, "1")


def site_folders() -> list[str]:
    return [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]


class Sandbox:
    """A warm parent and a scratch folder. One serves any number of submissions, one at a time."""

    scratch: Path

    def __init__(self, fork: bool = sys.platform == "linux") -> None:
        """Make one as early as possible. Without `fork`, each worker is a new interpreter."""
        self.control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        boot = _BOOT.format(root=str(Path(__file__).parents[2]), sites=site_folders())
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "PYTHONNOUSERSITE": "1",
            "LANG": "C.UTF-8",
            "PYTHONUTF8": "1",
            "PYTHONHASHSEED": "0",
            "MPLBACKEND": "agg",
            **SINGLE_THREADED,
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        }
        role = "fork" if fork else "exec"
        with theirs:
            self.parent = subprocess.Popen(
                [sys.executable, "-c", boot, role, str(theirs.fileno())],
                stdin=subprocess.PIPE,  # It ends its workers, and then itself, when this closes.
                stdout=subprocess.DEVNULL,
                env=environment,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def load(self, libraries: Sequence[str], home: Path) -> None:
        """Say what to load ahead of time. `home` keeps the libraries' caches."""
        self.control.send(os.fsencode("\0".join([str(home), *libraries])))
        import tempfile

        self.scratch = Path(tempfile.mkdtemp(prefix="gradepack-")).resolve()
        self.scratch.chmod(0o711)

    def new_job(self) -> Path:
        """An empty folder for the next submission, in place of the last one's."""
        for last in self.scratch.iterdir():
            remove(last)
        job = self.scratch / os.urandom(8).hex()
        job.mkdir()
        job.chmod(0o711)
        return job

    def disown(self) -> None:
        """In a fork of the grader: do not keep the parent alive."""
        if self.parent.stdin:
            self.parent.stdin.close()

    def close(self) -> None:
        self.disown()
        self.control.close()
        remove(self.scratch)
        self.parent.wait()
        if self.scratch.exists():  # A worker was still writing.
            remove(self.scratch)


def remove(folder: Path) -> None:
    """Delete a folder, whatever student code has made of it."""
    import shutil

    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # It holds closed folders, or is nested very deep.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL, check=False)
