import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.checks import Printed

from support import PROJECT

WORDS = runpy.run_path(str(PROJECT / "assignment/hw03/rubric/vocabulary.py"))
W = [190.5038227645, -0.0922444614]


def read(text, **options):
    return Printed(text, WORDS["LABELS"], WORDS["TOPICS"], **options)


@pytest.mark.parametrize(
    "text",
    [
        "SGD cost: 204.9718",
        "sgd_cost=204.97",
        "SGDCost = 2.0497e+02",
        "SGD COST - 205.0",
        "SGD cost.........204.97",
        "\x1b[1;32mSGD cost\x1b[0m: \x1b[31m204.972\x1b[0m",
        "SGD cost:\r\n\t204.9718\r\n",
        "== Stochastic gradient descent ==\n\nJ(w) = 204.9718",
        "Part 3: SGD\nweights: [1. 2.]\nFinal cost: 204.9718 (analytic: 204.94)",
        "After 16 epochs the SGD model has a cost of 204.97.",
        "SGD cost after 16 epochs: 204.9718",
        "SGD cost (alpha=0.0002): 204.9718",
        "cost: 204.94 (analytic), 204.97 (SGD)",
        "Analytic cost: 204.94, SGD cost: 204.97",
        "{'analytic_cost': np.float64(204.94), 'sgd_cost': np.float64(204.9718)}",
        "        Analytic    SGD\ncost    204.94      204.97",
        "| method | cost | epochs |\n|---|---|---|\n| exact | 204.94 | - |\n| SGD | 204.97 | 16 |",
        "step 1 cost 900.1\nstep 2 cost 300.7\nSGD cost: 204.9718\ndebug: 17",
    ],
)
def test_a_number_is_found_however_it_is_labelled(text):
    assert read(text).has_number("cost", 204.9718, "sgd")


@pytest.mark.parametrize(
    "text",
    [
        "204.9718",
        "SGD cost: 204.98",
        "SGD cost: -204.9718",
        "SGD cost: 204.97000",
        "SGD cost: nan",
        "Analytic cost: 204.9718",
        "Analytic cost: 204.9718\nSGD cost: 204.94",
        "SGD weights: [204.9718]",
        "        Analytic    SGD\ncost    204.97      204.94",
    ],
)
def test_a_wrong_or_otherwise_labelled_number_is_not_accepted(text):
    assert not read(text).has_number("cost", 204.9718, "sgd")


@pytest.mark.parametrize(
    ("text", "label", "value"),
    [
        ("α = 0.001, ε = 1×10⁻¹⁰", "eps", 1e-10),
        ("tolerance 10^-6", "eps", 1e-6),
        ("learning rate - .001", "alpha", 0.001),
        ("Maximum epochs: 10,000", "tmax", 10000),
        ("t_max=10_000", "tmax", 10000),
        ("converged in 16 iterations", "iterations", 16),
        ("alpha  eps    tmax\n0.1    1e-10  500", "tmax", 500),
    ],
)
def test_settings(text, label, value):
    assert [number.value for number in read(text).numbers(label)] == [value]


def test_a_limit_is_not_taken_for_a_count():
    assert not read("max epochs: 500").numbers("epochs")


@pytest.mark.parametrize(
    "text",
    [
        "weights: [ 1.90503823e+02 -9.22444614e-02]",
        "weights: [ 1.905e+02 -9.000e-02]",
        "w = array([190.504,\n       -0.092])",
        "Weights\n[[190.5038]\n [ -0.0922]]",
        "Weights:\n190.5038\n-0.0922",
        "w[0] = 190.50\nw[1] = −0.0922",
        "weights\n0    190.5038\n1     -0.0922",
        "Coefficients\n  1. Year: -0.0922\n  2. Intercept: +190.5038",
        "slope -0.0922, intercept 190.50",
        "The fitted line is y = -0.092x + 190.5",
    ],
)
def test_arrays(text):
    assert read(text).has_array("weights", W)


def test_a_minus_between_terms_is_a_sign_only_when_equations_are_asked_for():
    text = "y = 190.5038 - 0.0922 * x"
    assert [number.text for number in read(text).numbers("weights")] == ["190.5038", "0.0922"]
    assert read(text, equations=True).has_array("weights", W)


def test_a_dash_after_a_label_is_not_a_sign_even_in_an_equation():
    assert read("SGD cost - 204.97", equations=True).has_number("cost", 204.97)


def test_the_tolerance_applies_to_numbers_and_arrays_unless_fits_is_given_another():
    text = "cost: 100.001\nweights: [1.00001 2.00001]"
    strict, lenient = read(text), read(text, tolerance=1e-4)
    assert not strict.has_number("cost", 100)
    assert not strict.has_array("weights", [1, 2])
    assert lenient.has_number("cost", 100)
    assert lenient.has_array("weights", [1, 2])
    assert strict.numbers("cost")[0].fits(100, 1e-4)
    assert not lenient.numbers("cost")[0].fits(100, 0)


