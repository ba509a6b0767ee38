"""HW03's rubric: every check beyond the public tests in tests.py.

What earns the points, and what the student is told:

    test_submission.py   The files, importing, the interfaces, the loop rule and the write-up
    test_functions.py    The hidden tests of the six functions, and the optional extension
    test_program.py      What run_regression.py prints, and the two cost targets
    test_the_figure.py   The plot of the cost

What you may want to adjust:

    mistakes.py          Common wrong versions of each function, and the advice for each
    vocabulary.py        The words that count as labels in the output
    tolerances.py        How close a result has to be

The tests call on support/ for everything else. One rule runs through all of it: a mistake costs
the check that is about it, and the other checks work around that mistake where they can.
"""
