"""What `run_autograder` starts, and with --prove, what `setup.sh` ends with."""

import os
import sys
from pathlib import Path

from autograder.sandbox import Sandbox

if __name__ == "__main__":
    sandbox = Sandbox()  # It starts up while this process does.
    from autograder.grading import gradescope

    (gradescope.prove if "--prove" in sys.argv else gradescope.run)(Path(sys.argv[1]), sandbox)
    os._exit(0)  # Everything is written, and unloading the libraries would only take time.