@pytest.mark.parametrize(
    ("expected", "options", "accepted"),
    [
        ([1.04, 30.29], {}, True),
        ([1.06, 30], {}, False),
        ([1, 30.31], {}, False),
        ([1.06, 30], {"array_margin": 0.1}, True),
        ([1.04, 30], {"array_margin": 0.01}, False),
        ([1, 30.31], {"array_percent": 2}, True),
        ([1, 30.29], {"array_percent": 0.5}, False),
    ],
)
def test_an_item_with_few_digits_must_still_be_close(expected, options, accepted):
    assert read("weights: [1 30]", **options).has_array("weights", expected) == accepted


@pytest.mark.parametrize(
    "text",
    [
        "weights: [-0.0922 190.5038]",
        "weights: [190.5038 0.0922]",
        "weights: [190.5038]",
        "weights: [191 0]",
        "[190.5038 -0.0922]",
    ],
)
def test_wrong_arrays(text):
    assert not read(text).has_array("weights", W)


@given(
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9),
    st.integers(2, 9),
    st.integers(15, 80),
    st.sampled_from([": ", " = ", " - ", ":\n"]),
)
def test_whatever_numpy_or_python_prints_is_read_back(values, digits, width, separator):
    as_numpy = np.array2string(np.array(values), width, digits)
    for text in (as_numpy, str(np.round(values, digits).tolist())):
        assert read(f"noise 3\nweights{separator}{text}\ndone").has_array("weights", values)


@given(st.text("0123456789.,eE+-_ \n\t|[]():=^×costwSGD#/"), st.booleans())
def test_any_text_can_be_read(text, equations):
    assert all(group.numbers for group in read(text, equations=equations).entries)


# Each prefix has a place for a number that changes from line to line.
PREFIXES = [
    "2027-01-01 11:38:23,{n:03} ",
    "2027-01-01 11:38:23,{n:03} - __main__ - INFO - ",
    "2027-01-01T11:38:23.{n:06}+00:00 | INFO     | __main__:main:{n} - ",
    "Fri Jan  1 11:38:23 2027: ",
    "01/01/2027 11:38:23 AM ",
    "[11:38:23] ",
    "INFO:root:",
    "ERROR:fit:",
    "I0101 11:38:23.{n:06} 4711 run_regression.py:{n}] ",
    "[pid 4711] ",
    "[{n:5} ms] ",
    "[t={n}.25s] ",
    "[{n}/999] ",
    "{n}.250 ",
    "{n:4} ",
    "{n}| ",
    "run_regression.py:{n}: ",
    "fit, line {n}: ",
    "hw03 >>> ",
    "# ",
]
LAYOUTS = [
    "SGD weights:\n  w[0] = 190.50382\n  w[1] = -0.09224",
    "SGD weights:\n190.5038\n-0.0922",
    "SGD weights\n190.5038\n-0.0922",
    "SGD weights:\n[[190.5038]\n [ -0.0922]]",
    "Weights (analytic, SGD):\n[[1.5 190.5038]\n [2.5 -0.0922]]",
    "SGD weights: [190.5038, -0.0922]",
    "SGD weights: [190.5038\n -0.0922]",
    "Weights\n      analytic   SGD\nw0    1.5        190.5038\nw1    2.5        -0.0922",
]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_results_survive_a_prefix_on_every_line(prefix):
    for layout in LAYOUTS:
        lines = f"Analytic cost: 204.94\n{layout}\nSGD epochs: 16".split("\n")
        text = "\n".join(prefix.format(n=98 + n) + line for n, line in enumerate(lines))
        printed = read(text)
        assert printed.has_array("weights", W, "sgd"), text
        assert not printed.has_array("weights", [W[0], 0.5], "sgd"), text
        assert printed.has_number("cost", 204.94, "analytic"), text
        assert not printed.has_number("cost", 204.94, "sgd"), text
        assert printed.has_number("epochs", 16), text


@given(st.datetimes(), st.sampled_from(["%Y-%m-%d %H:%M:%S,%f", "%c", "%X", "%d-%b-%Y %H:%M:%S"]))
def test_the_clock_never_changes_what_is_read(moment, style):
    lines = ["SGD epochs:", "16", "SGD cost: 204.97"]
    stamp = moment.replace(year=2028).strftime(style)
    entries = read("\n".join(f"{stamp} {line}" for line in lines)).entries
    assert [number.text for group in entries for number in group.numbers] == ["16", "204.97"]


@pytest.mark.parametrize(
    ("text", "label", "topic", "values"),
    [
        ("SGD weights:\nSGD cost: 3", "cost", "sgd", [3]),
        ("Epoch 1: cost 900\nEpoch 2: cost 300, converged", "epochs", None, [1, 2]),
        ("16 epochs in all\n12 epochs, and then 4 epochs", "epochs", None, [16, 12, 4]),
        ("0.65 for feature one\n0.46 for feature 2", "weights", None, [0.65, 0.46, 2]),
        ("204.94 = analytic cost\n204.97 = SGD cost", "cost", "sgd", [204.97]),
    ],
)
def test_a_shared_start_that_means_something_is_no_prefix(text, label, topic, values):
    assert [number.value for number in read(text).numbers(label, topic)] == values


