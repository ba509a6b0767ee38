from autograder.worker.attachments import *  # noqa: F403
