"""The notebook is run once, top to bottom. Then the tests use the names that it defined."""

from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import expect, mistake, notebook


@mistake("notebook.median", "With an even count there are two middle values. Use both.")
def upper_middle(values):
    return sorted(values)[len(values) // 2]


@weight(1)
def test_odd_length():
    """The median of three numbers is the middle one"""
    expect(notebook()["median"], [7, 1, 3], equals=3.0)


@weight(2)
@visibility("after_published")
def test_even_length():
    """The median of an even number of values"""
    expect(notebook()["median"], [10, 2, 4, 6], equals=5.0)


@weight(1)
def test_question_1():
    """Question 1 has an answer, for staff to grade"""
    assert notebook().answer("Question 1"), "There is no answer under Question 1."