ROWS = [(0.0, -0.0017), (0.6513, 0.6488), (0.4651, 0.466)]
ANALYTIC, SGD = zip(*ROWS, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        f"Weights (left column analytic, right column SGD):\n{np.array(ROWS)}",
        f"Weights (right column SGD, left column analytic):\n{np.array(ROWS)}",
        f"SGD and analytic weights\n{np.array(ROWS)[:, ::-1]}",
        "Analytic vs SGD weights\n"
        + "\n".join(f"w[{i}]: {a} {b}" for i, (a, b) in enumerate(ROWS)),
    ],
)
def test_arrays_side_by_side_go_by_the_order_in_their_heading(text):
    printed = read(text)
    assert printed.has_array("weights", ANALYTIC, "analytic")
    assert printed.has_array("weights", SGD, "sgd")
    assert not printed.has_array("weights", ANALYTIC, "sgd")


@pytest.mark.parametrize(
    "rows",
    [
        np.c_[ANALYTIC, SGD, np.subtract(ANALYTIC, SGD)],
        "\n".join(f"{i} {a} {b}" for i, (a, b) in enumerate(ROWS)),
        "\n".join(f"{a}, {b}" for a, b in ROWS),
        np.array([ANALYTIC, SGD]),
        ROWS,
    ],
)
def test_arrays_side_by_side_in_other_shapes(rows):
    printed = read(f"Weights, analytic and SGD:\n{rows}")
    assert printed.has_array("weights", ANALYTIC, "analytic")
    assert printed.has_array("weights", SGD, "sgd")
    assert not printed.has_array("weights", [0, 0.6513, 0.5], "sgd")


@pytest.mark.parametrize(
    "text",
    [
        "Converged at step # 16",
        "Converged after 16",
        "Stopped in round 16",
        "16 sweeps over the data",
        "Finished on the 16th pass",
        "cycles: 16",
    ],
)
def test_other_words_for_an_epoch(text):
    printed = read(f"max rounds = 500, step size 0.1\n{text}")
    assert [number.value for number in printed.numbers("rounds")] == [16]
    assert [number.value for number in printed.numbers("tmax")] == [500]
    assert [number.value for number in printed.numbers("alpha")] == [0.1]


@pytest.mark.parametrize(
    ("text", "expected", "accepted"),
    [
        ("accuracy: 77.3%", 0.773, True),
        ("accuracy: 77.3%", 77.3, True),
        ("accuracy: 77 percent", 0.773, True),
        ("Accuracy (%): 77.3", 0.773, True),
        ("accuracy: 77.3", 0.773, False),
        ("accuracy: 78.3%", 0.773, False),
        ("accuracy: 0.77", 0.773, True),
        ("accuracy: 0.8", 0.773, False),
        ("accuracy: 1", 0.773, False),
        ("accuracy: 1.0", 0.96, False),
        ("accuracy: 0.00", 0.004, False),
        ("accuracy: 1", 1, True),
        ("accuracy: 0.0", 1e-12, True),
        ("accuracy: 0.773 (116/150)", 0.773, True),
        ("accuracy: 0.773 (116, 150)", 0.773, True),
        ("accuracy: 0.773 0.012", 0.773, True),
        ("accuracy: [0.773]", 0.773, True),
        ("accuracy: [0.773, 0.512]", 0.773, False),
        ("accuracy per fold: 0.91 0.77 0.62\nmean accuracy: 0.512", 0.773, False),
        ("exactitud: 0.773", 0.773, True),
        ("正确率\n0.773", 0.773, True),
        ("loss: 0.2\nexactitud: 0.773", 0.773, True),
        ("exactitud: 0.512", 0.773, False),
        ("baseline: 0.773\naccuracy: 0.512", 0.773, False),
        ("loss: 0.773", 0.773, False),
        ("k = 3", 3, False),
    ],
)
def test_what_passes_for_a_result(text, expected, accepted):
    printed = Printed(text, {"acc": "accuracy", "loss": "loss"})
    assert printed.has_number("acc", expected) == accepted


def test_an_author_can_ask_for_other_digits_and_for_the_label():
    assert Printed("acc 0.8", {"acc": "acc"}, digits=1).has_number("acc", 0.773)
    assert not Printed("acc 0.77", {"acc": "acc"}, digits=3).has_number("acc", 0.773)
    foreign = read("Pesos analíticos: [190.5038 -0.0922]\nCoste SGD: 204.97")
    assert foreign.has_array("weights", W, "analytic")
    assert foreign.has_number("cost", 204.97, "sgd")
    assert not foreign.has_number("cost", 204.97, "analytic")
    assert not foreign.find("weights")
