"""A notebook in a worker: reading it, running its cells, and taking snapshots of its state."""
