from autograder.grading.store import *  # noqa: F403
