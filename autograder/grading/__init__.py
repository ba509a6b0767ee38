"""The grader, which turns one upload into a grade, and the ways of starting it."""
