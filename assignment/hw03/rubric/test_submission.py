"""The files, their interfaces, the loop rule and the write-up."""

import contextlib
import inspect

import pytest

from autograder import checks

import LinearRegression
import run_regression
from rubric import graded, reference
from rubric.program import failed_alike, first_run, was_refused

MODULES = ["LinearRegression", "run_regression"]
FUNCTIONS = ["add_ones", "fit", "predict", "cost", "fit_SGD"]
LOOP_FREE = [*(f"LinearRegression.{name}" for name in FUNCTIONS[:4]), "run_regression.normalize"]
USE_GUARD = 'Move that into main(), and call it under `if __name__ == "__main__":`.'
# Any annotation is enough, unless it plainly describes another type.
NOT_A_NUMBER = {"str", "bool", "None", "list", "numpy.ndarray", "np.ndarray"}
NOT_AN_ARRAY = {"int", "float", "str", "bool", "None"}


@graded("structure", 1)
@pytest.mark.parametrize("name", checks.settings().submit)
def test_file_is_submitted(name):
    """The submission has"""
    checks.submitted(name)


@graded("import-guard", 2)
@pytest.mark.parametrize("module", MODULES)
def test_import_does_nothing(module):
    """Importing runs, prints and writes nothing"""
    checks.check_started()  # An untouched starter would pass.
    did = checks.import_effects(module, after=MODULES[: MODULES.index(module)], remove=["figures"])
    ran = "usage:" in did.printed or (did.fault and "SystemExit" in did.fault.cause)
    assert not ran, f"Importing {module} runs the program, which then exits. {USE_GUARD}"
    if did.fault:
        raise did.fault
    effects = {
        "prints": did.printed.strip()[:200],
        "writes": ", ".join(did.wrote),
        "reads": ", ".join(file for file in did.read if file.startswith("data")),
        "calls": ", ".join(sorted({*did.called} & {*FUNCTIONS, "normalize", "main"})),
    }
    for verb, what in effects.items():
        assert not what, f"Importing {module} {verb}: {what}\n{USE_GUARD}"


def described(function):
    """A signature without its annotations, and the annotation of each of its parts."""
    whole = inspect.signature(function)
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in whole.parameters.values()])
    parts = {name: parameter.annotation for name, parameter in whole.parameters.items()}
    return bare, parts | {"the result": whole.return_annotation}


class TestSignatures:
    @graded("interface", 1)
    @pytest.mark.parametrize("name", FUNCTIONS)
    def test_signature(self, name):
        """The name, parameters, defaults and annotations are the handout's"""
        checks.check_started()
        actual, annotations = described(getattr(LinearRegression, name))
        expected, types = described(getattr(reference, name))
        assert actual == expected, f"You have {name}{actual}; expected {name}{expected}."
        for part, text in annotations.items():
            assert text is not actual.empty, f"{name} has no type annotation for {part}."
            unfit = NOT_A_NUMBER if types[part] in (int, float) else NOT_AN_ARRAY
            assert text.strip("'\"") not in unfit, f"In {name}, {part} is not of type {text}."

    @graded("interface", 1)
    def test_normalize_signature(self):
        """run_regression.py has normalize, which takes one array"""
        checks.check_started()
        signature = described(run_regression.normalize)[0]
        required = [each for each in signature.parameters.values() if each.default is each.empty]
        assert len(required) == 1, f"You have normalize{signature}; expected normalize(values)."


def require_own_ending(run, other):
    """If another run fails in the same way, neither got as far as reading its arguments."""
    checks.check_started()
    if failed_alike(run, first_run(other)):
        raise run.fault


@graded("interface", 1)
def test_both_options_are_accepted():
    """The dataset can be given with -d and with --data_filename"""
    for dataset in ("sea_ice", "train"):  # The first run uses -d, and the second --data_filename.
        run = first_run(dataset)
        assert not was_refused(run), f"{run.command} was refused:\n{run.stderr.strip()[-300:]}"
        require_own_ending(run, "no_arguments")


@graded("interface", 1)
def test_the_option_is_required():
    """Without a dataset, the program stops with a usage message"""
    require_own_ending(run := first_run("no_arguments"), "train")
    assert run.status, f"{run.command} ended as if all were well. Make the argument required."
    assert "Traceback (most" not in run.stderr, f"{run.fault}\nIt should only show its usage."


@graded("style", 1)
def test_no_loops():
    """add_ones, fit, predict, cost and normalize use NumPy in place of loops"""
    checks.syntax_tree("LinearRegression.py")
    found = []
    for function in LOOP_FREE:
        with contextlib.suppress(checks.Fault):  # A missing function has lost its own points.
            found += checks.loops(function)
    lines = "\n".join(dict.fromkeys(f"  {loop}" for loop in found))
    assert not found, f"Use whole-array operations for these loops or comprehensions:\n{lines}"


@graded("style", 1)
def test_sgd_has_two_loops():
    """SGD has one loop over epochs, one over examples, and no other inside them"""
    inner = [loop for loop in checks.loops("LinearRegression.fit_SGD", LOOP_FREE) if loop.inside]
    outer = [loop.inside for loop in inner]
    extra = "\n".join(f"  {n}" for n in inner if n.inside.inside or outer.count(n.inside) > 1)
    assert not extra, f"Inside the loop over epochs, only one over examples is allowed:\n{extra}"


@graded("writeup", 0.5)
@pytest.mark.parametrize("name", ["README.md", "HW03_written_problems.pdf"])
def test_filled_in(name):
    """Filled in, for staff to grade"""
    checks.check_filled_in(name, words=15)  # Even the tersest five answers take more.
