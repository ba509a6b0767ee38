from autograder.sandbox.linux import *  # noqa: F403
