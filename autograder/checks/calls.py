from autograder.checks.expecting import *  # noqa: F403
