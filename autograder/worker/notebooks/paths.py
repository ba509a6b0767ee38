from autograder.worker.notebooks.habits import *  # noqa: F403
