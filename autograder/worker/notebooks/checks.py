from autograder.worker.notebooks.cell_code import *  # noqa: F403
