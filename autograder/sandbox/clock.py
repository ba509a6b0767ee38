from autograder.sandbox.connection import *  # noqa: F403
