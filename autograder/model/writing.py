from autograder.model.storage import *  # noqa: F403
