"""Showing, comparing and reading values, in the same way in the runner and in a worker."""
