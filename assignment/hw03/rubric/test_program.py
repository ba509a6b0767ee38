"""What run_regression.py prints, checked against the data.

The analytic results are compared with the fit in support/fits.py. The SGD results depend on the
student's own settings, so they are compared with a replay of SGD that uses those settings.

A check raises `checks.Fault` where it knows the cause. After any other failure, the student is
pointed to a function that has failed its own test, if the run called it.
"""

import shutil

import numpy as np
import pytest
from gradescope_utils.autograder_utils.decorators import partial_credit, tags, visibility, weight

from autograder import checks

from rubric.support import fits, output
from rubric.support.calls import student_sgd_is_correct
from rubric.support.correct import load_dataset, reference
from rubric.support.fits import expected_housing_fit
from rubric.support.output import fail_as_not_printed, format_weights, quote, read_output
from rubric.support.replay import replay_sgd
from rubric.support.runs import failed_on_existing_folder, run_again, run_on

ANALYTIC_COST_LIMIT = checks.settings().values["analytic_cost_below"]
SGD_GAP_LIMIT = checks.settings().values["sgd_within"]

SKIPPED_FIRST_ROW = (
    "These results leave out the first row of the file. The data files have no header."
)
NOT_FROM_SGD = "SGD with the printed alpha, eps and tmax does not give the printed result."


def wrong_analytic_cost_message(costs, fit):
    return (
        f"The analytic cost is printed as {quote(costs[:3])}, but on the normalized housing data "
        f"it is {fit.cost:.4f}. Check cost and fit, and that X and y are normalized."
    )


@partial_credit(2)
@tags("output")
@pytest.mark.parametrize("dataset", ["sea_ice", "train"])
def test_part_2_weights(dataset, set_score=None):
    """Part 2 prints the analytic weights"""
    run, (X, y) = run_on(dataset), load_dataset(dataset)
    printed, expected = read_output(run), reference.fit(X, y)
    if printed.has_array("weights", expected):
        return
    # Each of two known slips earns half of the points.
    if any(printed.has_array("weights", weights) for weights in fits.weights_if_normalized(X, y)):
        set_score(1)
        raise checks.Fault(
            "These are the weights for normalized data, so they cannot be compared with HW02's. "
            "Normalize only the housing data."
        )
    if printed.has_array("weights", fits.weights_without_first_row(X, y)):
        set_score(1)
        raise checks.Fault(SKIPPED_FIRST_ROW)
    if not (weights := printed.numbers("weights")):
        fail_as_not_printed(run, "the weights", "Analytic weights: [1.2345, -0.6789]")
    pytest.fail(
        f"{run.command} prints the weights {quote(weights)}; expected {format_weights(expected)}."
    )


@weight(1)
@tags("output")
def test_runs_finish():
    """The three runs finish and print their results"""
    # A crash costs this check. What was printed before it still counts for the others.
    for dataset in ("housing", "sea_ice", "train"):
        run_on(dataset).check()
    run = run_on("housing")
    if not read_output(run).entries:
        raise checks.Fault(f"{run.command} prints no results.")


@weight(1)
@tags("output")
def test_analytic_cost_printed():
    """The housing run prints the analytic cost"""
    run, fit = run_on("housing"), expected_housing_fit()
    if not (costs := read_output(run).numbers("cost", "analytic")):
        fail_as_not_printed(run, "the analytic cost", "Analytic cost: 123.4567")
    if fit.skips_first_row:  # Of the housing checks, only this one charges for that slip.
        raise checks.Fault(SKIPPED_FIRST_ROW)
    assert any(cost.fits(fit.cost) for cost in costs), wrong_analytic_cost_message(costs, fit)


@weight(1)
@tags("output")
def test_analytic_weights_printed():
    """The housing run prints the analytic weights"""
    run, expected = run_on("housing"), expected_housing_fit().weights
    printed = read_output(run)
    if not (weights := printed.numbers("weights", "analytic")):
        example = "Analytic weights: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]"
        fail_as_not_printed(run, "the analytic weights", example)
    assert printed.has_array("weights", expected, "analytic"), (
        f"The analytic weights are printed as {quote(weights)}; "
        f"expected {format_weights(expected)}."
    )


@weight(1)
@tags("output")
def test_settings_printed():
    """The housing run prints alpha, eps and tmax"""
    run = run_on("housing")
    if missing := output.missing_settings(read_output(run)):
        fail_as_not_printed(run, " or ".join(missing), "alpha = 0.001, eps = 1e-10, tmax = 10000")


@weight(1)
@tags("output")
def test_sgd_cost_printed():
    """The housing run prints the SGD cost"""
    run, fit, replay = run_on("housing"), expected_housing_fit(), replay_sgd()
    if not (costs := read_output(run).numbers("cost", "sgd")):
        fail_as_not_printed(run, "the SGD cost", "SGD cost: 123.4567")
    message = f"The SGD cost is printed as {quote(costs[-1:])}, which is not its weights' cost."
    if replay.matches_anything:
        assert replay.matches_cost, message
    else:
        # test_sgd_cost_is_close charges for a result that is not SGD's. Here it is enough that
        # the printed cost belongs to the printed weights.
        assert fits.sgd_cost_agrees_with_weights(read_output(run), fit), message


