"""A notebook in a worker: reading it, running its cells, and keeping copies of its state."""
