from autograder.values.printed import *  # noqa: F403
