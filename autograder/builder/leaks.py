from autograder.builder.starter.leaks import *  # noqa: F403
