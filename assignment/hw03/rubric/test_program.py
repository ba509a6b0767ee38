"""What run_regression.py prints, checked against the data."""

from pathlib import Path

import numpy as np
import pytest
from gradescope_utils.autograder_utils.decorators import partial_credit, tags, visibility, weight

from autograder import checks

from rubric import output, replay
from rubric.mistakes import normalized, right
from rubric.output import not_found, read, run_on, shown

VALUES = checks.settings().values
replay.true_problem()  # Now, while the runs are still going.
NOT_FROM_SGD = "SGD with the printed alpha, eps and tmax does not give the printed result."


def text(weights):
    return str((np.round(weights, 4) + 0).tolist())


def scalings(X, y):
    return [right.fit(normalized(X)[0], target) for target in (normalized(y)[0], y)]


@partial_credit(2)
@tags("output")
@pytest.mark.parametrize("dataset", ["sea_ice", "train"])
def test_part_2_weights(dataset, set_score=None):
    """Part 2 prints the analytic weights"""
    run, (X, y) = run_on(dataset).check(), output.load(dataset)
    printed, expected = read(run), right.fit(X, y)
    if printed.has_array("weights", expected):
        return
    if any(printed.has_array("weights", weights) for weights in scalings(X, y)):
        set_score(1)
        pytest.fail(
            "These are the weights for normalized data, so they cannot be compared with HW02's. "
            "Normalize only the housing data."
        )
    if printed.has_array("weights", right.fit(X[1:], y[1:])):
        set_score(1)
        raise checks.Fault(replay.FIRST_ROW)
    if numbers := printed.numbers("weights"):
        pytest.fail(
            f"{run.command} prints the weights {shown(numbers)}; expected {text(expected)}."
        )
    not_found(run, "the weights", "Analytic weights: [1.2345, -0.6789]")


@weight(1)
@tags("output")
def test_housing_run_finishes():
    """The housing run finishes and prints its results"""
    run = run_on("housing").check()
    assert read(run).entries, f"{run.command} prints no results."


def wrong_analytic_cost(numbers):
    return (
        f"The analytic cost is printed as {shown(numbers[:3])}, but on the normalized housing data "
        f"it is {replay.problem().least:.4f}. Check cost and fit, and that X and y are normalized."
    )


@weight(1)
@tags("output")
def test_analytic_cost_printed():
    """The housing run prints the analytic cost"""
    run, problem = run_on("housing"), replay.problem()
    numbers = read(run).numbers("cost", "analytic")
    if not numbers:
        not_found(run, "the analytic cost", "Analytic cost: 123.4567")
    if problem.slip:
        raise checks.Fault(problem.slip)
    assert any(number.fits(problem.least) for number in numbers), wrong_analytic_cost(numbers)


@weight(1)
@tags("output")
def test_analytic_weights_printed():
    """The housing run prints the analytic weights"""
    run, expected = run_on("housing"), replay.problem().best
    if read(run).has_array("weights", expected, "analytic"):
        return
    if numbers := read(run).numbers("weights", "analytic"):
        pytest.fail(
            f"The analytic weights are printed as {shown(numbers)}; expected {text(expected)}."
        )
    not_found(run, "the analytic weights", "Analytic weights: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]")


@weight(1)
@tags("output")
def test_settings_printed():
    """The housing run prints alpha, eps and tmax"""
    run = run_on("housing")
    printed = read(run)
    found = {name: printed.numbers(name) for name in ("alpha", "eps")}
    found["tmax"] = replay.tmax_printed(printed)
    if missing := [name for name, numbers in found.items() if not numbers]:
        not_found(run, " or ".join(missing), "alpha = 0.001, eps = 1e-10, tmax = 10000")


@weight(1)
@tags("output")
def test_sgd_cost_printed():
    """The housing run prints the SGD cost"""
    run, problem, sgd = run_on("housing"), replay.problem(), replay.replay()
    numbers = read(run).numbers("cost", "sgd")
    if not numbers:
        not_found(run, "the SGD cost", "SGD cost: 123.4567")
    wrong = f"The SGD cost is printed as {shown(numbers[-1:])}, which is not its weights' cost."
    if sgd.recognized:
        assert sgd.cost_at, wrong
        return
    # Not SGD's result, which the threshold charges for. It still has to agree with itself.
    possible = [n for n in numbers if not n.value + n.slack < problem.least - 1e-3]
    assert possible, wrong
    for entry in read(run).find("weights", "sgd")[-1:]:
        if len(entry.numbers) == len(problem.best) and np.isfinite(entry.numbers[-1].value):
            w, slack = np.array([(n.value, min(n.slack, 0.005)) for n in entry.numbers]).T
            room = (
                np.abs(problem.gram @ (w - problem.best)) @ slack
                + slack @ np.abs(problem.gram) @ slack
            )
            cost = problem.cost(w)
            assert any(n.fits(cost, 1e-6 + room / cost) or n.value == cost for n in possible), wrong


