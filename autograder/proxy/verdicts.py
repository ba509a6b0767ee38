from autograder.model.errors import *  # noqa: F403
