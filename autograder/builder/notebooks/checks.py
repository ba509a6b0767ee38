from autograder.builder.notebooks.master import *  # noqa: F403
