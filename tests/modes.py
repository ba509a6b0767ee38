"""Each way in which a machine can confine student code, imitated on this one."""

import contextlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import environment_python, gradescope, run_autograder

NOBODY = 65534
LANDLOCK = 444
KERNEL_4_14 = (333, 334, *range(424, 500))  # Gradescope's kernel is reported to lack these calls.
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, NET_RAW,
# SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
DOCKER_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}
NAMES = ["all layers", "gradescope", "landlock as a user", "root without a uid", "landlock 1"]


def without(*calls, in_docker=False):
    """A preexec_fn for a kernel that lacks some system calls."""
    import ctypes

    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in calls:
        rules.add_rule(pyseccomp.ERRNO(38), name)
    prctl = ctypes.CDLL(None).prctl

    def apply():
        for capability in set(range(64)) - DOCKER_CAPABILITIES if in_docker else ():
            prctl(24, capability, 0, 0, 0)  # PR_CAPBSET_DROP
        rules.load()

    return apply


def as_on_gradescope():
    return without(*KERNEL_4_14, in_docker=True)


def require_other_users(python):
    """Skip the test unless we can run this Python as another user."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    with contextlib.suppress(PermissionError):
        test = [python, "-c", "import pytest"]
        if not subprocess.call(test, user=NOBODY, cwd="/", stderr=subprocess.DEVNULL):
            return
    pytest.skip("other users cannot read this Python; .ci/run covers it with one that they can")


@contextlib.contextmanager
def public_folder():
    """A folder that other users can enter, as they can /autograder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@dataclass
class Mode:
    name: str
    top: Path

    @property
    def user(self):
        return NOBODY if self.name == "landlock as a user" and os.geteuid() == 0 else None

    def has_right_uid(self, uid):
        if self.name == "all layers":
            return True
        return uid > 60000 if self.name == "gradescope" else uid == (self.user or os.getuid())

    def lay_out(self, autograder, submission):
        root = gradescope(self.top / "autograder", autograder, submission)
        if self.name == "gradescope" or self.user:
            require_other_users(environment_python(root))
        if self.name == "landlock 1":  # It has no scopes, no truncation and no renames.
            with (root / "source/autograder/sandbox/linux.py").open("a") as file:
                file.write("landlock_abi = lambda: 1\n")
        if self.user:
            subprocess.check_call(["chown", "-R", f"{NOBODY}:{NOBODY}", self.top])
        return root

    def run(self, root):
        options = {"variables": {"MOCK_TOKEN": "1", "XDG_CACHE_HOME": str(self.top / "cache")}}
        if self.user:
            options |= {"user": NOBODY, "group": NOBODY}
        elif self.name == "gradescope":
            options["preexec_fn"] = as_on_gradescope()
        elif self.name in ("root without a uid", "landlock 1"):
            options["preexec_fn"] = without("setresuid")
        return run_autograder(root, **options)

    def grade(self, autograder, code):
        return self.run(self.lay_out(autograder, {"student.py": code}))


@pytest.fixture
def top():
    with public_folder() as folder:
        yield folder


@pytest.fixture(params=NAMES if sys.platform == "linux" else ["all layers"])
def mode(request, top):
    return Mode(request.param, top)
