from autograder.builder.notebooks.check_cells import *  # noqa: F403
