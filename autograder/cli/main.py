"""Running one command, and turning its errors into one line each."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path
from typing import NoReturn

from autograder.cli import commands
from autograder.cli.arguments import parser
from autograder.model.errors import ConfinementError, MachineError, UserError

_WINDOWS = (
    "building and grading need Linux or macOS. On Windows, run gradepack inside WSL: "
    "`wsl --install` sets it up. The starter and its tests work on Windows as they are"
)


def main(course: str | None = None) -> NoReturn:
    """Without `course`, it is the nearest folder upward that has `assignment/` and `solution/`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Students' text can be anything.
    options = parser().parse_args()
    options.course = Path(course) if course else _nearest_course()
    try:
        if sys.platform == "win32":
            raise UserError(_WINDOWS)
        status = commands.BY_NAME[options.command](options) or 0
        sys.stdout.flush()
    except ConfinementError as error:
        _fail(f"{error}\nTo run it anyway, with your own rights, give --no-sandbox")
    except (UserError, MachineError) as error:
        here = Path.cwd()
        _fail(str(error).replace(f"{here}{os.sep}", "") if here.name else str(error))
    except BrokenPipeError:
        status = 1
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        print("\ngradepack: interrupted; run the same command to go on", file=sys.stderr)
        status = 130
    if options.command == "grade":
        os._exit(status)  # Everything is written, and unloading the modules would only take time.
    sys.exit(status)


def _fail(message: str) -> NoReturn:
    sys.exit(f"gradepack: {message}")


def _nearest_course() -> Path:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "solution").is_dir() and (folder / "assignment").is_dir():
            return folder
    return here
