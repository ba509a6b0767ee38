"""Reading what a run printed, and quoting it in feedback."""

import re
from functools import cache

import numpy as np

from autograder import checks

from rubric import tolerances
from rubric.vocabulary import LABELS, TOPICS

_MOST_NUMBERS_QUOTED = 12
_TRACEBACK = re.compile(r'^(?:Traceback \(most recent|  File ")', re.MULTILINE)


@cache
def read_output(run):
    """The run's labelled numbers. Results may be logged to stderr, but a traceback holds none."""
    return checks.Printed(
        f"{run.stdout}\n{_TRACEBACK.split(run.stderr)[0]}",
        LABELS,
        TOPICS,
        equations=True,  # Weights may be printed as a line, such as y = 190.5 - 0.092x.
        tolerance=tolerances.PRINTED_NUMBER,
        array_margin=tolerances.PRINTED_WEIGHT_MARGIN,
        array_percent=tolerances.PRINTED_WEIGHT_PERCENT,
    )


def epoch_counts(printed):
    """Every number that could be the count of epochs that SGD took."""
    numbers = printed.numbers("epochs") + printed.numbers("iterations") + printed.numbers("rounds")
    return {int(number.value) for number in numbers if _is_whole(number, at_least=0)}


def tmax_numbers(printed):
    """Every number that could be tmax. If epochs are printed too, "iterations" is the limit."""
    iterations = printed.numbers("iterations") if printed.numbers("epochs") else []
    numbers = printed.numbers("tmax") or iterations
    return [number for number in numbers if _is_whole(number, at_least=1)]


def _is_whole(number, at_least):
    return number.value.is_integer() and number.value >= at_least


def missing_settings(printed):
    """The names of those settings of SGD that the output does not give."""
    settings = {
        "alpha": printed.numbers("alpha"),
        "eps": printed.numbers("eps"),
        "tmax": tmax_numbers(printed),
    }
    return [name for name, numbers in settings.items() if not numbers]


def fail_as_not_printed(run, description, example):
    """Fail for a result that is not in the output. If the run broke off, that is the reason."""
    run.check()
    raise checks.Fault(
        f"{run.command} does not print {description} with a label that we recognize. A line like "
        f"this would do:\n    {example}"
    )


def quote(numbers):
    """The student's numbers as they were printed. Of a long list, only the end is given."""
    return ", ".join(number.text for number in numbers[-_MOST_NUMBERS_QUOTED:])


def format_weights(weights):
    return str((np.round(weights, 4) + 0).tolist())  # Adding 0 turns -0.0 into 0.0.
