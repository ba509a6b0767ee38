from autograder.runner.check_cells import *  # noqa: F403
