from autograder.model.markers import *  # noqa: F403
