from autograder.proxy.figure_reports import *  # noqa: F403
