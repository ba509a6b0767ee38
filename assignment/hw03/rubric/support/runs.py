"""Choosing the run of run_regression.py to grade, and telling why a run stopped."""

import re

from autograder import checks

from rubric.support.correct import DATA_FILES

FIGURE = "figures/cost_J.pdf"
_ARGPARSE_STATUS = 2
_ARGPARSE_COMPLAINT = r"error: (unrecognized arguments|the following arguments are required)"


def run_on(dataset):
    """The run to grade for "sea_ice", "train" or "housing".

    Some slips would stop the program before it prints its results: accepting only one spelling of
    the option, not creating the figures folder, and failing if it exists. Each has a check of its
    own, so here the program is run again in a way that avoids the slip.
    """
    changes = {"follow_through": False}
    run = checks.shared_run(dataset, **changes)
    if refused_its_arguments(run):
        other_option = "-d" if "--data_filename" in run.command else "--data_filename"
        changes["command"] = f"run_regression.py {other_option} data/{DATA_FILES[dataset]}"
        run = checks.shared_run(dataset, **changes)
    if re.search(r"FileNotFoundError.*figures", str(run.fault), re.IGNORECASE):
        run = checks.shared_run(dataset, **changes, remove=[FIGURE])  # This leaves the folder.
    elif failed_on_existing_folder(run):
        run = checks.shared_run(dataset, **changes, remove=["figures"])
    return run


def run_again(run, after=None):
    """The same command in the test's own folder, where the test may have changed the data."""
    _python, *script_and_arguments = run.command.split()
    return checks.run(*script_and_arguments, after=after, follow_through=False)


def failed_on_existing_folder(run):
    return bool(re.search(r"FileExistsError.*figures", str(run.fault), re.IGNORECASE))


def refused_its_arguments(run):
    return run.status == _ARGPARSE_STATUS and bool(re.search(_ARGPARSE_COMPLAINT, run.stderr))


def stopped_without_crashing(run):
    """Whether the program chose to end with an error status, as it does after a usage message."""
    return bool(run.status) and not re.search(r"^Traceback", run.stderr, re.MULTILINE)


def failed_alike(run, other_run):
    return bool(run.fault and other_run.fault) and run.fault.cause == other_run.fault.cause


def missing_folder_fault(graded_run):
    """How the housing run first failed, if `run_on` had to repeat it for a file not found."""
    first_run = checks.shared_run("housing")
    if graded_run is not first_run and "FileNotFoundError" in str(first_run.fault):
        return first_run.fault
    return None
