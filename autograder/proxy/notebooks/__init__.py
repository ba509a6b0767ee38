"""A student's notebook as tests see it: its cells, its answers, and its state at each question."""
