"""Finding what the tests miss, by grading mutants: the solution with one small change."""
