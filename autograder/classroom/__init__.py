"""The TA's side: readable results for one submission, and grading a whole class."""
