from autograder.builder.handouts import *  # noqa: F403
