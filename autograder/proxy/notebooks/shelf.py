from autograder.proxy.notebooks.notebook import *  # noqa: F403
