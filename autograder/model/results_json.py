from autograder.model.presentation import *  # noqa: F403
