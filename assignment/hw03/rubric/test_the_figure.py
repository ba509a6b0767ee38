"""figures/cost_J.pdf, as the housing run makes it."""

from gradescope_utils.autograder_utils.decorators import tags, weight

from autograder import checks

from rubric.support import figure
from rubric.support.runs import FIGURE, missing_folder_fault, run_on
from rubric.support.second_run import second_run_problem


@weight(2)
@tags("figure")
@checks.limits(seconds=checks.settings().runs["housing"].seconds)
def test_figure_is_recreated():
    """The housing run creates figures/cost_J.pdf, even when there is no figures folder"""
    run = run_on("housing")
    pdf = checks.read_pdf(FIGURE, made_by=run, show=True) if run.folder.find(FIGURE) else None
    figure.saved_axes()  # This fails if the run saved no plot, or only an empty one.
    if pdf is None:
        paths = ", ".join(figure.saved_paths(run)) or "something else"
        raise checks.Fault(f"The plot was saved as {paths}, not as {FIGURE}.")
    if not pdf.inked:
        raise checks.Fault(f"{FIGURE} is blank.")

    # The program has to work both without the folder and with it.
    if fault := missing_folder_fault(run):
        raise checks.Fault(f"Create the figures folder in code if it does not exist.\n{fault}")
    if problem := second_run_problem(run):
        raise checks.Fault(f"A second run, when {FIGURE} exists already, goes wrong.\n{problem}")


@weight(1)
@tags("figure")
def test_axes_are_labelled():
    """Both axes of the plot are labelled"""
    axes = figure.main_axes()
    for name, label in (("x", axes.xlabel), ("y", axes.ylabel)):
        if not label.strip():
            raise checks.Fault(f"The {name} axis has no label.")
    if figure.labels_are_swapped(axes):
        raise checks.Fault("The epoch belongs on the x axis, and the cost on the y axis.")


@weight(2)
@tags("figure")
def test_plot_shows_the_cost():
    """The plot shows the cost after each epoch"""
    assert any(figure.shows_cost_curve(axes) for axes in figure.saved_axes()), (
        "No line in the plot is the cost after each epoch of your SGD run, against the epoch."
    )
