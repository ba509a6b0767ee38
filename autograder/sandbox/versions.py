from autograder.sandbox.rewind import *  # noqa: F403
