"""Finding what the tests miss, by grading small changes to the solution."""
