from autograder.grading.unpacking import *  # noqa: F403
