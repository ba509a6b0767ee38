from autograder.runner.hosting import *  # noqa: F403
