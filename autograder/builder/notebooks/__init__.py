"""Master notebooks: their check cells, the student's notebook, and the master's own run."""
