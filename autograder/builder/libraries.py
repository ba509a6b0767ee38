from autograder.builder.locks.libraries import *  # noqa: F403