@weight(1)
@tags("output")
def test_sgd_weights_printed():
    """The housing run prints the SGD weights"""
    run, sgd = run_on("housing"), replay.replay()
    numbers = read(run).numbers("weights", "sgd")
    if len(numbers) < len(replay.problem().best):
        not_found(run, "all the SGD weights", "SGD weights: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]")
    wrong = (
        f"The SGD weights are printed as {shown(numbers)}, but SGD with your settings gives others."
    )
    assert sgd.weights_at or not sgd.recognized, wrong


@weight(1)
@tags("output")
def test_epochs_printed():
    """The housing run prints the number of epochs"""
    run, sgd = run_on("housing"), replay.replay()
    counts = replay.epochs_printed(read(run))
    if not counts:
        not_found(run, "the number of epochs", "SGD epochs: 12")
    if sgd.genuine and not counts & sgd.stops and replay.their_sgd_is_right():
        wrong = f"The run prints {max(counts)} epochs, but your settings take {min(sgd.stops) + 1}."
        pytest.fail(wrong)


@weight(1)
@tags("output")
@visibility("after_published")
@checks.limits(seconds=60)
def test_other_data():
    """The printed weights follow the file's contents"""
    usual = run_on("train").check()
    X, y = output.load("train")
    X, y = X[::-1] * 0.9, y + np.arange(len(y)) / len(y)
    np.savetxt(Path("data/regression_train.csv"), np.c_[X, y], delimiter=",")
    run = checks.run(*usual.command.split()[1:]).check()
    expected = right.fit(X, y)
    follows = any(
        read(run).has_array("weights", w)
        for w in (expected, right.fit(X[1:], y[1:]), *scalings(X, y))
    )
    assert follows, f"With other numbers in the file, the weights should be {text(expected)}."


@weight(2)
@tags("cost-threshold")
def test_analytic_cost_is_low():
    """The analytic cost on the housing data is below the threshold"""
    run, problem = run_on("housing"), replay.problem()
    numbers, limit = read(run).numbers("cost", "analytic"), VALUES["analytic_cost_below"]
    if not any(number.fits(problem.least) for number in numbers):
        # The right weights prove the cost too, unless what is printed beside them is impossible.
        proved = read(run).has_array("weights", problem.best, "analytic")
        if not numbers and not proved:
            not_found(run, "the analytic cost", "Analytic cost: 123.4567")
        possible = not numbers or any(problem.least < n.value < limit for n in numbers)
        assert proved and possible, wrong_analytic_cost(numbers)
    assert problem.least < limit, f"The analytic cost is {problem.least:.4f}, not below {limit}."


@weight(4)
@tags("cost-threshold")
def test_sgd_cost_is_close():
    """SGD, with the printed settings, comes close to the analytic cost"""
    run, sgd = run_on("housing"), replay.replay()
    numbers = read(run).numbers("cost", "sgd")
    if not sgd.genuine and not numbers:
        not_found(run, "the SGD cost", "SGD cost: 123.4567")
    if not sgd.genuine:
        run.check()
        assert np.isfinite(numbers[-1].value), (
            f"The SGD cost is {numbers[-1].text}: SGD diverged. Try a smaller alpha."
        )
        if replay.their_sgd_is_right():
            pytest.fail(f"{NOT_FROM_SGD} Print the settings that you use, and what SGD returns.")
        pytest.fail(f"{NOT_FROM_SGD} Compare your update and stopping rule with the handout's.")
    gap = min(sgd.costs[k] for k in sgd.genuine) - replay.problem().least
    settled = abs(sgd.costs[-1] - sgd.costs[max(sgd.genuine)]) < gap / 2
    advice = "Try a smaller alpha." if settled else "SGD stopped too soon: lower eps or raise tmax."
    within = VALUES["sgd_within"]
    assert gap <= within, (
        f"The SGD cost is {gap:.3f} above the analytic cost; the target is {within}. {advice}"
    )
