from autograder.values.showing import *  # noqa: F403
