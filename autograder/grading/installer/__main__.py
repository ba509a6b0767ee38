"""What `setup.sh` runs to make the zip's environment, and to link `ROOT/venv` to it."""

import sys
from pathlib import Path

from autograder.grading.environment import provide
from autograder.grading.installer.venvs import BuildFailure
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError

NEEDS_COMPILER = 3  # On this status, setup.sh installs a compiler and tries again.

if __name__ == "__main__":
    root = Path(sys.argv[1])
    try:
        python = provide(Bundle(root / "source"), print)
    except UserError as error:
        print(f"gradepack: {error}", file=sys.stderr)
        sys.exit(NEEDS_COMPILER if isinstance(error, BuildFailure) else 1)
    (root / "venv").unlink(missing_ok=True)
    (root / "venv").symlink_to(python.parents[1])
