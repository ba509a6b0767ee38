"""What `run_autograder` starts, and with --prove, what `setup.sh` ends with."""

import os
import sys
from pathlib import Path

from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError


def main(root: Path, proving: bool) -> None:
    """If this fails before it can write results, those that `run_autograder` wrote stand."""
    with Parents(Bundle(root / "source"), Path(sys.executable)) as parents:
        from autograder.grading import gradescope

        # Only staff see this stream, in the image's build log or beside a submission's results.
        print((gradescope.prove if proving else gradescope.run)(root, parents), flush=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), "--prove" in sys.argv)
    except UserError as error:
        sys.exit(f"gradepack: {error}")
    os._exit(0)  # Everything is written, and unloading the modules would only take time.