@weight(1)
@tags("output")
def test_sgd_weights_printed():
    """The housing run prints the SGD weights"""
    run, replay = run_on("housing"), replay_sgd()
    weights = read_output(run).numbers("weights", "sgd")
    if len(weights) < len(expected_housing_fit().weights):
        example = "SGD weights: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]"
        fail_as_not_printed(run, "all the SGD weights", example)
    # If the cost is not SGD's either, test_sgd_cost_is_close charges for both.
    if replay.matches_cost:
        assert replay.matches_weights, (
            f"The SGD weights are printed as {quote(weights)}, but SGD with your settings gives "
            "others."
        )


@weight(1)
@tags("output")
def test_epochs_printed():
    """The housing run prints the number of epochs"""
    run, replay = run_on("housing"), replay_sgd()
    if not (counts := output.epoch_counts(read_output(run))):
        fail_as_not_printed(run, "the number of epochs", "SGD epochs: 12")
    # The count can be judged only when the rest of the run is known to be a correct SGD's.
    count_is_possible = bool(counts & replay.possible_stops)
    if not count_is_possible and replay.gives_printed_result and student_sgd_is_correct():
        expected = min(replay.possible_stops) + 1  # The earliest possible stop is one too soon.
        pytest.fail(f"The run prints {max(counts)} epochs, but your settings take {expected}.")


@weight(1)
@tags("output")
@visibility("after_published")
@checks.limits(seconds=60)
def test_other_data():
    """The printed weights follow the file's contents"""
    usual_run = run_on("train")
    X, y = load_dataset("train")
    X, y = X[::-1] * 0.9, y + np.arange(len(y)) / len(y)
    np.savetxt("data/regression_train.csv", np.c_[X, y], delimiter=",")
    run, expected = run_again(usual_run), reference.fit(X, y)
    if failed_on_existing_folder(run):  # test_figure_is_recreated charges for that.
        shutil.rmtree("figures", ignore_errors=True)
        run = run_again(usual_run)
    # The two known slips are accepted, since test_part_2_weights charges for them.
    accepted = [expected, fits.weights_without_first_row(X, y), *fits.weights_if_normalized(X, y)]
    if not any(read_output(run).has_array("weights", weights) for weights in accepted):
        run.check()
        pytest.fail(
            f"With other numbers in the file, the weights should be {format_weights(expected)}."
        )


@weight(2)
@tags("cost-threshold")
def test_analytic_cost_is_low():
    """The analytic cost on the housing data is below the threshold"""
    run, fit = run_on("housing"), expected_housing_fit()
    costs = read_output(run).numbers("cost", "analytic")
    if not any(cost.fits(fit.cost) for cost in costs):
        # The right weights prove a low cost too, unless the cost printed with them says otherwise.
        has_right_weights = read_output(run).has_array("weights", fit.weights, "analytic")
        if not costs and not has_right_weights:
            fail_as_not_printed(run, "the analytic cost", "Analytic cost: 123.4567")
        plausible = not costs or any(fit.cost < cost.value < ANALYTIC_COST_LIMIT for cost in costs)
        assert has_right_weights and plausible, wrong_analytic_cost_message(costs, fit)
    assert fit.cost < ANALYTIC_COST_LIMIT, (
        f"The analytic cost is {fit.cost:.4f}, not below {ANALYTIC_COST_LIMIT}."
    )


@weight(4)
@tags("cost-threshold")
def test_sgd_cost_is_close():
    """SGD, with the printed settings, comes close to the analytic cost"""
    run, replay = run_on("housing"), replay_sgd()
    if not replay.gives_printed_result:
        fail_as_not_from_sgd(run)
    gap = replay.gap_to_analytic_cost()
    if replay.had_settled():
        advice = "Try a smaller alpha."
    else:
        advice = "SGD stopped too soon: lower eps or raise tmax."
    if not gap <= SGD_GAP_LIMIT:
        raise checks.Fault(
            f"The SGD cost is {gap:.3f} above the analytic cost; the target is {SGD_GAP_LIMIT}. "
            f"{advice}"
        )


def fail_as_not_from_sgd(run):
    """Fail with the likeliest reason why SGD does not give the printed result."""
    if not (costs := read_output(run).numbers("cost", "sgd")):
        fail_as_not_printed(run, "the SGD cost", "SGD cost: 123.4567")
    run.check()
    if not np.isfinite(costs[-1].value):
        pytest.fail(f"The SGD cost is {costs[-1].text}: SGD diverged. Try a smaller alpha.")
    if student_sgd_is_correct():
        pytest.fail(f"{NOT_FROM_SGD} Print the settings that you use, and what SGD returns.")
    pytest.fail(f"{NOT_FROM_SGD} Compare your update and stopping rule with the handout's.")
