from autograder.worker.notebooks.kernel import *  # noqa: F403
