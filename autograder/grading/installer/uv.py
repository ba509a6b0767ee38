from autograder.grading.uv import *  # noqa: F403
