from autograder.builder.locks import *  # noqa: F403
