from autograder.runner.hosting import *  # noqa: F403

apply = relocate  # noqa: F405
