"""What an assignment's tests import. docs/helpers.md describes each name."""

from autograder.checks.calls import expect, expect_value, mistake, operate, spy
from autograder.checks.context import data_file, limits, remark, settings, solution
from autograder.checks.files import (
    check_filled_in,
    check_started,
    read_text,
    submitted,
    syntax_tree,
)
from autograder.checks.loops import loops
from autograder.checks.pdfs import read_pdf
from autograder.checks.printed import Printed
from autograder.checks.programs import import_effects, library, notebook, run, shared_run
from autograder.model.errors import Fault

__all__ = [
    "Fault",
    "Printed",
    "check_filled_in",
    "check_started",
    "data_file",
    "expect",
    "expect_value",
    "import_effects",
    "library",
    "limits",
    "loops",
    "mistake",
    "notebook",
    "operate",
    "read_pdf",
    "read_text",
    "remark",
    "run",
    "settings",
    "shared_run",
    "solution",
    "spy",
    "submitted",
    "syntax_tree",
]
