"""The machinery behind the rubric's tests. The points are all in the test files."""
