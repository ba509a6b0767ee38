"""The files, their interfaces, the loop rule and the write-up."""

import inspect
import re

import pytest
from gradescope_utils.autograder_utils.decorators import tags, weight

from autograder import checks

import LinearRegression
import run_regression
from rubric import output

VECTORIZED = [f"LinearRegression.{name}" for name in ("add_ones", "fit", "predict", "cost")]
VECTORIZED += ["run_regression.normalize"]
MODULES = ["LinearRegression", "run_regression"]
REQUIRED = ["add_ones", "fit", "predict", "cost", "fit_SGD"]
# Any annotation is enough, unless it plainly describes another type.
SCALARS = {"int", "float", "str", "bool", "None"}
NOT_NUMBERS = {"str", "bool", "None", "list", "numpy.ndarray", "np.ndarray"}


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
    effects = checks.import_effects(module, MODULES[: MODULES.index(module)], remove=["figures"])
    advice = 'Move that into main(), and call it under `if __name__ == "__main__":`.'
    if "usage:" in effects.printed or (effects.fault and "SystemExit" in effects.fault.cause):
        pytest.fail(f"Importing {module} runs the program, which then exits. {advice}")
    if effects.fault:
        raise effects.fault
    ran = [name for name in effects.called if name in (*REQUIRED, "normalize", "main")]
    for verb, what in [
        ("prints", effects.printed.strip()[:200]),
        ("writes", ", ".join(effects.wrote)),
        ("reads", ", ".join(name for name in effects.read if name.startswith("data"))),
        ("calls", ", ".join(ran)),
    ]:
        assert not what, f"Importing {module} {verb}: {what}\n{advice}"


@pytest.mark.usefixtures("one_worker")
class TestSignatures:
    @weight(1)
    @tags("interface")
    @pytest.mark.parametrize("name", REQUIRED)
    def test_signature(self, name):
        """The name, parameters, defaults and annotations are the handout's"""
        checks.check_started()
        theirs = inspect.signature(getattr(LinearRegression, name))
        ours = inspect.signature(getattr(checks.solution("LinearRegression"), name))

        def plain(signature):
            parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            return inspect.Signature(parameters)

        assert plain(theirs) == plain(ours), (
            f"You have {name}{plain(theirs)}; expected {name}{plain(ours)}."
        )
        annotations = {
            key: (p.annotation, ours.parameters[key].annotation)
            for key, p in theirs.parameters.items()
        }
        annotations["the result"] = theirs.return_annotation, ours.return_annotation
        for what, (given, expected) in annotations.items():
            assert given is not theirs.empty, f"{name} has no type annotation for {what}."
            wrong, kind = (
                (NOT_NUMBERS, "a number") if expected in (int, float) else (SCALARS, "an array")
            )
            assert given.strip("'\"") not in wrong, (
                f"{name} annotates {what} as {given}, but it is {kind}."
            )

    @weight(1)
    @tags("interface")
    def test_normalize_signature(self):
        """run_regression.py has normalize, which takes one array"""
        checks.check_started()
        theirs = inspect.signature(run_regression.normalize)
        required = [p.name for p in theirs.parameters.values() if p.default is p.empty]
        assert len(required) == 1, (
            f"You have normalize({', '.join(required)}); expected normalize(values)."
        )


@weight(1)
@tags("interface")
def test_both_options_are_accepted():
    """The dataset can be given with -d and with --data_filename"""
    checks.check_started()
    bare = checks.shared_run("no_arguments")
    for run in map(checks.shared_run, ("sea_ice", "train")):
        assert not output.rejected(run), f"{run.command} was refused:\n{run.stderr.strip()[-300:]}"
        if run.fault and bare.fault and run.fault.cause == bare.fault.cause:
            raise run.fault  # It stops before it reads its arguments.


@weight(1)
@tags("interface")
def test_the_option_is_required():
    """Without a dataset, the program stops with a usage message"""
    checks.check_started()
    bare, usual = checks.shared_run("no_arguments"), checks.shared_run("train")
    if bare.fault and usual.fault and bare.fault.cause == usual.fault.cause:
        raise bare.fault
    refused = bare.status and not re.search(r"^Traceback", bare.stderr, re.MULTILINE)
    assert refused, f"{bare.command} went ahead with no dataset. Make the argument required."


def loops_in(functions, skip=()):
    """A function that is missing has lost its own points already."""
    checks.check_started()
    found, faults = [], []
    for function in functions:
        try:
            found += checks.loops(function, skip)
        except checks.Fault as fault:
            faults.append(fault)
    if len(faults) == len(functions):
        raise faults[0]
    return found


@weight(1)
@tags("style")
def test_no_loops():
    """add_ones, fit, predict, cost and normalize use NumPy in place of loops"""
    places = "\n".join(dict.fromkeys(f"  {loop}" for loop in loops_in(VECTORIZED)))
    assert not places, f"Use whole-array operations for these loops or comprehensions:\n{places}"


@weight(1)
@tags("style")
def test_sgd_has_two_loops():
    """SGD has one loop over epochs, one over examples, and no other inside them"""
    nested = [loop for loop in loops_in(["LinearRegression.fit_SGD"], VECTORIZED) if loop.inside]
    extra = [
        loop
        for loop in nested
        if loop.inside.inside or sum(n.inside == loop.inside for n in nested) > 1
    ]
    places = "\n".join(f"  {loop}" for loop in extra)
    assert not extra, f"Inside the loop over epochs, only one over examples is allowed:\n{places}"


@weight(0.5)
@tags("writeup")
@pytest.mark.parametrize("name", ["README.md", "HW03_written_problems.pdf"])
def test_filled_in(name):
    """Filled in, for staff to grade"""
    checks.check_filled_in(name)
