from autograder.model.text import *  # noqa: F403
