"""The files, their interfaces, the loop rule and the write-up.

An untouched starter would pass most of these, so `check_started` fails them until it is changed.
"""

import inspect

import pytest
from gradescope_utils.autograder_utils.decorators import tags, weight

from autograder import checks

import LinearRegression
import run_regression
from rubric.support import importing, runs, signatures
from rubric.support.correct import reference
from rubric.support.source_code import extra_inner_loops, loops_in

MODULES = ["LinearRegression", "run_regression"]
REQUIRED_FUNCTIONS = ["add_ones", "fit", "predict", "cost", "fit_SGD"]
LOOP_FREE_FUNCTIONS = [
    "LinearRegression.add_ones",
    "LinearRegression.fit",
    "LinearRegression.predict",
    "LinearRegression.cost",
    "run_regression.normalize",
]
FEWEST_README_WORDS = 15  # It has five questions, and even the tersest answers take more.
USE_MAIN_GUARD = 'Move that into main(), and call it under `if __name__ == "__main__":`.'


@weight(1)
@tags("structure")
@pytest.mark.parametrize("name", checks.settings().submit)
def test_file_is_submitted(name):
    """The submission has"""
    checks.submitted(name)


@weight(2)
@tags("import-guard")
@pytest.mark.parametrize("module", MODULES)
def test_import_does_nothing(module):
    """Importing runs, prints and writes nothing"""
    checks.check_started()
    # LinearRegression is loaded first, so that run_regression is not blamed for importing it.
    earlier_modules = MODULES[: MODULES.index(module)]
    effects = checks.import_effects(module, after=earlier_modules, remove=["figures"])
    if importing.ran_the_program(effects):
        pytest.fail(f"Importing {module} runs the program, which then exits. {USE_MAIN_GUARD}")
    if effects.fault:
        raise effects.fault
    side_effect = importing.first_side_effect(effects, [*REQUIRED_FUNCTIONS, "normalize", "main"])
    assert not side_effect, f"Importing {module} {side_effect}\n{USE_MAIN_GUARD}"


@pytest.mark.usefixtures("one_worker")
class TestSignatures:
    @weight(1)
    @tags("interface")
    @pytest.mark.parametrize("name", REQUIRED_FUNCTIONS)
    def test_signature(self, name):
        """The name, parameters, defaults and annotations are the handout's"""
        checks.check_started()
        submitted = inspect.signature(getattr(LinearRegression, name))
        handout = inspect.signature(getattr(reference, name))
        actual, expected = map(signatures.without_annotations, (submitted, handout))
        assert actual == expected, f"You have {name}{actual}; expected {name}{expected}."
        for part, annotation, kind in signatures.annotations(submitted, handout):
            assert annotation is not None, f"{name} has no type annotation for {part}."
            assert signatures.could_describe(annotation, kind), (
                f"{name} annotates {part} as {annotation}, but it is {kind}."
            )

    @weight(1)
    @tags("interface")
    def test_normalize_signature(self):
        """run_regression.py has normalize, which takes one array"""
        checks.check_started()
        required = signatures.required_parameters(run_regression.normalize)
        assert len(required) == 1, (
            f"You have normalize({', '.join(required)}); expected normalize(values)."
        )


@weight(1)
@tags("interface")
def test_both_options_are_accepted():
    """The dataset can be given with -d and with --data_filename"""
    checks.check_started()
    run_without_dataset = checks.shared_run("no_arguments")
    for dataset in ("sea_ice", "train"):  # The first run uses -d, and the second --data_filename.
        run = checks.shared_run(dataset)
        assert not runs.refused_its_arguments(run), (
            f"{run.command} was refused:\n{run.stderr.strip()[-300:]}"
        )
        if runs.failed_alike(run, run_without_dataset):
            raise run.fault  # The program fails before it reads its arguments.


@weight(1)
@tags("interface")
def test_the_option_is_required():
    """Without a dataset, the program stops with a usage message"""
    checks.check_started()
    run = checks.shared_run("no_arguments")
    if runs.failed_alike(run, checks.shared_run("train")):
        raise run.fault  # The program fails before it reads its arguments.
    if run.fault and not runs.stopped_without_crashing(run):
        pytest.fail(f"{run.fault}\nWith no dataset, it should only stop with a usage message.")
    assert run.status, (
        f"{run.command} ended as if all were well, with no dataset. Make the argument required."
    )


@weight(1)
@tags("style")
def test_no_loops():
    """add_ones, fit, predict, cost and normalize use NumPy in place of loops"""
    checks.check_started()
    loops = loops_in(LOOP_FREE_FUNCTIONS)
    lines = "\n".join(dict.fromkeys(f"  {loop}" for loop in loops))  # Each is listed only once.
    assert not loops, f"Use whole-array operations for these loops or comprehensions:\n{lines}"


@weight(1)
@tags("style")
def test_sgd_has_two_loops():
    """SGD has one loop over epochs, one over examples, and no other inside them"""
    checks.check_started()
    # A loop in a function that should have none has been charged for by the check above.
    loops = extra_inner_loops(loops_in(["LinearRegression.fit_SGD"], skip=LOOP_FREE_FUNCTIONS))
    lines = "\n".join(f"  {loop}" for loop in loops)
    assert not loops, f"Inside the loop over epochs, only one over examples is allowed:\n{lines}"


@weight(0.5)
@tags("writeup")
@pytest.mark.parametrize("name", ["README.md", "HW03_written_problems.pdf"])
def test_filled_in(name):
    """Filled in, for staff to grade"""
    checks.check_filled_in(name, words=FEWEST_README_WORDS)
