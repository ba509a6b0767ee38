"""What `run_autograder` starts, and with --prove, what `setup.sh` ends with."""

import sys
from pathlib import Path

from autograder.grading import gradescope
from autograder.model.errors import UserError

if __name__ == "__main__":
    try:
        # Only staff see this stream, in the image's build log or beside a submission's results.
        print((gradescope.prove if "--prove" in sys.argv else gradescope.run)(Path(sys.argv[1])))
    except UserError as error:
        sys.exit(f"gradepack: {error}")
