from autograder.builder.inspection import *  # noqa: F403
