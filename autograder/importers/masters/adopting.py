from autograder.importers.master_import import *  # noqa: F403
