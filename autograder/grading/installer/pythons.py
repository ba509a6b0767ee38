from autograder.grading.pythons import *  # noqa: F403
