from autograder.classroom.report_page import *  # noqa: F403
