"""Most checks are cells of the master notebook. Known mistakes and other tests can go here."""

from gradescope_utils.autograder_utils.decorators import weight

from autograder.checks import mistake, notebook


@mistake("notebook.median", "With an even count there are two middle values. Use both.")
def upper_middle(values):
    return sorted(values)[len(values) // 2]


@weight(1)
def test_question_1():
    """Question 1 has an answer, for staff to grade"""
    assert notebook().answer("Question 1"), "There is no answer under Question 1."
