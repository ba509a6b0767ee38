"""The gradepack harness. An assignment's tests import their helpers from `autograder.checks`."""
