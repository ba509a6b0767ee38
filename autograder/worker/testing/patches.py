from autograder.worker.testing.frameworks import *  # noqa: F403
